import { setTimeout as delay } from 'node:timers/promises';
import { groupBy } from '../collections.ts';
import type { Config } from '../config.ts';
import type { Obstacle } from '../findings/drift.ts';
import type { Finding } from '../findings/finding.ts';
import { JobRecord, mergeReports } from '../findings/job-record.ts';
import { isRunning, tasksOf, type ObservedJob, type ObservedTask } from '../findings/observed.ts';
import type { Pile } from '../findings/pile-up.ts';
import { isAlive } from '../linux/procfs.ts';
import { SlowReads } from '../linux/slow-reads.ts';
import type { Log } from '../log.ts';
import { messageOf, Problem } from '../problem.ts';
import type { Allocations } from '../allocations/allocations.ts';
import { Census } from '../observe/observer.ts';
import { diagnoseJob, diagnoseOverlaps } from './diagnose.ts';
import type { History } from './history.ts';
import type { Intent, Intents } from '../enforce/intents.ts';
import { Keeper, needsWork } from '../enforce/repair.ts';
import type { LiveNode, NodeView } from '../node/live-node.ts';
import { LoadProbe } from './load-probe.ts';
import { MemoryProbe } from './memory-probe.ts';
import { giveWay, sliceIsOver } from '../linux/pacer.ts';
import type { RegisteredJob, Registry } from '../observe/job-cgroups.ts';
import { respread, type Move } from '../enforce/respread.ts';
import { TaskProfiles } from '../observe/task-details.ts';

/** How long a look at the jobs waits for tasks' variables to be read. */
const PATIENCE_MS = 300;

export interface AuditorParts {
  readonly node: LiveNode;
  readonly registry: Registry;
  readonly intents: Intents;
  readonly allocations: Allocations;
  readonly history: History;
  readonly settings: Config['audit'];
  readonly log: Log;
}

/** Observes the jobs, holds their tasks in place, and draws conclusions. One call at a time. */
export class Auditor {
  /** By job key. */
  readonly records = new Map<string, JobRecord>();
  repairs = 0;
  readonly #profiles: TaskProfiles;
  readonly #census: Census;
  readonly #keeper: Keeper;
  readonly #load: LoadProbe;
  readonly #memory: MemoryProbe;
  /** The census gives the same objects while nothing changes; these three skip the work then. */
  #remembered: readonly ObservedJob[] | undefined;
  #inPlace: readonly ObservedJob[] | undefined;
  readonly #diagnoses = new WeakMap<ObservedJob, Finding[]>();

  constructor(private readonly parts: AuditorParts) {
    const slowReads = new SlowReads();
    this.#profiles = new TaskProfiles(slowReads);
    this.#census = new Census(this.#profiles, parts.allocations);
    this.#keeper = new Keeper(parts.intents, parts.log);
    this.#load = new LoadProbe(parts.settings.pile_up_after * 1000);
    this.#memory = new MemoryProbe(slowReads);
  }

  async audit(): Promise<void> {
    const node = this.parts.node.view;
    const { jobs, folders, intents } = await this.#observe(node);
    void this.#profiles.update();
    const obstacles = await this.#hold(node, jobs, folders, intents);
    const piles = await this.#load.probe(node.topology, jobs);
    this.#memory.advance(node.topology, jobs);
    await this.#conclude(node, jobs, obstacles, piles);
  }

