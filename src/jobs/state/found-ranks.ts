import type { Kernel } from '../../node/linux/kernel.ts';
import { isAlive, type ProcessId } from '../../node/linux/procfs.ts';
import type { RankNumber } from '../../node/slurm/rank.ts';

/** A process in a job that its launcher started as a rank. */
export interface KnownRank extends ProcessId {
  /** The cgroup of its step. */
  readonly step: string;
  /** Undefined where its number makes no sense. */
  readonly rank: RankNumber | undefined;
}

/** The ranks that the binder has come upon, whether or not it bound them. */
export class FoundRanks {
  readonly #ranks = new Map<number, KnownRank>();

  constructor(private readonly kernel: Kernel) {}

  all(): KnownRank[] {
    return [...this.#ranks.values()];
  }

  add(rank: KnownRank): void {
    this.#ranks.set(rank.pid, rank);
  }

  /** Drops the ranks that have ended, among those of which no thread was found. */
  forgetEnded(running: ReadonlySet<number>): void {
    for (const rank of this.#ranks.values()) {
      if (!running.has(rank.pid) && !isAlive(this.kernel, rank)) this.#ranks.delete(rank.pid);
    }
  }
}
