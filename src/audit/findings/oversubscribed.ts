import { sum } from '../../base/collections.ts';
import { count } from '../../base/text.ts';
import type { Finding } from '../../base/finding.ts';
import {
  isRunning,
  rowsOf,
  type ObservedJob,
  type ObservedTask,
} from '../../jobs/model/observed.ts';

/** What is known of a job's runnable threads. */
export interface Load {
  readonly cpus: number;
  /** For each thread, the part of the time that it ran or waited to run. */
  readonly demand: ReadonlyMap<number, number>;
  /** The processes to which the busy ones belong. */
  readonly processes: number;
  /** `OMP_NUM_THREADS` of one of those. */
  readonly ompThreads: number | undefined;
}

export function runnableThreads(demand: Load['demand']): number {
  return sum([...demand.values()].map((share) => Math.min(share, 1)));
}

/** It is not priced: the CPUs are busy, and how much of that is switching or spinning cannot be seen. */
export function oversubscribedFinding(job: ObservedJob, load: Load): Finding {
  const { cpus, processes, ompThreads } = load;
  const threads = Math.round(runnableThreads(load.demand));
  const { cause, fix } = explain(job, load, threads);
  return {
    code: 'oversubscribed',
    severity: 'warning',
    message: `${threads} threads are ready to run on ${count(cpus, 'CPU')}, so they wait for each other. ${cause}`,
    fix,
    details: { threads, cpus, processes, ...(ompThreads === undefined ? {} : { ompThreads }) },
  };
}

function explain(job: ObservedJob, { cpus, processes, ompThreads }: Load, threads: number) {
  const each = Math.round(threads / processes);
  const fewer = `export OMP_NUM_THREADS=${Math.max(1, Math.floor(cpus / processes))}`;
  if (each > 1 && processes < 2 * cpus) {
    const workers = count(processes, 'worker');
    if (ompThreads !== undefined && ompThreads > 1) {
      return { cause: `Likely cause: OMP_NUM_THREADS=${ompThreads} times ${workers}.`, fix: fewer };
    }
    return {
      cause: `Likely cause: ${each} threads times ${workers}.`,
      fix:
        ompThreads === undefined
          ? `${fewer}   # or the program's own option for threads`
          : `--cpus-per-task=${threads}   # or have the program start ${count(cpus, 'thread')} in all`,
    };
  }
  const started = (task: ObservedTask) => isRunning(task) && task.localId !== undefined;
  const tasks = Math.max(1, ...job.steps.map((step) => rowsOf(step).filter(started).length));
  if (tasks > cpus) {
    return {
      cause: `Likely cause: ${tasks} tasks were overcommitted.`,
      fix: `--ntasks-per-node=${tasks}   # and no --overcommit`,
    };
  }
  return {
    cause: `Likely cause: the job starts ${processes} workers.`,
    fix: `--cpus-per-task=${Math.ceil(threads / tasks)}   # or start ${count(cpus, 'worker')}`,
  };
}
