import { named } from '../../base/text.ts';
import type { Evidence } from '../sample/evidence.ts';
import type { Detector } from './detector.ts';

export const jobOverlap: Detector<Evidence['overlaps'][number]> = {
  code: 'job-overlap',

  detect: ({ node, settings, overlaps }) =>
    settings.oversubscribed || node.sharesCores
      ? []
      : overlaps.map((facts) => ({
          subject: node.hidesJobs ? String(facts.cpus) : facts.job,
          facts,
        })),

  describe({ job, cpus }, { node }) {
    const fix = 'affinityctl check';
    const other = node.hidesJobs ? 'another job' : `job ${job}`;
    const forRoot = { message: `That is job ${job}.`, fix, details: { otherJob: job } };
    return {
      severity: 'error',
      message: `The job shares ${named('CPU', cpus)} with ${other}, though Slurm is not set to oversubscribe. A node line that does not fit the hardware is the usual cause.`,
      fix,
      details: { cpus: String(cpus), ...(!node.hidesJobs && forRoot.details) },
      ...(node.hidesJobs && { forRoot }),
    };
  },
};
