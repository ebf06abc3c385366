import { sum } from '../../base/collections.ts';
import { count } from '../../base/text.ts';
import { isRunning, type ObservedTask } from '../../jobs/model/observed.ts';
import { tasksOnNode } from '../../node/slurm/job-request.ts';
import { adviseOnCrowd } from '../advice/oversubscribed.ts';
import { newRequest } from '../advice/request.ts';
import { asWorkers, whoAndWhen } from './workers.ts';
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

  describe(load, evidence) {
    const { node, job, processes, terms } = evidence;
    const workers = asWorkers(
      evidence,
      processes.filter(({ demand }) => demand >= 0.5),
    );
    const isTask = (task: ObservedTask) =>
      isRunning(task) && task.localId !== undefined && !task.rank;
    const { cause, why, fix } = adviseOnCrowd({
      cpus: load.cpus,
      nodeCpus: node.topology.online.size,
      workers,
      tasks: Math.max(1, ...job.steps.map(({ tasks }) => tasks.filter(isTask).length)),
      askFor: (cpus, tasks) =>
        terms && newRequest(terms, cpus, Math.max(tasks, tasksOnNode(terms.request))),
    });
    return {
      severity: 'warning',
      cause,
      message: `${load.threads} threads compete for the job's ${count(load.cpus, 'CPU')}. ${why}`,
      fix,
      details: { ...load },
      ...whoAndWhen(evidence, workers),
    };
  },
};
