import { unlessGone } from '../../base/files.ts';
import type { Log } from '../../base/log.ts';
import type { TaskIntent } from '../../jobs/state/task-intent.ts';
import { TaskStore } from '../../jobs/state/task-store.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import { readStartTime } from '../../node/linux/procfs.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import { applyIntent, setCpuset, type Undo } from './apply.ts';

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
    const intent = { ...wanted, applied: false };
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
