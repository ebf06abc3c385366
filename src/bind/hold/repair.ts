import type { Obstacle, Repairs } from '../../jobs/model/observed.ts';
import { straysOf, type ObservedStep, type ObservedTask } from '../../jobs/model/observed.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import { errnoOf, unlessGone } from '../../base/files.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import { isAlive, readStatus, runsAs } from '../../node/linux/procfs.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import { messageOf } from '../../base/problem.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';
import { bindThread, setCpuset } from './apply.ts';
import { Backoff } from './backoff.ts';
import type { TaskIntent } from '../../jobs/state/task-intent.ts';
import type { Intents } from './intents.ts';

interface Tasks {
  readonly id: string;
  readonly steps: readonly Pick<ObservedStep, 'name' | 'tasks'>[];
}

interface Attempt {
  readonly repaired: boolean;
  readonly obstacle?: Obstacle | undefined;
}

const IN_PLACE: Attempt = { repaired: false };

/** Holds bound tasks in place: restores fences and puts strays back. */
export class Repairer {
  /** Since the daemon started. */
  repairs = 0;
  /** A new intent starts afresh, and one that has ended takes its history with it. */
  readonly #backoffs = new WeakMap<TaskIntent, Backoff>();

  constructor(
    private readonly intents: Intents,
    private readonly log: ThrottledLog,
    /** The seconds between two calls of `hold`. */
    private readonly interval: () => number,
  ) {}

  async hold(cgroups: SlurmCgroups, job: Tasks): Promise<Repairs> {
    const obstacles = new Map<number, Obstacle>();
    const now = cgroups.kernel.clock.now() / 1000;
    let [count, isSettled] = [0, true];
    for (const { name: step, tasks } of job.steps) {
      for (const task of tasks) {
        const intent = this.intents.get(task.pid);
        if (!intent) continue;
        const isAstray = needsRepair(intent, task);
        const { repaired, obstacle } = isAstray ? await this.#try(cgroups, intent, task) : IN_PLACE;
        if (repaired) {
          const { uid, pid, cpus } = intent;
          this.log.write('info', { job: job.id, step, uid }, { pid, cpus }, 'binding restored');
          count++;
        }
        const trouble = obstacle ?? this.#backoffs.get(intent)?.recurrence(now);
        if (trouble) obstacles.set(task.pid, trouble);
        // Nothing but its mask tells that a thread has left a task which is not fenced.
        if (isAstray || trouble || intent.hold === 'repair') isSettled = false;
      }
    }
    this.repairs += count;
    return { count, obstacles, isSettled };
  }

  async #try(cgroups: SlurmCgroups, intent: TaskIntent, task: ObservedTask): Promise<Attempt> {
    const backoff = this.#backoffs.get(intent) ?? new Backoff(this.interval());
    const now = cgroups.kernel.clock.now() / 1000;
    this.#backoffs.set(intent, backoff);
    const pause = backoff.pause(now);
    if (pause) return { repaired: false, obstacle: pause };
    try {
      const attempt = await this.#repair(cgroups, intent, task);
      if (attempt.repaired) backoff.countRepair(now);
      return attempt;
    } catch (error) {
      if (!isAlive(cgroups.kernel, intent)) return IN_PLACE;
      return { repaired: false, obstacle: { kind: 'refused', cause: messageOf(error) } };
    }
  }

  async #repair(cgroups: SlurmCgroups, intent: TaskIntent, task: ObservedTask): Promise<Attempt> {
    const { cpusets, kernel } = cgroups;
    const { cgroup, cpus, memory, hold } = intent;
    if (!isAlive(kernel, intent)) return IN_PLACE;

    // Slurm's cpusets win: we never ask for a CPU that the step has lost.
    const step = intent.step === undefined ? undefined : cgroups.layout.stepOf(intent.step);
    const limit = cpusets.effective(hold === 'fence' && step ? step.userPath : cgroup, 'cpus');
    if (limit && !limit.contains(cpus)) {
      return { repaired: false, obstacle: { kind: 'cpuset', granted: limit } };
    }

    let repaired = false;
    if (hold === 'fence') repaired = await setCpuset(cpusets, cgroup, 'cpus', cpus);
    if (intent.ownsCgroup && memory) {
      repaired = (await setCpuset(cpusets, cgroup, 'mems', memory)) || repaired;
    }
    for (const tid of straysOf(task).flatMap((group) => group.tids)) {
      if (kernel.clock.sliceIsOver()) await kernel.clock.giveWay();
      if (this.intents.get(intent.pid) !== intent) break;
      if (this.#stillBelongs(cgroups, intent, tid)) {
        repaired = putBack(kernel, tid, cpus) || repaired;
      }
    }
    return { repaired };
  }

  /**
   * The thread may have exited since the snapshot and its id be reused, or it was bound anew. One
   * under another uid is not its user's to move, so it is not ours to move for them.
   */
  #stillBelongs(cgroups: SlurmCgroups, intent: TaskIntent, tid: number): boolean {
    const { kernel } = cgroups;
    let status = readStatus(kernel, tid);
    if (!status || !runsAs(status, intent.uid)) return false;
    if (cgroups.locate(tid)?.step?.path !== intent.step) return false;
    for (; status; status = readStatus(kernel, status.parent)) {
      if (status.pid === intent.pid) return true;
      if (this.intents.get(status.pid)) return false;
    }
    return intent.step !== undefined;
  }
}

/** The cheap test that nearly every task passes. */
function needsRepair(intent: TaskIntent, task: ObservedTask): boolean {
  const { hold, cpus, memory, ownsCgroup, applied } = intent;
  if (hold === 'observe' || !applied) return false;
  if (hold === 'fence' && task.cpuset?.cpus?.equals(cpus) === false) return true;
  if (ownsCgroup && memory && task.cpuset?.mems?.equals(memory) === false) return true;
  return straysOf(task).length > 0;
}

/** False where it has come back by itself, as a thread does after hwloc has probed with it. */
function putBack(kernel: Kernel, tid: number, cpus: CpuSet): boolean {
  const present = unlessGone(() => kernel.getAffinity(tid));
  if (!present || cpus.contains(present)) return false;
  try {
    return bindThread(kernel, tid, cpus) !== undefined;
  } catch (error) {
    // Some kernels let nobody bind io_uring's workers.
    const isWorker = readStatus(kernel, tid)?.name.startsWith('iou-');
    if (errnoOf(error) === 'EINVAL' && isWorker) return false;
    throw error;
  }
}
