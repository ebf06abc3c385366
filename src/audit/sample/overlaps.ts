import { allocatedCpus, isRunning } from '../../jobs/model/observed.ts';
import type { LiveRun } from '../../jobs/runs/runs.ts';
import type { Evidence } from './evidence.ts';

/** The other jobs that its slurmd has put on a run's CPUs. */
export function overlapsOf(own: LiveRun, all: readonly LiveRun[]): Evidence['overlaps'] {
  const ownCpus = allocatedCpus(own.job);
  if (!ownCpus || own.job.base === undefined) return [];
  return all.flatMap((other) => {
    const cpus = other !== own && other.job.base === own.job.base && allocatedCpus(other.job);
    const isShared = cpus && cpus.overlaps(ownCpus) && isActive(own) && isActive(other);
    return isShared ? { job: other.job.id, cpus: cpus.intersect(ownCpus) } : [];
  });
}

/** A job that is suspended, or has no process left, has given its CPUs up. */
function isActive({ run, job }: LiveRun): boolean {
  const works = job.steps.some(({ name, tasks }) => name !== 'extern' && tasks.some(isRunning));
  return works && !run.suspended;
}
