import type { Intent } from '../../planner/intent.ts';
import { rememberingEach, sum } from '../../base/collections.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet, NumaSet } from '../../node/ids/ids.ts';
import type { JobRequest } from '../../node/slurm/job-request.ts';
import type { Environment } from '../../node/slurm/task-environment.ts';
import type { RankNumber } from '../../node/slurm/rank.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import type { Labels } from './labels.ts';
import type { Note } from './note.ts';
import type { ThreadGroup } from '../../node/linux/sweep.ts';

/** Where a task should be, and who said so. */
export interface ObservedIntent extends Omit<Intent, 'ownsCgroup'> {
  readonly source: 'affinityd' | 'slurm';
}

/** A process that Slurm or `affinityctl run` started, with all that it started in turn. */
export interface ObservedTask {
  readonly pid: number;
  readonly uid: number | undefined;
  /** The user's text. */
  readonly name: string;
  readonly localId: number | undefined;
  readonly cpusPerTask: number | undefined;
  /** Those that it can see; empty also where that is unknown. */
  readonly gpus: readonly Gpu[];
  /** Those that Slurm gave its step, by its variables. */
  readonly stepGpus?: readonly Gpu[] | undefined;
  /** The one that the driver shows it to use, or several. Undefined where it shows none. */
  readonly usesGpus?: readonly Gpu[] | undefined;
  /** Whether it is neither a task nor a rank, and is known only for its use of a GPU. */
  readonly isWorker?: boolean | undefined;
  /** Whether it, or what it starts, is to be placed by the GPU that it opens. */
  readonly awaitsWorkers?: boolean | undefined;
  /** Undefined where nobody bound it. */
  readonly intent: ObservedIntent | undefined;
  /** What was written to the cgroup that we bound it in. */
  readonly cpuset?:
    { readonly cpus: CpuSet | undefined; readonly mems: NumaSet | undefined } | undefined;
  /** Its number, where another launcher than srun started it. */
  readonly rank?: RankNumber | undefined;
  /** What became of its request, where that bound nothing. */
  readonly note?: Note | undefined;
  /** These come from its variables. */
  readonly labels?: Labels | undefined;
  readonly hasTerminal?: boolean | undefined;
  readonly request?: JobRequest | undefined;
  /** Those that decide whether its job gets a report. */
  readonly reportVariables?: Environment | undefined;
  /** How often its job has been requeued. */
  readonly restarts?: number | undefined;
  /** Empty once it has exited. */
  readonly groups: readonly ThreadGroup[];
}

/** A job's or step's CPUs, by two sources that should agree. Either may be silent. */
export interface Allocation {
  readonly cpuset: CpuSet | undefined;
  readonly registered: CpuSet | undefined;
}

export interface ObservedStep extends Allocation {
  readonly name: string;
  /** Each thread is in one of these. A rank that we have bound is one of them. */
  readonly tasks: readonly ObservedTask[];
  /** The other ranks and workers. Their threads count as their task's too. */
  readonly unboundRanks?: readonly ObservedTask[];
}

/** One job, as one audit saw it. */
export interface ObservedJob extends Allocation {
  /** Unique on this host, which the id is not where several slurmds run. */
  readonly key: string;
  /** Slurm's job id, or `run-PID` for the tasks that one process started outside Slurm. */
  readonly id: string;
  /** The cgroup of its slurmd's jobs; undefined outside Slurm. */
  readonly base: string | undefined;
  /** Of its cgroup. It tells this run of the job from an earlier one at the same path. */
  readonly inode?: number | undefined;
  readonly uid: number | undefined;
  /** False for a job that came and went since the last audit. */
  readonly present: boolean;
  /** As the Prolog registered them. */
  readonly labels?: Labels | undefined;
  readonly gpus?: readonly Gpu[] | undefined;
  readonly stderrIsData?: boolean | undefined;
  /** Whether the drivers list its GPUs' processes, so that a task without `usesGpus` uses none. */
  readonly knowsGpuUsers?: boolean | undefined;
  readonly steps: readonly ObservedStep[];
}

/** The kernel enforces the cpuset, so it wins. */
export function allocatedCpus({ cpuset, registered }: Allocation): CpuSet | undefined {
  return cpuset ?? registered;
}

export function tasksOf(job: ObservedJob): ObservedTask[] {
  return job.steps.flatMap((step) => step.tasks);
}

/** All that a report shows of a step. */
export function rowsOf({ tasks, unboundRanks = [] }: ObservedStep): ObservedTask[] {
  return [...tasks, ...unboundRanks];
}

/** As the Prolog registered them, or else as its tasks' variables say. */
export const gpusOfJob = rememberingEach((job: ObservedJob): readonly Gpu[] => {
  const ofTask = ({ gpus, rank, isWorker, stepGpus = [] }: ObservedTask) =>
    rank || isWorker ? stepGpus : [...gpus, ...stepGpus];
  const gpus = new Set(job.gpus ?? tasksOf(job).flatMap(ofTask));
  return [...gpus].sort((a, b) => (a.id < b.id ? -1 : 1));
});

export function isRunning(task: ObservedTask): boolean {
  return task.groups.length > 0;
}

export function cpusOfGroups(groups: readonly ThreadGroup[]): CpuSet {
  return IdSet.union(groups.map((group) => group.cpus));
}

export function threadCount(groups: readonly ThreadGroup[]): number {
  return sum(groups.map((group) => group.tids.length));
}

/** A thread that narrows itself within its task's CPUs, as OpenMP's do, is no stray. */
export function straysOf({ groups, intent }: ObservedTask): ThreadGroup[] {
  return intent ? groups.filter((group) => !intent.cpus.contains(group.cpus)) : [];
}

export function taskName({ localId, rank, pid }: ObservedTask): string {
  if (rank) return `Rank ${rank.id} (pid ${pid})`;
  return localId === undefined ? `Process ${pid}` : `Task ${localId} (pid ${pid})`;
}

/** Why a task that should be held in place is not. */
export type Obstacle =
  | { readonly kind: 'undone' | 'recurring'; readonly repairs: number }
  | { readonly kind: 'refused'; readonly cause: string }
  | { readonly kind: 'cpuset'; readonly granted: CpuSet };

/** What came of holding a job's tasks in place once. */
export interface Repairs {
  readonly count: number;
  /** By the task's pid. */
  readonly obstacles: ReadonlyMap<number, Obstacle>;
  /** Whether there was nothing to do, and will be nothing until the job changes. */
  readonly isSettled: boolean;
}
