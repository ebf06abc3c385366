import { tasksOf, type ObservedJob } from '../jobs/model/observed.ts';
import type { CpuSet } from '../node/ids/ids.ts';
import { readProcessTimes } from '../node/linux/cpu-time.ts';
import type { Kernel } from '../node/linux/kernel.ts';
import { readCpuTimes, readDemand, saturatedBetween, type CpuTimes } from '../node/linux/sweep.ts';

/** For each thread, the part of the time since `from` that it ran or waited to run. */
export interface Demand {
  readonly from: number;
  readonly shares: ReadonlyMap<number, number>;
}

interface Sample {
  readonly round: number;
  readonly at: number;
  readonly totals: ReadonlyMap<number, number>;
  readonly demand: Demand | undefined;
}

/** A sample of which nobody has asked for a successor in this long says little of now. */
const KEEP_MS = 60_000;

/** The scheduler's figures, read at most once in an audit and only where a detector asks. */
export class LoadProbe {
  #round = 0;
  #before: CpuTimes | undefined;
  #now: CpuTimes | undefined;
  readonly #samples = new Map<string, Sample>();

  constructor(private readonly kernel: Kernel) {}

  begin(intervalMs: number): void {
    this.#round++;
    [this.#before, this.#now] = [this.#now, undefined];
    const oldest = this.kernel.clock.now() - Math.max(KEEP_MS, 2 * intervalMs);
    for (const [key, { at }] of this.#samples) if (at < oldest) this.#samples.delete(key);
  }

  /** The CPUs that were hardly idle since the last audit. None if nobody asked then. */
  async saturated(): Promise<CpuSet> {
    this.#now ??= await readCpuTimes(this.kernel);
    return saturatedBetween(this.#before ?? this.#now, this.#now);
  }

  /** Undefined the first time. It costs a read for each thread. */
  async demand(job: ObservedJob): Promise<Demand | undefined> {
    const { kernel } = this;
    const last = this.#samples.get(job.key);
    if (last?.round === this.#round) return last.demand;
    const tids = tasksOf(job).flatMap(({ groups }) => groups.flatMap((group) => group.tids));
    const totals = await readDemand(kernel, tids);
    const at = kernel.clock.now();
    // A worker may live for less than an audit. Its state now stands for those before it.
    const newcomers = last ? [...totals.keys()].filter((tid) => !last.totals.has(tid)) : [];
    const states = await readProcessTimes(kernel, newcomers);
    const shareOf = (tid: number, ms: number, { totals: before, at: from }: Sample) => {
      const earlier = before.get(tid);
      return earlier === undefined
        ? Number(states.get(tid)?.isRunnable ?? 0)
        : (ms - earlier) / (at - from);
    };
    const demand = last && {
      from: last.at,
      shares: new Map([...totals].map(([tid, ms]) => [tid, shareOf(tid, ms, last)])),
    };
    this.#samples.set(job.key, { round: this.#round, at, totals, demand });
    return demand;
  }
}
