import type { Allocations } from '../state/allocations.ts';
import { groupBy } from '../../base/collections.ts';
import type { Intents } from '../../bind/hold/intents.ts';
import { isRunning, rowsOf, type ObservedJob } from '../model/observed.ts';
import type { Notes } from '../state/notes.ts';
import { within } from '../../base/clock.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import type { ProcessId } from '../../node/linux/procfs.ts';
import type { SlowReads } from '../../node/linux/slow-reads.ts';
import type { LiveNode, NodeView } from '../../node/live/live-node.ts';
import { messageOf, unlessProblem } from '../../base/problem.ts';
import { Serial } from '../../base/serial.ts';
import { JobCgroups, type NamedJob } from './job-cgroups.ts';
import { LeafSampler } from './leaf-sampler.ts';
import { ObservedJobs } from './observed-jobs.ts';
import type { RankWatch } from '../../bind/workers/rank-watch.ts';
import { TaskDetails } from './task-details.ts';
import { UnboundRanks } from './unbound-ranks.ts';

/** How long a question waits for tasks' variables to be read. */
const PATIENCE_MS = 300;
/** Questions that come faster than this share one look at the kernel. */
const LOOK_EVERY_MS = 100;
const NO_JOBS = new Set<string>();

/** The node's jobs, tasks and threads at one moment. */
export interface Snapshot {
  /** Equal revisions mean equal snapshots, so what is derived from one is cached under it. */
  readonly revision: number;
  readonly node: NodeView;
  readonly jobs: readonly ObservedJob[];
  /** Why a job could not be observed, by its key. Such a job has not ended. */
  readonly failures: ReadonlyMap<string, string>;
  readonly cgroups: readonly NamedJob[];
  /** That of the allocations, before the cgroups were read. */
  readonly allocationsRevision: number;
  /** Tasks that called the daemon, and of which no thread was found. */
  readonly missing: readonly ProcessId[];
}

export interface ObserverParts {
  readonly kernel: Kernel;
  readonly slowReads: SlowReads;
  readonly node: LiveNode;
  readonly intents: Pick<Intents, 'all' | 'revision'>;
  readonly notes: Pick<Notes, 'all' | 'revision'>;
  readonly ranks: Pick<RankWatch, 'all' | 'revision' | 'forgetEnded'>;
  readonly allocations: Pick<Allocations, 'of' | 'revision'>;
}

/** Takes snapshots. It owns nothing but caches of the kernel's answers, and changes nothing. */
export class Observer {
  readonly cgroups: JobCgroups;
  readonly #sampler: LeafSampler;
  readonly #details: TaskDetails;
  readonly #unboundRanks = new UnboundRanks();
  readonly #serial = new Serial();
  #last: { readonly inputs: string | undefined; readonly snapshot: Snapshot } | undefined;
  #look:
    { readonly news: string; readonly at: number; readonly seen: Promise<Snapshot> } | undefined;
  #cgroupEvents = 0;
  #storedWhenSampled: string | undefined;

  constructor(
    private readonly parts: ObserverParts,
    onChange: () => void,
  ) {
    this.cgroups = new JobCgroups(() => {
      this.#cgroupEvents++;
      onChange();
    });
    this.#sampler = new LeafSampler(parts.kernel);
    this.#details = new TaskDetails(parts.kernel, parts.slowReads);
  }

  /**
   * For the audit. The threads of the jobs in `resting` are taken to be as they last were, unless a
   * store or a cgroup has changed. Tasks' variables are read afterwards, for the next audit.
   */
  async snapshot(resting: ReadonlySet<string>): Promise<Snapshot> {
    const snapshot = await this.#serial.run(() => this.#take(resting));
    void this.#details.update();
    return snapshot;
  }

  /** For someone who asks, and who can wait a moment for the tasks' variables. */
  look(): Promise<Snapshot> {
    const { clock } = this.parts.kernel;
    const news = `${this.#storedRevisions()} ${this.#cgroupEvents}`;
    if (this.#look?.news !== news || clock.now() - this.#look.at > LOOK_EVERY_MS) {
      const take = () => this.#serial.run(() => this.#take());
      const seen = take().then(async (first) =>
        (await within(clock, PATIENCE_MS, this.#details.update())) === false ? first : take(),
      );
      this.#look = { news, at: clock.now(), seen };
    }
    return this.#look.seen;
  }

  async close(): Promise<void> {
    await this.#serial.idle();
    this.cgroups.close();
  }

  #storedRevisions(): string {
    const { node, intents, notes, allocations, ranks } = this.parts;
    return [node.view, intents, notes, allocations, ranks].map(({ revision }) => revision).join();
  }

  async #take(resting: ReadonlySet<string> = NO_JOBS): Promise<Snapshot> {
    const { node: liveNode, allocations } = this.parts;
    const [node, allocationsRevision] = [liveNode.view, allocations.revision];
    // Taken before the scan, so that the kernel is never judged by news that came after it.
    const stored = this.#storedRevisions();
    const [intents, notes] = [this.parts.intents.all(), this.parts.notes.all()];

    const online = unlessProblem(() => liveNode.onlineNow()) ?? node.topology.online;
    await this.cgroups.refresh(node, online);
    const { jobs: folders, failures } = this.cgroups;
    const isStoreAsSampled = stored === this.#storedWhenSampled;
    await this.#sampler.sample(node.cgroups, this.cgroups, isStoreAsSampled ? resting : NO_JOBS);
    this.#storedWhenSampled = stored;
    const inputs = [
      stored,
      this.cgroups.revision,
      this.#sampler.revision,
      this.#details.revision,
    ].join();
    if (this.#last?.inputs === inputs) return this.#last.snapshot;

    const sources = {
      node,
      allocations,
      sampler: this.#sampler,
      details: this.#details,
      unboundRanks: this.#unboundRanks,
    };
    this.#unboundRanks.begin();
    const observed = new ObservedJobs(sources, intents, notes, this.parts.ranks.all());
    const attempt = async (key: string, observe: () => Promise<void>) => {
      await observe().catch((error: unknown) => failures.set(key, messageOf(error)));
    };
    for (const folder of folders) await attempt(folder.path, () => observed.addJob(folder));
    observed.addEndedSteps(failures);
    const outside = intents.filter((intent) => intent.step === undefined);
    for (const [key, tasks] of groupBy(outside, ({ job, uid }) => `${job}/${uid}`)) {
      await attempt(key, () => observed.addRun(key, tasks));
    }

    const jobs = observed.all;
    const running = new Set(
      jobs.flatMap((job) => job.steps.flatMap(rowsOf).filter(isRunning)).map((t) => t.pid),
    );
    this.#details.keepOnly(running);
    this.parts.ranks.forgetEnded(running);
    const missing = [...intents, ...notes].filter(({ pid }) => !running.has(pid));
    const revision = (this.#last?.snapshot.revision ?? 0) + 1;
    const snapshot = {
      revision,
      node,
      jobs,
      failures,
      cgroups: folders,
      allocationsRevision,
      missing,
    };
    // The revisions speak only for tasks that run in these cgroups.
    const isCovered = outside.length + missing.length + failures.size === 0;
    this.#last = { inputs: isCovered ? inputs : undefined, snapshot };
    return snapshot;
  }
}
