import { range } from '../../base/collections.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import { readLastPid } from '../../node/linux/procfs.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';

/** Up to this many new ids are tried one by one, which costs less than any listing. */
const MAX_PROBED = 64;

export interface Births {
  /** Whether the kernel gave out this id since the last look. */
  readonly isNew: (id: number) => boolean;
  /** The last of those ids, and earlier ones that were not found at first. */
  readonly ids: readonly number[];
  /** Those of `ids` that run under Slurm. */
  readonly underSlurm: readonly number[];
  /** False where there were too many for `ids` to have them all. */
  readonly isComplete: boolean;
}

/** Follows the ids that the kernel gives to processes and threads, at one read while it gives none. */
export class NewIds {
  #last: number | undefined;
  /** A thread has its id a moment before it is in /proc, so one that is not there is tried twice. */
  #unseen: readonly number[] = [];

  constructor(private readonly kernel: Kernel) {}

  /** Undefined where there is no news. */
  look(cgroups: SlurmCgroups): Births | undefined {
    const [before, now] = [this.#last, readLastPid(this.kernel)];
    const again = this.#unseen;
    if (now === before && again.length === 0) return undefined;
    this.#last = now;
    const isNew = (id: number) =>
      before === undefined || (now >= before ? id > before && id <= now : id > before || id <= now);
    const isComplete = before !== undefined && now >= before && now - before < MAX_PROBED;
    const amount = isComplete ? now - before : Math.min(MAX_PROBED, now);
    const latest = range(amount)
      .map((index) => now - amount + 1 + index)
      .filter(isNew);
    const ids = [...again, ...latest];
    const places = new Map(ids.map((id) => [id, cgroups.locate(id)]));
    this.#unseen = latest.filter((id) => !places.get(id));
    return { isNew, ids, underSlurm: ids.filter((id) => places.get(id)?.underSlurm), isComplete };
  }
}
