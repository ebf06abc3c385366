/** Puts what is known of a task beside its threads. */
import { cyclic } from '../../base/collections.ts';
import type { TaskIntent } from '../state/task-intent.ts';
import type { ObservedTask } from '../model/observed.ts';
import type { ThreadGroup } from '../../node/linux/sweep.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { visibleGpus } from '../../node/slurm/task-gpus.ts';
import type { Details } from './task-details.ts';

export interface SeenTask {
  readonly pid: number;
  /** Empty once it has exited. */
  readonly groups: readonly ThreadGroup[];
  readonly details?: Partial<Details> | undefined;
}

export function boundTask(node: Machine, seen: SeenTask, intent: TaskIntent): ObservedTask {
  const { uid, localId, cpus, memory, hold, whyNotFenced, step, rank } = intent;
  const task: ObservedTask = {
    ...unboundTask(node, seen, step !== undefined),
    uid,
    localId,
    intent: { cpus, memory, hold, whyNotFenced, source: 'affinityd' },
  };
  return rank ? asRank({ ...task, rank }) : task;
}

/** Rank i uses the i-th GPU that it sees. Its Slurm variables are its task's. */
export function asRank(task: ObservedTask): ObservedTask {
  const { rank, gpus } = task;
  const own = rank && gpus.length > 0 ? [cyclic(gpus, rank.id)] : gpus;
  return { ...task, localId: undefined, cpusPerTask: undefined, gpus: own };
}

/** Slurm's own binding is an intent to observe, read from the task's variables. */
export function slurmBoundTask(node: Machine, seen: SeenTask): ObservedTask {
  const { exportedCpus, slurmCpus } = seen.details ?? {};
  const cpus = exportedCpus ?? slurmCpus;
  const source = exportedCpus ? 'affinityd' : 'slurm';
  return { ...unboundTask(node, seen), intent: cpus && { cpus, hold: 'observe', source } };
}

export function unboundTask(node: Machine, seen: SeenTask, underSlurm = true): ObservedTask {
  const { pid, groups, details = {} } = seen;
  const { name = '', uid, localId, cpusPerTask, restarts, gpuVariables: variables } = details;
  const gpus = variables ? visibleGpus(node, { variables, underSlurm }).map(({ gpu }) => gpu) : [];
  // Before its exec, a task still has the name of what forked it.
  const own = name === 'slurmstepd' ? '' : name;
  return {
    pid,
    uid,
    name: own,
    localId,
    cpusPerTask,
    restarts,
    groups,
    gpus,
    intent: undefined,
    ...details.traits,
  };
}