  /** Brings the records up to date for someone who asks. Changes no task and judges none. */
  async look(): Promise<void> {
    const node = this.parts.node.view;
    await this.#observe(node);
    const patience = delay(PATIENCE_MS, false, { ref: false });
    if (await Promise.race([this.#profiles.update(), patience])) await this.#observe(node);
  }

  async respread(record: JobRecord): Promise<Move[]> {
    const { node, intents, log } = this.parts;
    const { job } = record;
    const pile = this.#load.latest(job);
    if (!pile) throw new Problem('not-found', `job ${job.id} has no pile-up to spread`);
    const moves = await respread(node.view, intents, job, pile);
    this.#load.forget(job);
    record.findings = record.findings.filter(({ code }) => code !== 'pile-up');
    log.info({ job: job.id, moves }, 'pile-up spread out');
    return moves;
  }

  async #observe(node: NodeView) {
    const { registry, allocations } = this.parts;
    // Taken before the scan, so that the kernel is never judged by news that came after it.
    const intents = [...this.parts.intents.entries.values()];
    const registrations = allocations.snapshot();
    const folders = await registry.jobs(node.cgroups);
    allocations.reconcile(registrations, folders);
    const jobs = await this.#census.take(node, folders, intents);
    if (jobs !== this.#remembered) await this.#remember(node, jobs, intents);
    this.#remembered = jobs;
    return { jobs, folders, intents };
  }

  async #remember(node: NodeView, jobs: readonly ObservedJob[], intents: readonly Intent[]) {
    const running = new Set<number>();
    const ended = new Map(this.records);
    for (const job of jobs) {
      const record = this.records.get(job.key) ?? new JobRecord(job);
      this.records.set(job.key, record);
      record.observe(job);
      for (const task of tasksOf(job)) if (isRunning(task)) running.add(task.pid);
      if (job.present) ended.delete(job.key);
      else ended.set(job.key, record);
    }
    for (const record of ended.values()) this.#retire(node, record);
    this.#profiles.keepOnly(running);
    for (const intent of intents) {
      if (running.has(intent.pid)) continue;
      if (sliceIsOver()) await giveWay();
      const key = String(intent.pid);
      const isCurrent = this.parts.intents.entries.get(key) === intent;
      if (isCurrent && !isAlive(intent)) this.parts.intents.delete(key);
    }
  }

  #retire(node: NodeView, record: JobRecord): void {
    this.records.delete(record.job.key);
    const report = record.report(node, new Date());
    const { id: job, uid, findings = [] } = report;
    if (findings.length > 0) this.parts.log.warn({ job, uid, findings }, 'job ended with findings');
    if (findings.length > 0 || record.job.base !== undefined) {
      this.parts.history.add(report, (earlier) => mergeReports(earlier, report));
    }
  }

  async #hold(
    { cgroups }: NodeView,
    jobs: readonly ObservedJob[],
    folders: readonly RegisteredJob[],
    intents: readonly Intent[],
  ): Promise<Map<ObservedTask, Obstacle>> {
    const obstacles = new Map<ObservedTask, Obstacle>();
    this.#keeper.startRound();
    if (jobs === this.#inPlace) return obstacles;
    this.#inPlace = jobs;
    const byPid = new Map(intents.map((intent) => [intent.pid, intent]));
    const allLeaves = folders.flatMap((job) => job.steps.flatMap((step) => step.leaves));
    const leaves = new Map(allLeaves.map((leaf) => [leaf.path, leaf]));
    for (const job of jobs) {
      for (const task of tasksOf(job)) {
        const intent = byPid.get(task.pid);
        if (!intent || !needsWork(intent, task, leaves.get(intent.cgroup))) continue;
        this.#inPlace = undefined;
        const { repaired, obstacle } = await this.#keeper.hold(cgroups, intent, task);
        if (obstacle) obstacles.set(task, obstacle);
        const record = this.records.get(job.key);
        if (!repaired || !record) continue;
        record.repairs++;
        this.repairs++;
      }
    }
    return obstacles;
  }

  async #conclude(
    node: NodeView,
    jobs: readonly ObservedJob[],
    obstacles: ReadonlyMap<ObservedTask, Obstacle>,
    piles: ReadonlyMap<string, Pile>,
  ): Promise<void> {
    const { settings, log } = this.parts;
    const mayShare = settings.oversubscribed || node.sharesCores;
    const shared = groupBy(mayShare ? [] : diagnoseOverlaps(jobs), ([key]) => key);
    for (const record of this.records.values()) {
      if (sliceIsOver()) await giveWay();
      const { job } = record;
      const pile = piles.get(job.key);
      const isPlain = !pile && obstacles.size === 0;
      const own =
        (isPlain ? this.#diagnoses.get(job) : undefined) ??
        diagnoseJob(node, job, { obstacles, pile });
      if (isPlain) this.#diagnoses.set(job, own);
      const suspicions = [
        ...own,
        ...this.#memory.findingsOf(job),
        ...(shared.get(job.key) ?? []).map(([, finding]) => finding),
      ];
      const news = record.conclude(suspicions, performance.now(), settings.interval * 500);
      for (const finding of news) log.warn({ uid: record.uid, ...finding }, 'finding');
      const mendable = record.findings.some(({ details }) => details?.mendable);
      if (!settings.respread || !mendable) continue;
      await this.respread(record).catch((error: unknown) => {
        log.warn({ job: job.id, cause: messageOf(error) }, 'cannot spread the pile-up');
      });
    }
  }
}
