import type { Evidence } from '../sample/evidence.ts';
import type { Detector } from './detector.ts';

export const jobOverlap: Detector<Evidence['overlaps'][number]> = {
  code: 'job-overlap',

  detect: ({ node, settings, overlaps }) =>
    settings.oversubscribed || node.sharesCores
      ? []
      : overlaps.map((facts) => ({ subject: facts.job, facts })),

  describe: ({ job, cpus }) => ({
    severity: 'error',
    message: `The job shares CPU ${cpus} with job ${job}, though Slurm is not set to oversubscribe. A node line that does not fit the hardware is the usual cause.`,
    fix: 'affinityctl check',
    details: { cpus: String(cpus), otherJob: job },
  }),
};
