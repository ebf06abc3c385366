import { hasPassedBeat, within } from '../../base/clock.ts';
import { SLOW_BEAT_SECONDS } from '../../base/scheduler.ts';
import type { GpuUse } from '../../jobs/model/gpu-use.ts';
import { allocatedCpus, type ObservedJob } from '../../jobs/model/observed.ts';
import type { Counters } from '../../jobs/model/usage.ts';
import type { LiveRun } from '../../jobs/runs/runs.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import type { SlowReads } from '../../node/linux/slow-reads.ts';
import type { NodeView } from '../../node/live/live-node.ts';
import type { JobRequest } from '../../node/slurm/job-request.ts';
import type { Config } from '../../settings/config.ts';
import { book, othersTime, type Booking, type Waiting } from '../account/account.ts';
import { holdingOf, isInteractive, withGpusInUse, type Holding } from '../account/holding.ts';
import { MemoryMaps } from './memory-maps.ts';
import { Meter } from './meter.ts';
import { ThreadSampler, type BusyProcess, type ThreadSample } from './threads.ts';
import { sum } from '../../base/collections.ts';
import type { Intrusion } from './evidence.ts';
import type { Outsider } from './outsiders.ts';
import { Programs } from './programs.ts';

/** For how many audits a job's threads are sampled. The first is also the longest pause. */
const AFTER_START = 15;
const AFTER_CHANGE = 3;
/** A job's use of CPUs has changed if it differs by both of these from what it was. */
const CHANGE_IN_CPUS = 0.5;
const CHANGE_IN_SHARE = 0.2;
/** A job does not settle while one of its threads waits for this share of the time. */
const RESTLESS_WAITING = 0.2;
/** So many of the busiest processes are read, and an audit waits this long for them. */
const PROGRAMS = { count: 8, patienceMs: 50 };
/** Where others use less of the job's CPUs than this, nobody looks for them. */
const NOTABLE_CPUS = 0.05;
const NO_WAITING: Waiting = { seconds: 0, longestSeconds: 0, workers: 0 };

/** What else an audit has found when it books. */
export interface Occasion {
  readonly threads?: ThreadSample;
  /** Those on the job's CPUs. Undefined where they are not known. */
  readonly outsiders?: readonly Outsider[] | undefined;
  readonly isPiled?: boolean;
  readonly isFinal?: boolean;
}

/**
 * Gathers the evidence about one run. Its counters are read in every audit. So are its threads until
 * it has settled, and from then on only on the slow beat.
 */
export class Sampler {
  readonly meter: Meter;
  readonly memory: MemoryMaps;
  processes: readonly BusyProcess[] = [];
  intrusions: readonly Intrusion[] = [];
  holding: Holding | undefined;
  /** It outlives the task that told of it. */
  request: JobRequest | undefined;
  /** Undefined before the first. */
  threads: ThreadSample | undefined;
  readonly #threads: ThreadSampler;
  readonly #programs: Programs;
  /** What the samples since the last booking have found. */
  #waiting = NO_WAITING;
  /** For each second that it ran, where the last booking was of a pile-up. */
  #pileWaited = 0;
  #isInteractive = false;
  #sampledAt = -Infinity;
  #settlesAt: number;
  #usualBusyCpus: number | undefined;

  /** `startedAt` is in seconds since the boot. */
  constructor(
    private readonly kernel: Kernel,
    slowReads: SlowReads,
    private readonly settings: () => Config['audit'],
    { counters }: LiveRun,
    readonly startedAt: number,
  ) {
    this.meter = new Meter(counters?.usedCpuSeconds);
    this.memory = new MemoryMaps(kernel, slowReads);
    this.#programs = new Programs(kernel, slowReads);
    this.#threads = new ThreadSampler(kernel, startedAt, counters?.waitedSeconds, counters?.at);
    this.#settlesAt = this.#after(AFTER_START);
  }

  /** Whether this audit may leave the job's threads unread. */
  get isSettled(): boolean {
    const { clock } = this.kernel;
    const pause = Math.min(SLOW_BEAT_SECONDS, AFTER_START * this.settings().interval);
    return clock.now() >= this.#settlesAt && !hasPassedBeat(clock, 1000 * pause, this.#sampledAt);
  }

  unsettle(): void {
    this.#settlesAt = Math.max(this.#settlesAt, this.#after(AFTER_CHANGE));
  }

