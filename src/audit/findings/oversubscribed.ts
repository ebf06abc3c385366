import { sum } from '../../base/collections.ts';
import { count } from '../../base/text.ts';
import {
  isRunning,
  rowsOf,
  type ObservedJob,
  type ObservedTask,
} from '../../jobs/model/observed.ts';
import type { Detector } from './detector.ts';
import { spins } from '../advice/runtimes.ts';

/** A thread that waits at a barrier for part of the time must not hide the rest. */
const TOLERANCE = 0.9;
/** Threads that spin for each other all wait for the one that has no CPU. */
const ONE_TOO_MANY = 0.6;
/** Where more of its CPUs' time than this idles, the threads are piled up and not too many. */
const MOST_IDLE = 0.25;

interface Load {
  readonly cpus: number;
  /** How many are ready to run, and the processes to which the busy ones belong. */
  readonly threads: number;
  readonly processes: number;
}

/** It is not priced: the CPUs are busy, and how much of that is switching or spinning cannot be seen. */
export const oversubscribed: Detector<Load> = {
  code: 'oversubscribed',
  after: (settings) => settings.oversubscribed_after,

  detect({ holding, booking, threads, processes, settings }) {
    if (!holding) return [];
    const { cpus } = holding;
    const {
      allocatedCpuSeconds = 0,
      idleCpuSeconds = 0,
      strandedCpuSeconds = 0,
    } = booking?.usage ?? {};
    if (idleCpuSeconds + strandedCpuSeconds > MOST_IDLE * allocatedCpuSeconds) return [];
    const ready = sum([...threads.demand.values()]);
    const busy = processes.filter(({ demand }) => demand >= 0.5);
    const spinning = busy.filter(
      ({ program, demand }) => program && spins(program, Math.round(demand)),
    );
    // Only the busiest few are read, and they stand for the others.
    const isSpinning = 2 * spinning.length > busy.filter(({ program }) => program).length;
    // A pool with a thread for each CPU, and the thread that feeds it, is how Java runs by default.
    const isOnePool = busy.length === 1 && ready < cpus + 2;
    const isTooMany = isSpinning
      ? ready >= cpus + ONE_TOO_MANY
      : !isOnePool && ready >= TOLERANCE * settings.oversubscribed_ratio * cpus;
    if (!isTooMany) return [];
    return [{ facts: { cpus, threads: Math.round(ready), processes: Math.max(1, busy.length) } }];
  },

  describe(load, { job }) {
    const { cause, fix } = explain(job, load);
    return {
      severity: 'warning',
      message: `${load.threads} threads are ready to run on ${count(load.cpus, 'CPU')}, so they wait for each other. ${cause}`,
      fix,
      details: { ...load },
    };
  },
};

function explain(job: ObservedJob, { cpus, processes, threads }: Load) {
  const each = Math.round(threads / processes);
  const fewer = `export OMP_NUM_THREADS=${Math.max(1, Math.floor(cpus / processes))}`;
  if (each > 1 && processes < 2 * cpus) {
    const cause = `Likely cause: ${each} threads times ${count(processes, 'worker')}.`;
    return { cause, fix: `${fewer}   # or the program's own option for threads` };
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
