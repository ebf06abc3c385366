import { Type } from '@sinclair/typebox';
import { isAlive, type ProcessId } from '../../node/linux/procfs.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import type { RankNumber } from '../../node/slurm/rank.ts';
import type { Store } from '../../base/journal.ts';

/** A task that has called the daemon. */
export interface TaskId extends ProcessId {
  readonly uid: number;
  readonly localId: number;
  /** The job's id, or `run-PID` after its parent where it is in no job's cgroup. */
  readonly job: string;
  /** The cgroup of its step, if it is in one. */
  readonly step?: string | undefined;
  /** The inode of its job's cgroup, which a requeue changes. */
  readonly run?: number | undefined;
  /** Whether another launcher than srun started it, and its number if that is sound. */
  readonly isRank?: boolean | undefined;
  readonly rank?: RankNumber | undefined;
}

export const STORED_TASK_ID = {
  pid: Type.Integer({ minimum: 1 }),
  startTime: Type.Integer(),
  uid: Type.Integer(),
  localId: Type.Integer(),
  job: Type.String(),
  step: Type.Optional(Type.String()),
  run: Type.Optional(Type.Integer()),
  isRank: Type.Optional(Type.Boolean()),
  rank: Type.Optional(
    Type.Object({ id: Type.Integer({ minimum: 0 }), size: Type.Integer({ minimum: 1 }) }),
  ),
};

/** An entry for each task, which ends with the task. Only a subclass can add or change one. */
export class TaskStore<Entry extends TaskId> {
  constructor(
    private readonly store: Store<Entry>,
    private readonly onChange?: (task: TaskId) => void,
  ) {}

  get size(): number {
    return this.store.entries.size;
  }

  get(pid: number): Entry | undefined {
    return this.store.entries.get(String(pid));
  }

  all(): Entry[] {
    return [...this.store.entries.values()];
  }

  /** Of tasks that an audit found no thread of, drops those that have really ended. */
  async dropEnded(cgroups: SlurmCgroups, missing: readonly ProcessId[]): Promise<void> {
    const { kernel } = cgroups;
    for (const { pid, startTime } of missing) {
      if (kernel.clock.sliceIsOver()) await kernel.clock.giveWay();
      const entry = this.get(pid);
      if (entry?.startTime !== startTime) continue;
      // A zombie outlasts its step's cgroup.
      const stepIsGone = entry.step !== undefined && cgroups.inode(entry.step) === undefined;
      if (stepIsGone || !isAlive(kernel, entry)) this.put(pid, undefined);
    }
  }

  protected put(pid: number, entry: Entry | undefined, mayWait = false): void {
    const task = entry ?? this.get(pid);
    if (entry) this.store.set(String(pid), entry, mayWait);
    else this.store.delete(String(pid));
    if (task) this.onChange?.(task);
  }
}
