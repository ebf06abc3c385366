import { Type, type Static } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import type { Intent } from '../../planner/intent.ts';
import type { ChosenSpec } from '../decide/ranks.ts';
import { HOLDS } from '../../planner/spec.ts';
import { extended } from '../../base/collections.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import { unlessGone } from '../../base/files.ts';
import { readStartTime } from '../../node/linux/procfs.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import type { Log } from '../../base/log.ts';
import { oneOf } from '../../base/schema.ts';
import { STORED_TASK_ID, TaskStore, type TaskId } from '../../jobs/state/task-store.ts';
import { applyIntent, setCpuset, type Undo } from './apply.ts';

const RankPlace = Type.Object({
  /** The pid and the start time of its launcher. */
  launcher: Type.String(),
  /** The process that the launcher started, which may be a script above this one. */
  root: Type.Integer(),
  /** The bound task or rank that it is inside. */
  within: Type.Optional(Type.Integer()),
  spec: Type.String(),
  /** The CPUs that its launcher's ranks may use, those that they divide, and which part is its own. */
  limit: Type.String(),
  cpus: Type.String(),
  share: Type.Integer({ minimum: 0 }),
  gpus: Type.Array(Type.String()),
});

/** What it takes to give a rank's siblings their places, and to move it aside for another launcher. */
export type RankPlace = Static<typeof RankPlace>;

/** The intent of one task or rank, with all the processes that it starts. */
export interface TaskIntent extends Intent, TaskId {
  /** False from before the first write until the kernel has been read back. */
  readonly applied: boolean;
  /** Its cgroup in the cpuset hierarchy. */
  readonly cgroup: string;
  /** The CPUs that it was planned in, where those were the whole step's. */
  readonly stepCpus?: CpuSet | undefined;
  /** How the ranks that start inside it are to be bound. */
  readonly ranks?: ChosenSpec | undefined;
  /** Only a rank has one. */
  readonly place?: RankPlace | undefined;
}

/** The only writer of intents. Each change to one goes to the kernel with it, or is undone. */
export class Intents extends TaskStore<TaskIntent> {
  /** `confirm` throws if the binding is no longer wanted. */
  async bind(
    cgroups: SlurmCgroups,
    wanted: Omit<TaskIntent, 'applied'>,
    threads: readonly number[],
    confirm?: () => void,
  ): Promise<void> {
    const previous = this.get(wanted.pid);
    const intent = extended(wanted, { applied: false });
    // Saved before the first write, so that a restart knows whose cpuset this is.
    this.put(intent.pid, intent);
    try {
      await applyIntent(cgroups, intent, threads, confirm);
    } catch (error) {
      this.put(intent.pid, previous);
      throw error;
    }
    // The answer need not wait for this line: without it, a restart asks the kernel.
    this.put(intent.pid, { ...intent, applied: true }, true);
  }

  /** Lets a task use more CPUs, and moves no thread. Adds to `undo` what takes that back. */
  async widen(
    cgroups: SlurmCgroups,
    intent: TaskIntent,
    more: CpuSet,
    undo: Undo[],
  ): Promise<void> {
    const { pid, hold, cgroup } = intent;
    const [previous, cpus] = [this.get(pid), intent.cpus.union(more)];
    this.put(pid, { ...intent, cpus });
    undo.push(() => {
      this.put(pid, previous);
    });
    if (hold === 'fence') await setCpuset(cgroups.cpusets, cgroup, 'cpus', cpus, undo);
  }

  /**
   * At start-up. It moves nothing: a task whose binding was cut short has been told where it is,
   * and is running. That binding is kept only if it had already taken effect.
   */
  recover(cgroups: SlurmCgroups, log: Log): void {
    const setAside: number[] = [];
    for (const intent of this.all()) {
      const { pid } = intent;
      const startTime = readStartTime(cgroups.kernel, pid);
      // The first audit puts a task that has ended into its job's history.
      if (startTime === undefined) continue;
      const isSame =
        startTime === intent.startTime && cgroups.locate(pid)?.cpusetPath === intent.cgroup;
      if (isSame && intent.applied) continue;
      const isKept = isSame && tookEffect(cgroups, intent);
      this.put(pid, isKept ? { ...intent, applied: true } : undefined);
      if (!isKept) setAside.push(pid);
    }
    if (setAside.length === 0) return;
    log.info({ pids: setAside }, 'intents set aside: never applied, or the pid was reused');
  }
}

function tookEffect({ kernel, cpusets }: SlurmCgroups, { pid, hold, cgroup, cpus }: TaskIntent) {
  const actual =
    hold === 'fence'
      ? cpusets.requested(cgroup, 'cpus')
      : unlessGone(() => kernel.getAffinity(pid));
  return actual?.equals(cpus) ?? false;
}

const IdList = Type.String({ minLength: 1 });
const Stored = Type.Object({
  ...STORED_TASK_ID,
  cpus: IdList,
  memory: Type.Optional(IdList),
  hold: oneOf(HOLDS),
  whyNotFenced: Type.Optional(Type.String()),
  applied: Type.Boolean(),
  cgroup: Type.String(),
  ownsCgroup: Type.Boolean(),
  stepCpus: Type.Optional(IdList),
  ranks: Type.Optional(Type.Object({ spec: Type.String(), by: oneOf(['user', 'site']) })),
  place: Type.Optional(RankPlace),
});

export function reviveIntent(stored: unknown): TaskIntent {
  Value.Assert(Stored, stored);
  const { cpus, memory, stepCpus } = stored;
  return {
    ...stored,
    cpus: IdSet.parse(cpus),
    memory: memory === undefined ? undefined : IdSet.parse(memory),
    stepCpus: stepCpus === undefined ? undefined : IdSet.parse(stepCpus),
  };
}
