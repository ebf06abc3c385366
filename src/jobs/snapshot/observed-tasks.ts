/** Puts what is known of a task beside its threads. */
import { cyclic } from '../../base/collections.ts';
import type { TaskIntent } from '../state/task-intent.ts';
import type { GpuProcess } from '../model/gpu-use.ts';
import type { ObservedTask } from '../model/observed.ts';
import type { ThreadGroup } from '../../node/linux/sweep.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { gpusAt, slurmGpuIndices, visibleGpus } from '../../node/slurm/task-gpus.ts';
import type { Details } from './task-details.ts';

export interface SeenTask {
  readonly pid: number;
  /** Empty once it has exited. */
  readonly groups: readonly ThreadGroup[];
  /** Whether it is in a batch or interactive step. */
  readonly isInScript?: boolean | undefined;
  readonly details?: Partial<Details> | undefined;
}

export function boundTask(node: Machine, seen: SeenTask, intent: TaskIntent): ObservedTask {
  const { uid, localId, cpus, memory, hold, whyNotFenced, step, rank } = intent;
  const task: ObservedTask = {
    ...unboundTask(node, seen, step !== undefined),
    uid,
    localId,
    intent: { cpus, memory, hold, whyNotFenced, source: 'affinityd' },
    awaitsWorkers: intent.followsGpu ?? intent.ranks !== undefined,
  };
  return intent.isRank || rank ? asRank({ ...task, rank }) : task;
}

/**
 * For a rank or a worker, whose Slurm variables are its task's. Rank i is taken to use the i-th GPU
 * that it sees, unless ranks share GPUs: some programs then deal them in turn, and some in blocks.
 */
export function asRank(task: ObservedTask): ObservedTask {
  const { rank, gpus, note } = task;
  const own = rank && rank.size <= gpus.length ? [cyclic(gpus, rank.id)] : gpus;
  const isWorker = rank || note ? undefined : true;
  return { ...task, localId: undefined, cpusPerTask: undefined, gpus: own, isWorker };
}

/** Adds what the driver says. For a rank or a worker, that replaces the guess. */
export function withGpuUse(task: ObservedTask, processes: readonly GpuProcess[]): ObservedTask {
  const usesGpus = processes.find(({ pid }) => pid === task.pid)?.gpus;
  if (!usesGpus) return task;
  return { ...task, usesGpus, gpus: task.rank || task.isWorker ? usesGpus : task.gpus };
}

/** Slurm's own binding is an intent to observe, read from the task's variables. */
export function slurmBoundTask(node: Machine, seen: SeenTask): ObservedTask {
  const { exportedCpus, slurmCpus } = seen.details ?? {};
  const cpus = exportedCpus ?? slurmCpus;
  const source = exportedCpus ? 'affinityd' : 'slurm';
  return { ...unboundTask(node, seen), intent: cpus && { cpus, hold: 'observe', source } };
}

export function unboundTask(node: Machine, seen: SeenTask, underSlurm = true): ObservedTask {
  const { pid, groups, isInScript, details = {} } = seen;
  const { name = '', uid, localId, cpusPerTask, restarts, gpuVariables: variables } = details;
  const context = variables && { variables, underSlurm, isInScript };
  const gpus = context ? visibleGpus(node, context).map(({ gpu }) => gpu) : [];
  const stepGpus =
    context && gpusAt(node, slurmGpuIndices(context)).filter((gpu) => gpu !== undefined);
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
    stepGpus,
    intent: undefined,
    ...details.traits,
  };
}
