import type { Allocations } from '../jobs/state/allocations.ts';
import type { Config } from '../settings/config.ts';
import type { Intents } from '../bind/hold/intents.ts';
import { Repairer, type Repairs } from '../bind/hold/repair.ts';
import { respread, type Move } from '../bind/hold/respread.ts';
import type { Suspicion } from './findings/finding-ledger.ts';
import { keyOf } from '../jobs/model/kept-findings.ts';
import { tasksOf, type ObservedJob } from '../jobs/model/observed.ts';
import type { Notes } from '../jobs/state/notes.ts';
import type { Kernel } from '../node/linux/kernel.ts';
import type { SlowReads } from '../node/linux/slow-reads.ts';
import type { Log } from '../base/log.ts';
import type { NodeView } from '../node/live/live-node.ts';
import type { Observer, Snapshot } from '../jobs/snapshot/observer.ts';
import { messageOf, Problem } from '../base/problem.ts';
import type { ThrottledLog } from '../base/throttled-log.ts';
import { PerSnapshot, type Detector, type Round } from './detector.ts';
import { IdleDetector } from './idle-detector.ts';
import type { JobRecords } from '../jobs/runs/runs.ts';
import { layoutDetectors } from './layout-detectors.ts';
import { LoadProbe } from './load-probe.ts';
import { MemoryDetector } from './memory-detector.ts';
import { OversubscriptionDetector } from './oversubscription-detector.ts';
import type { Pace } from './pace.ts';
import { PileUpDetector } from './pile-up-detector.ts';
import { ageOfJob, UsageMeter } from './usage-meter.ts';

const NO_REPAIRS: Repairs = { count: 0, obstacles: new Map(), isSettled: true };

export interface AuditorParts {
  readonly kernel: Kernel;
  readonly slowReads: SlowReads;
  readonly observer: Observer;
  readonly intents: Intents;
  readonly notes: Notes;
  readonly allocations: Allocations;
  readonly records: JobRecords;
  readonly pace: Pace;
  readonly config: () => Config;
  readonly log: Log;
  readonly throttled: ThrottledLog;
}

/** One audit: a snapshot, then for each job its repairs, its detectors and its conclusions. */
export class Auditor {
  repairs = 0;
  /** The ids of the jobs for which the next audit may be the last. */
  readonly ending = new Set<string>();
  readonly #meter = new UsageMeter();
  readonly #load: LoadProbe;
  readonly #repairer: Repairer;
  readonly #pileUps: PileUpDetector;
  readonly #detectors: readonly Detector[];
  readonly #settled = new PerSnapshot<Repairs>();
  readonly #layouts = new PerSnapshot<ReturnType<typeof layoutOf>>();
  #last: Snapshot | undefined;

