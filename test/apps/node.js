import { afterAll } from 'vitest';
import { CAN_MAKE_CPUSETS } from '../support/cgroups.js';
import { A, B } from '../support/programs.js';
import { slurmLikeNode } from '../support/slurm-like-node.js';
import { isInstalled, Jobs, settingsFor } from './jobs.js';

/** Gives a function that starts a daemon for one test, and then gives one that runs jobs under it. */
export function useJobs() {
  const jobs = new Jobs([A, B]);
  afterAll(jobs.close);
  return async (job, { skip }) => {
    skip(!CAN_MAKE_CPUSETS || !B, 'it takes root and two CPUs');
    skip(!isInstalled(job), 'test/apps/install has not installed its program');
    const { cgroups, daemon } = await slurmLikeNode(settingsFor(job));
    return Object.assign((one) => jobs.run({ cgroups, ...daemon }, one), { daemon });
  };
}

/** With APPS=core, only the few that CI has time for. */
export const wanted = (jobs) =>
  jobs.filter(({ core }) => core || process.env.APPS !== 'core').map((job) => [job.name, job]);
