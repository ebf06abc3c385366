import type { Finding } from '../base/finding.ts';
import { logFindings } from '../base/log-findings.ts';
import type { Log } from '../base/log.ts';
import { messageOf } from '../base/problem.ts';
import type { ThrottledLog } from '../base/throttled-log.ts';
import { allocatedCpus, type ObservedJob, type Repairs } from '../jobs/model/observed.ts';
import type { Pile } from '../jobs/model/pile.ts';
import { addUsage, NO_USAGE } from '../jobs/model/usage.ts';
import type { LiveRun, Runs } from '../jobs/runs/runs.ts';
import type { Observer, Snapshot } from '../jobs/snapshot/observer.ts';
import type { GpuWatch } from '../jobs/state/gpu-watch.ts';
import { readCpuTimes, readUptime } from '../node/linux/cpu-time.ts';
import type { Kernel } from '../node/linux/kernel.ts';
import type { SlowReads } from '../node/linux/slow-reads.ts';
import type { NodeView } from '../node/live/live-node.ts';
import type { JobRequest } from '../node/slurm/job-request.ts';
import type { Terms } from './advice/request.ts';
import type { Config } from '../settings/config.ts';
import { bookGpus } from './account/gpus.ts';
import { examine, pendingIn, talliesFrom, type Tallies } from './findings/examine.ts';
import type { AccountEvidence, Evidence } from './sample/evidence.ts';
import { startOf, type NodeTimes } from './sample/meter.ts';
import { overlapsOf } from './sample/overlaps.ts';
import { followPile, type SeenPile } from './sample/piles.ts';
import { Sampler, type Occasion } from './sample/sampler.ts';
import { addPhase } from '../jobs/model/timeline.ts';
import { phaseOf } from './account/phase.ts';
import { Outsiders, type Outsider } from './sample/outsiders.ts';

/** A job that ends takes its counters with it, so a young one's are read this often. */
export const YOUNG = { seconds: 20, everySeconds: 0.25 };

interface Parts {
  readonly kernel: Kernel;
  readonly slowReads: SlowReads;
  readonly observer: Observer;
  readonly runs: Runs;
  readonly gpuWatch: Pick<GpuWatch, 'of'>;
  readonly settings: () => Config['audit'];
  readonly userName: (uid: number) => string | undefined;
  readonly termsOf: (node: NodeView, request: JobRequest, partition: string | undefined) => Terms;
  /** Lets the binder put a job's strays back. */
  readonly hold: (node: NodeView, job: ObservedJob) => Promise<Repairs>;
  readonly log: Log;
  readonly throttled: ThrottledLog;
}

/** What the audit remembers of a run, and a restart may forget. */
interface Watch {
  readonly sampler: Sampler;
  tallies: Tallies;
  pile?: SeenPile | undefined;
}

/** One audit: a snapshot, and then for each run its evidence, its account and its findings. */
export class Auditor {
  /** The ids of the jobs for which the next audit may be the last. */
  readonly ending = new Set<string>();
  readonly #watches = new WeakMap<LiveRun, Watch>();
  readonly #outsiders: Outsiders;
  #lastTimes: NodeTimes | undefined;
  /** The kernel's uptime is too coarse to be read each time. */
  readonly #bootedAt: number;

  constructor(private readonly parts: Parts) {
    this.#outsiders = new Outsiders(parts.slowReads);
    this.#bootedAt = parts.kernel.clock.now() / 1000 - readUptime(parts.kernel);
  }

