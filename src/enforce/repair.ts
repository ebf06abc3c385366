import type { Obstacle } from '../findings/drift.ts';
import { straysOf, type ObservedTask } from '../findings/observed.ts';
import type { CpuSet, NumaSet } from '../ids/ids.ts';
import { getAffinity } from '../linux/affinity.ts';
import { errnoOf, unlessGone } from '../linux/files.ts';
import { isAlive, readStatus } from '../linux/procfs.ts';
import type { SlurmCgroups } from '../linux/slurm-cgroups.ts';
import type { Log } from '../log.ts';
import { messageOf } from '../problem.ts';
import { bindThread, setCpuset } from './apply.ts';
import type { Intent, Intents } from './intents.ts';
import { giveWay, sliceIsOver } from '../linux/pacer.ts';

/** A task that needs this many repairs, each soon after the last, is fighting us. */
const MAX_STRIKES = 6;
const SOON_AUDITS = 5;
/** Doubles each time. */
const FIRST_PAUSE_AUDITS = 30;

interface Cpuset {
  readonly cpus: CpuSet | undefined;
  readonly mems: NumaSet | undefined;
}

interface Struggle {
  strikes: number;
  pauses: number;
  /** The round of the last repair, or that in which a pause ends. */
  since: number;
}

export interface Held {
  readonly repaired: boolean;
  readonly obstacle?: Obstacle | undefined;
}

const IN_PLACE: Held = { repaired: false };

/** Holds bound tasks in place: restores fences and puts strays back. */
export class Keeper {
  #round = 0;
  readonly #struggles = new WeakMap<Intent, Struggle>();

  constructor(
    private readonly intents: Intents,
    private readonly log: Log,
  ) {}

  startRound(): void {
    this.#round++;
  }

  async hold(cgroups: SlurmCgroups, intent: Intent, task: ObservedTask): Promise<Held> {
    const struggle = this.#struggles.get(intent) ?? { strikes: 0, pauses: 0, since: 0 };
    this.#struggles.set(intent, struggle);
    if (this.#round < struggle.since) {
      return { repaired: false, obstacle: { kind: 'undone', repairs: MAX_STRIKES } };
    }
    let held: Held;
    try {
      held = await this.#repair(cgroups, intent, task);
    } catch (error) {
      if (!isAlive(intent)) return IN_PLACE;
      return { repaired: false, obstacle: { kind: 'refused', cause: messageOf(error) } };
    }
    if (!held.repaired) return held;

    this.log.info({ job: intent.job, pid: intent.pid, cpus: intent.cpus }, 'binding restored');
    struggle.strikes = this.#round - struggle.since <= SOON_AUDITS ? struggle.strikes + 1 : 1;
    struggle.since = this.#round;
    if (struggle.strikes >= MAX_STRIKES) {
      struggle.since += FIRST_PAUSE_AUDITS * 2 ** struggle.pauses++;
    }
    return held;
  }

  async #repair(cgroups: SlurmCgroups, intent: Intent, task: ObservedTask): Promise<Held> {
    const { cpusets } = cgroups;
    const { cgroup, cpus, memory, hold } = intent;
    const isCurrent = () => this.intents.entries.get(String(intent.pid)) === intent;
    if (!isCurrent() || !isAlive(intent)) return IN_PLACE;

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
      if (sliceIsOver()) await giveWay();
      if (!isCurrent()) break;
      if (this.#stillBelongs(cgroups, intent, tid)) repaired = putBack(tid, cpus) || repaired;
    }
    return { repaired };
  }

  /** The thread may have exited since the sample and its id be reused, or it was bound anew. */
  #stillBelongs(cgroups: SlurmCgroups, intent: Intent, tid: number): boolean {
    if (cgroups.locate(tid)?.step?.path !== intent.step) return false;
    for (let status = readStatus(tid); status; status = readStatus(status.parent)) {
      if (status.pid === intent.pid) return true;
      if (this.intents.entries.has(String(status.pid))) return false;
    }
    return intent.step !== undefined;
  }
}

/** The cheap test that nearly every task passes. */
export function needsWork(intent: Intent, task: ObservedTask, leaf?: Cpuset): boolean {
  if (intent.hold === 'observe' || !intent.applied) return false;
  return straysOf(task).length > 0 || (leaf !== undefined && isBroken(intent, leaf));
}

function isBroken({ hold, cpus, memory, ownsCgroup }: Intent, leaf: Cpuset): boolean {
  if (hold === 'fence' && leaf.cpus?.equals(cpus) === false) return true;
  return ownsCgroup && memory !== undefined && leaf.mems?.equals(memory) === false;
}

/** False where it has come back by itself, as a thread does after hwloc has probed with it. */
function putBack(tid: number, cpus: CpuSet): boolean {
  const present = unlessGone(() => getAffinity(tid));
  if (!present || cpus.contains(present)) return false;
  try {
    return bindThread(tid, cpus) !== undefined;
  } catch (error) {
    // Some kernels let nobody bind io_uring's workers.
    if (errnoOf(error) === 'EINVAL' && readStatus(tid)?.name.startsWith('iou-')) return false;
    throw error;
  }
}