  constructor(private readonly parts: AuditorParts) {
    const { kernel, slowReads, intents, throttled } = parts;
    this.#repairer = new Repairer(intents, throttled);
    this.#load = new LoadProbe(kernel);
    this.#pileUps = new PileUpDetector(kernel.clock, this.#load);
    this.#detectors = [
      this.#pileUps,
      new OversubscriptionDetector(kernel, this.#load, slowReads),
      new IdleDetector(this.#pileUps),
      ...layoutDetectors(),
      new MemoryDetector(kernel, slowReads),
    ];
  }

  /** Gives what went wrong. One job's error costs only that job. */
  async audit(): Promise<string[]> {
    const { kernel, observer, allocations, records, intents, notes, pace, throttled } = this.parts;
    const resting = await this.#glance();
    const snapshot = await observer.snapshot(resting);
    allocations.reconcile(snapshot.allocationsRevision, snapshot.cgroups);
    this.#repairer.startRound();
    const isAtRest =
      snapshot.revision === this.#last?.revision && resting.size === snapshot.jobs.length;
    if (isAtRest && this.ending.size === 0) return [];

    const round = { ...snapshot, settings: this.parts.config().audit };
    records.follow(snapshot);
    await intents.dropEnded(round.node.cgroups, snapshot.missing);
    await notes.dropEnded(round.node.cgroups, snapshot.missing);

    const failures = new Map(snapshot.failures);
    pace.keepOnly(snapshot.jobs);
    this.#meter.keepOnly(snapshot);
    this.#load.begin(round.settings.interval * 1000);
    const ending = new Set(this.ending);
    this.ending.clear();
    for (const detector of this.#detectors) detector.begin?.(round);
    for (const job of snapshot.jobs.filter(({ present }) => present)) {
      if (kernel.clock.sliceIsOver()) await kernel.clock.giveWay();
      if (!resting.has(job.key)) pace.noteLook(job);
      const fail = (error: unknown) => {
        failures.set(job.key, messageOf(error));
        pace.wake(job.key);
      };
      await this.#auditJob(round, job, ending.has(job.id), fail).catch(fail);
    }
    this.#last = snapshot;
    return [...failures].map(([cgroup, cause]) => {
      throttled.write('error', { cgroup }, { cause }, 'cannot audit a job');
      return `cannot audit ${cgroup}: ${cause}`;
    });
  }

  async respread(node: NodeView, job: ObservedJob): Promise<Move[]> {
    const { intents, records, config, log } = this.parts;
    const pile = this.#pileUps.latest(job);
    if (!pile) throw new Problem('not-found', `job ${job.id} has no pile-up to spread`);
    if (config().binding.dry_run) {
      throw new Problem('cannot-hold', 'this node is in a dry run, in which nothing is moved');
    }
    const moves = await respread(node, intents, job, pile);
    this.#pileUps.forget(job);
    records.withdraw(job.key, 'pile-up');
    log.info({ job: job.id, moves }, 'pile-up spread out');
    return moves;
  }

  /** Reads the CPU time of each resting job, and gives the keys of those that may rest on. */
  async #glance(): Promise<Set<string>> {
    const { pace } = this.parts;
    const [last, resting] = [this.#last, new Set<string>()];
    if (!last) return resting;
    for (const job of last.jobs) {
      if (!pace.isResting(job.key) || this.ending.has(job.id)) continue;
      // The close look meets the same error, and reports it.
      const reading = await this.#measure(last, job, false).catch(() => undefined);
      if (reading && pace.isResting(job.key)) resting.add(job.key);
    }
    return resting;
  }

  async #measure(snapshot: Snapshot, job: ObservedJob, isEnding: boolean) {
    const { records, pace } = this.parts;
    const reading = await this.#meter.read(snapshot, job, isEnding);
    records.measure(job.key, () => ageOfJob(snapshot.node.cgroups, job), reading?.usedCpuSeconds);
    pace.noteUse(job.key, reading);
    return reading;
  }

  async #auditJob(
    round: Round,
    job: ObservedJob,
    isEnding: boolean,
    fail: (error: unknown) => void,
  ): Promise<void> {
    const { records, pace, config, throttled } = this.parts;
    const isDryRun = config().binding.dry_run;
    const repairs = isDryRun ? NO_REPAIRS : await this.#hold(round, job);
    this.repairs += repairs.count;
    const reading = await this.#measure(round, job, isEnding);

    const suspicions: Suspicion[][] = [];
    for (const detector of this.#detectors) {
      try {
        suspicions.push(await detector.detect(round, job, { repairs, reading }));
      } catch (error) {
        fail(error);
      }
    }
    const found = suspicions
      .flat()
      .filter(({ code }) => !(round.settings.ignore as string[]).includes(code));
    records.conclude(round.node, job.key, found, repairs.count, round.settings.interval * 500);

    const { masks, isRepaired } = this.#layouts.derive(round, job.key, () => layoutOf(job));
    pace.noteOutline(job.key, masks + found.map(keyOf).join());
    const isTimed = this.#detectors.some((detector) => detector.isTiming?.(job));
    if (isTimed || !repairs.isSettled || (isRepaired && !isDryRun)) pace.wake(job.key);

    if (isDryRun || !round.settings.respread || !found.some((one) => one.details?.mendable)) return;
    await this.respread(round.node, job).catch((error: unknown) => {
      const cause = messageOf(error);
      throttled.write('warn', { job: job.id }, { cause }, 'cannot spread the pile-up');
    });
  }

  async #hold(round: Round, job: ObservedJob): Promise<Repairs> {
    const repairs =
      this.#settled.get(round, job.key) ?? (await this.#repairer.hold(round.node.cgroups, job));
    return repairs.isSettled ? this.#settled.set(job.key, repairs) : repairs;
  }
}

/** Nothing but its mask tells that a thread has left, so a job that is held by `repair` never rests. */
function layoutOf(job: ObservedJob) {
  const tasks = tasksOf(job);
  return {
    masks: tasks.flatMap(({ groups }) => groups.map((g) => `${g.tids.length}@${g.cpus}`)).join(),
    isRepaired: tasks.some(({ intent }) => intent?.hold === 'repair'),
  };
}