  get problem(): string | undefined {
    const samples = this.parts.runs.live.map((live) => this.#watches.get(live)?.sampler.threads);
    return samples.some((threads) => threads && !threads.waiting)
      ? 'this kernel has no /proc/PID/schedstat, so pile-ups and oversubscription cannot be seen'
      : undefined;
  }

  get young(): LiveRun[] {
    const startOfRun = (live: LiveRun) => this.#watches.get(live)?.sampler.startedAt ?? -Infinity;
    return this.parts.runs.live.filter((live) => this.#uptime() - startOfRun(live) < YOUNG.seconds);
  }

  /** Gives the snapshot, and what went wrong. One job's error costs only that job. */
  async audit(): Promise<{ snapshot: Snapshot; failures: string[] }> {
    const { kernel, observer, runs, throttled } = this.parts;
    const [changedAt, ending] = [observer.takeChanges(), new Set(this.ending)];
    this.ending.clear();
    const settledJobs = runs.live.flatMap((live) => {
      const sampler = this.#watches.get(live)?.sampler;
      if (changedAt(live.job) !== undefined || ending.has(live.job.id)) sampler?.unsettle();
      return sampler?.isSettled && live.job.base !== undefined ? live.job : [];
    });
    const snapshot = await observer.snapshot(settledJobs);
    const { node } = snapshot;
    for (const live of runs.follow(snapshot)) this.#finish(node, live, changedAt(live.job));

    const [settled, failures] = [new Set(settledJobs), new Map(snapshot.failures)];
    const times = await this.#readTimes();
    const folders = new Map(observer.cgroups.jobs.map((folder) => [folder.path, folder]));
    const attempt = async (work: (live: LiveRun, watch: Watch) => Promise<void>) => {
      for (const live of runs.live.filter(({ job }) => !failures.has(job.key))) {
        if (kernel.clock.sliceIsOver()) await kernel.clock.giveWay();
        try {
          await work(live, this.#watchOf(node, live));
        } catch (error) {
          failures.set(live.job.key, messageOf(error));
          observer.markChanged(live.job.key);
        }
      }
    };
    // All counters first, so that each is read close to the CPUs' own.
    await attempt(async (live, { sampler: { meter } }) => {
      const { job } = live;
      await meter.read(node.cgroups, job, folders.get(job.key), times, ending.has(job.id));
      live.run = { ...live.run, suspended: meter.latest?.isSuspended === true ? true : undefined };
    });
    const before = this.#lastTimes;
    this.#lastTimes = times;
    let search: Promise<Outsider[] | undefined> | undefined;
    await attempt(async (live, watch) => {
      const isIntruded = live.counters && watch.sampler.isIntruded(live.counters);
      const all = isIntruded
        ? await (search ??= this.#outsiders.between(node.cgroups, before, times))
        : [];
      const cpus = allocatedCpus(live.job);
      const outsiders = all?.filter(
        ({ job, where }) => job !== live.job.key && cpus?.overlaps(where),
      );
      // Their users' names are wanted by the time that a finding is raised.
      for (const { process } of outsiders ?? []) if (process) this.parts.userName(process.uid);
      if (settled.has(live.job)) {
        this.#conclude(live, watch, this.#book(node, live, watch, { outsiders }));
      } else await this.#auditThreads(node, live, watch, times.at, outsiders);
    });
    return {
      snapshot,
      failures: [...failures].map(([cgroup, cause]) => {
        throttled.write('error', { cgroup }, { cause }, 'cannot audit a job');
        return `cannot audit ${cgroup}: ${cause}`;
      }),
    };
  }

  /** Between two audits. Only the end of a run books what it reads. */
  async meterYoungRuns({ cgroups }: NodeView): Promise<undefined> {
    const { young } = this;
    if (young.length === 0) return;
    const times = await this.#readTimes();
    for (const live of young) {
      const folder = this.parts.observer.cgroups.jobs.find(({ path }) => path === live.job.key);
      const meter = this.#watches.get(live)?.sampler.meter;
      // The audit meets the same error, and reports it.
      await meter?.read(cgroups, live.job, folder, times).catch(() => undefined);
    }
  }

  /** The run's threads that are piled up, for however short a time. */
  pileOf(live: LiveRun): Pile | undefined {
    return this.#watches.get(live)?.pile;
  }

  /** For a pile that has just been spread. */
  forgetPile(live: LiveRun): void {
    const watch = this.#watches.get(live);
    const isOther = ({ code }: Finding) => code !== 'pile-up';
    live.holding = live.holding.filter(isOther);
    if (!watch) return;
    watch.pile = undefined;
    watch.tallies = new Map([...watch.tallies].filter(([code]) => code !== 'pile-up'));
    watch.sampler.unsettle();
  }

  async #auditThreads(
    node: NodeView,
    live: LiveRun,
    watch: Watch,
    at: number,
    outsiders: Occasion['outsiders'],
  ) {
    const [{ job }, { sampler }, all] = [live, watch, this.parts.runs.live];
    const { count, obstacles, isSettled } = await this.parts.hold(node, job);
    live.run = { ...live.run, repairs: (live.run.repairs ?? 0) + count };
    const threads = await sampler.sampleThreads(node, job, at);
    watch.pile = followPile(watch.pile, node.topology, job, threads);
    const isPiled = watch.pile?.hiddenFor === 0;
    const evidence = {
      ...this.#book(node, live, watch, { threads, outsiders, isPiled }),
      threads,
      // A hidden pile keeps its finding, but never raises one.
      pile: isPiled || live.holding.some(({ code }) => code === 'pile-up') ? watch.pile : undefined,
      obstacles,
      memory: sampler.memory.sample(node.topology, job, threads.seconds, all.length),
      overlaps: overlapsOf(live, all),
    };
    this.#conclude(live, watch, evidence);
    const isUndecided = [...watch.tallies.values()].some(
      (one) => one.seen.length > one.raised.length,
    );
    if (isUndecided || !isSettled) sampler.unsettle();
  }

  /** Adds to the run's account what has been read since it was last kept. */
  #book(node: NodeView, live: LiveRun, { sampler }: Watch, occasion: Occasion) {
    const { kernel, settings, userName, termsOf } = this.parts;
    const { holding, processes, request } = sampler;
    const from = live.counters ?? { at: sampler.startedAt, usedCpuSeconds: 0 };
    const gpuUse = this.parts.gpuWatch.of(live.job);
    const booking = sampler.book(from, occasion, gpuUse);
    live.measuredAt = kernel.clock.wallTime();
    // A job that had no task yet starts with this reading. What it has used so far was Slurm's work.
    if (!booking) live.counters ??= sampler.meter.latest;
    if (booking && holding) {
      const { usage = NO_USAGE, timeline = [] } = live.run;
      const phase = phaseOf(booking, holding, processes[0]?.name);
      live.counters = booking.counters;
      live.run = {
        ...live.run,
        usage: addUsage(usage, booking.usage),
        timeline: addPhase(timeline, phase),
      };
      live.run = bookGpus(live.run, booking, holding, live.job, gpuUse);
    }
    const [{ job, run }, { intrusions }] = [live, sampler];
    return {
      node,
      settings: settings(),
      job,
      run,
      holding,
      terms: request && termsOf(node, request, run.partition),
      booking,
      processes,
      intrusions,
      userName,
    };
  }

  #conclude(live: LiveRun, watch: Watch, evidence: AccountEvidence | Evidence): void {
    const { run, tallies, holding, news } = examine(evidence, watch.tallies);
    [live.run, live.holding, watch.tallies] = [run, holding, tallies];
    live.pending = pendingIn(tallies);
    logFindings(this.parts.log, { uid: run.uid }, news, 'finding');
    this.parts.runs.save(live, { isNews: news.length > 0 });
  }

  /** The last word on a run. What it did after its last reading is unknown. */
  #finish(node: NodeView, live: LiveRun, endedAt: number | undefined): void {
    const watch = this.#watches.get(live);
    if (watch) {
      this.#conclude(live, watch, this.#book(node, live, watch, { isFinal: true }));
      const { isSuspended } = live.counters ?? {};
      watch.sampler.meter.latest = { at: this.#uptime(endedAt), isSuspended };
      this.#book(node, live, watch, { isFinal: true });
    }
    this.parts.runs.retire(live);
  }

  #watchOf({ cgroups }: NodeView, live: LiveRun): Watch {
    const { kernel, slowReads, settings } = this.parts;
    const known = this.#watches.get(live);
    if (known) return known;
    const now = this.#uptime();
    const start = Math.min(now, startOf(cgroups, live.job) ?? now);
    const secondsAgo = (wallTime: number) => (kernel.clock.wallTime() - wallTime) / 1000;
    // To the second, so that a daemon which has lost its state finds the same.
    const startedAt = new Date(1000 * Math.round(kernel.clock.wallTime() / 1000 - (now - start)));
    const { usage } = (live.run = {
      ...live.run,
      startedAt: live.run.startedAt ?? startedAt.toISOString(),
    });
    // The checkpoints of 0.2.0 have no counters.
    live.counters ??= usage && {
      at: now - secondsAgo(live.measuredAt),
      usedCpuSeconds: usage.usedCpuSeconds,
    };
    const watch = {
      sampler: new Sampler(kernel, slowReads, settings, live, start),
      tallies: talliesFrom(live.pending),
    };
    this.#watches.set(live, watch);
    return watch;
  }

  async #readTimes(): Promise<NodeTimes> {
    return { cpus: await readCpuTimes(this.parts.kernel), at: this.#uptime() };
  }

  /** Seconds since the boot. */
  #uptime(at = this.parts.kernel.clock.now()): number {
    return at / 1000 - this.#bootedAt;
  }
}