  async sampleThreads(node: NodeView, job: ObservedJob, at: number): Promise<ThreadSample> {
    const cpus = job.base === undefined ? undefined : allocatedCpus(job);
    this.holding = cpus && !cpus.isEmpty ? holdingOf(node, job, cpus) : undefined;
    this.#isInteractive = isInteractive(job);
    this.request = requestOf(job) ?? this.request;
    this.#sampledAt = this.kernel.clock.now();
    // Over a shorter time, the kernel's counts are too coarse.
    if (this.threads && at - this.#threads.at < Math.min(0.5, this.settings().interval / 4)) {
      return { ...this.threads, seconds: 0, waiting: this.threads.waiting && NO_WAITING };
    }
    const threads = (this.threads = await this.#threads.sample(job, at));
    const { seconds = 0, longestSeconds = 0, workers = 0 } = threads.waiting ?? {};
    this.#waiting = {
      seconds: this.#waiting.seconds + seconds,
      longestSeconds: this.#waiting.longestSeconds + longestSeconds,
      workers: Math.max(this.#waiting.workers, workers),
    };
    this.processes = await this.#withPrograms(await this.#threads.processesIn(threads));
    if (longestSeconds >= RESTLESS_WAITING * threads.seconds) {
      this.unsettle();
    }
    return threads;
  }

  /** Whether its CPUs have done enough work that was not its own to be worth a search for outsiders. */
  isIntruded(from: Counters): boolean {
    const [{ latest }, cpus] = [this.meter, this.holding?.cpus ?? 0];
    if (!latest || latest.isSuspended) return false;
    return (othersTime(from, latest, cpus) ?? 0) > NOTABLE_CPUS * (latest.at - from.at);
  }

  /**
   * What the meter has read since `from`. A settled job whose use has changed is booked only by the
   * next audit, whose sample tells why.
   */
  book(
    from: Counters,
    { threads, outsiders, isPiled, isFinal }: Occasion,
    gpuUse: GpuUse | undefined,
  ): Booking | undefined {
    const [{ latest }, { holding }] = [this.meter, this];
    if (!latest || !holding || latest.at <= from.at || threads?.seconds === 0) return undefined;
    const used = (latest.usedCpuSeconds ?? 0) - (from.usedCpuSeconds ?? 0);
    const busyCpus = used / (latest.at - from.at);
    const usual = (this.#usualBusyCpus ??= busyCpus);
    if (Math.abs(busyCpus - usual) >= Math.max(CHANGE_IN_CPUS, CHANGE_IN_SHARE * usual)) {
      this.#usualBusyCpus = busyCpus;
      this.unsettle();
      if (!threads && !isFinal) return undefined;
    }
    const seen = outsiders && sum(outsiders.map(({ ownCpus }) => ownCpus)) * (latest.at - from.at);
    const outsidersSeconds = this.meter.mayHaveMissed ? (seen ?? 'unknown') : undefined;
    this.meter.mayHaveMissed = false;
    // Threads that end take their counts with them. Those of a pile went on waiting as they had.
    const unseen = isPiled ? 0 : Math.max(0, used - (threads?.ranSeconds ?? 0));
    const waited = this.#waiting.seconds + this.#pileWaited * unseen;
    this.#pileWaited = isPiled && used > 0 ? waited / used : 0;
    const booking = book({
      from,
      to: { ...latest, waitedSeconds: this.#threads.counted },
      holding: withGpusInUse(holding, busyCpus, gpuUse),
      waiting: this.threads?.waiting && { ...this.#waiting, seconds: waited },
      outsidersSeconds,
      isPiled,
      isInteractive: this.#isInteractive,
      idleShare: this.settings().idle_share,
    });
    this.#waiting = NO_WAITING;
    const { takenCpuSeconds = 0, suspendedSeconds = 0 } = booking.usage;
    let age = 0;
    this.intrusions = [
      { seconds: booking.seconds + suspendedSeconds, takenCpuSeconds, outsiders },
      ...this.intrusions,
    ].filter(({ seconds }) => (age += seconds) - seconds < this.settings().interference_after);
    return booking;
  }

  async #withPrograms(processes: readonly BusyProcess[]): Promise<BusyProcess[]> {
    const [busiest, earlier] = [processes.slice(0, PROGRAMS.count), this.#programs.known];
    this.#programs.keepOnly(new Set(processes.slice(0, 2 * PROGRAMS.count).map(({ pid }) => pid)));
    // Workers such as compilers may all be new in each audit. The last audit's then stand in.
    const read = async (process: BusyProcess) =>
      (await within(this.kernel.clock, PROGRAMS.patienceMs, this.#programs.read(process))) ??
      earlier.find(({ name }) => name === process.name);
    const programs = await Promise.all(busiest.map(read));
    return processes.map((process, index) => ({ ...process, program: programs[index] }));
  }

  /** A little more than so many audits from now, as they come early or late. */
  #after(audits: number): number {
    return this.kernel.clock.now() + 1000 * (audits + 0.5) * this.settings().interval;
  }
}

/** Only the batch script has the job's own variables. Those of srun's tasks tell of their step. */
function requestOf({ steps }: ObservedJob): JobRequest | undefined {
  return steps.find(({ name }) => name === 'batch')?.tasks.find((task) => task.request)?.request;
}
