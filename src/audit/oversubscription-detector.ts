import type { Suspicion } from './findings/finding-ledger.ts';
import { allocatedCpus, tasksOf, threadCount, type ObservedJob } from '../jobs/model/observed.ts';
import { oversubscribedFinding, runnableThreads, type Load } from './findings/oversubscribed.ts';
import type { CpuSet } from '../node/ids/ids.ts';
import { within } from '../base/clock.ts';
import type { Kernel } from '../node/linux/kernel.ts';
import { readStatus } from '../node/linux/procfs.ts';
import type { SlowReads } from '../node/linux/slow-reads.ts';
import { isResting, PerSnapshot, type Detector, type Evidence, type Round } from './detector.ts';
import type { LoadProbe } from './load-probe.ts';
import type { Reading } from './usage-meter.ts';

/** A thread that waits at a barrier for part of the time must not hide the rest. */
const TOLERANCE = 0.9;
/** Shares of a job's CPUs. */
const HARDLY_USED = 0.1;
const FULL = 0.75;
const PATIENCE_MS = 100;
/** The processes behind more busy threads than this are estimated. */
const MAX_TRACED = 256;

interface Watch {
  readonly at: number;
  readonly innocentSince?: number | undefined;
  readonly startedAt?: number | undefined;
  readonly culprits?: Pick<Load, 'processes' | 'ompThreads'> | undefined;
}

/** Reads each thread's figures only for a job that has threads enough, and whose CPUs are all full. */
export class OversubscriptionDetector implements Detector {
  #previous = new Map<string, Watch>();
  #watches = new Map<string, Watch>();
  #lastReadings = new Map<string, Reading>();
  #readings = new Map<string, Reading>();
  readonly #threads = new PerSnapshot<number>();

  constructor(
    private readonly kernel: Kernel,
    private readonly load: LoadProbe,
    private readonly slowReads: SlowReads,
  ) {}

  begin(): void {
    [this.#previous, this.#watches] = [this.#watches, new Map<string, Watch>()];
    [this.#lastReadings, this.#readings] = [this.#readings, new Map<string, Reading>()];
  }

  async detect(round: Round, job: ObservedJob, { reading }: Evidence): Promise<Suspicion[]> {
    const { oversubscribed_ratio: ratio, oversubscribed_after: seconds } = round.settings;
    const cpus = job.base === undefined ? undefined : allocatedCpus(job);
    const threads = this.#threads.derive(round, job.key, () =>
      threadCount(tasksOf(job).flatMap((task) => task.groups)),
    );
    if (!cpus || threads < ratio * cpus.size) return [];
    if (!(await this.#isFull(job, cpus, reading))) return [];

    const [last, at] = [this.#previous.get(job.key), this.kernel.clock.now()];
    if (last && isResting(last.innocentSince, last.at, at)) {
      this.#watches.set(job.key, last);
      return [];
    }
    const demand = await this.load.demand(job);
    if (!demand || runnableThreads(demand.shares) < TOLERANCE * ratio * cpus.size) {
      this.#watches.set(job.key, { at, innocentSince: demand && (last?.innocentSince ?? at) });
      return [];
    }
    const startedAt = last?.startedAt ?? Math.max(demand.from, at - round.settings.interval * 1000);
    const hasLasted = at - startedAt >= seconds * 950;
    const culprits =
      last?.culprits ?? (hasLasted ? await this.#culprits(demand.shares) : undefined);
    this.#watches.set(job.key, { at, startedAt, culprits });
    if (!culprits) return [];
    const load = { cpus: cpus.size, demand: demand.shares, ...culprits };
    return [{ ...oversubscribedFinding(job, load), episode: { startedAt } }];
  }

  isTiming({ key }: ObservedJob): boolean {
    const watch = this.#watches.get(key);
    return watch !== undefined && watch.innocentSince === undefined;
  }

  /** The job's own CPU time mostly settles it. It may share its CPUs with others, though. */
  async #isFull({ key }: ObservedJob, cpus: CpuSet, now: Reading | undefined): Promise<boolean> {
    const last = this.#lastReadings.get(key);
    if (now) this.#readings.set(key, now);
    if (now && last && now.at > last.at) {
      const used = (now.usedCpuSeconds - last.usedCpuSeconds) / ((now.at - last.at) / 1000);
      if (used < HARDLY_USED * cpus.size) return false;
      if (used >= FULL * cpus.size) return true;
    }
    return (await this.load.saturated()).contains(cpus);
  }

  async #culprits(shares: Load['demand']): Promise<Watch['culprits']> {
    const { kernel, slowReads } = this;
    const busy = [...shares].filter(([, share]) => share >= 0.5).map(([tid]) => tid);
    const traced = busy.slice(0, MAX_TRACED).flatMap((tid) => readStatus(kernel, tid) ?? []);
    const [first] = traced;
    const found = new Set(traced.map(({ pid }) => pid)).size;
    const processes = Math.max(1, Math.round((found * busy.length) / Math.max(1, traced.length)));
    const read =
      first && slowReads.isFree(first.uid) ? slowReads.variables(first.uid, first.pid) : undefined;
    const variables = read && (await within(kernel.clock, PATIENCE_MS, read));
    const threads = /^\d{1,5}/.exec(variables?.OMP_NUM_THREADS ?? '')?.[0];
    return { processes, ompThreads: threads === undefined ? undefined : Number(threads) };
  }
}
