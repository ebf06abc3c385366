import { within } from '../../base/clock.ts';
import { groupBy } from '../../base/collections.ts';
import { messageOf, unlessProblem } from '../../base/problem.ts';
import { Serial } from '../../base/serial.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import type { ProcessId } from '../../node/linux/procfs.ts';
import type { SlowReads } from '../../node/linux/slow-reads.ts';
import type { LiveNode, NodeView } from '../../node/live/live-node.ts';
import { isRunning, rowsOf, type ObservedJob } from '../model/observed.ts';
import type { Allocations } from '../state/allocations.ts';
import type { FoundRanks } from '../state/found-ranks.ts';
import type { GpuWatch } from '../state/gpu-watch.ts';
import type { Notes } from '../state/notes.ts';
import type { TaskIntent } from '../state/task-intent.ts';
import type { TaskStore } from '../state/task-store.ts';
import { JobCgroups, type NamedJob } from './job-cgroups.ts';
import { LeafSampler } from './leaf-sampler.ts';
import { ObservedJobs } from './observed-jobs.ts';
import { TaskDetails } from './task-details.ts';

/** How long a question waits for tasks' variables to be read. */
const PATIENCE_MS = 300;
/** Questions that come faster than this share one look at the kernel. */
const LOOK_EVERY_MS = 100;

/** The node's jobs, tasks and threads at one moment. */
export interface Snapshot {
  readonly node: NodeView;
  readonly jobs: readonly ObservedJob[];
  /** Why a job could not be observed, by its key. Such a job has not ended. */
  readonly failures: ReadonlyMap<string, string>;
  /** Tasks that called the daemon, and of which no thread was found. */
  readonly missing: readonly ProcessId[];
}

interface Parts {
  readonly kernel: Kernel;
  readonly slowReads: SlowReads;
  readonly node: LiveNode;
  readonly intents: Pick<TaskStore<TaskIntent>, 'all'>;
  readonly notes: Pick<Notes, 'all'>;
  readonly ranks: FoundRanks;
  readonly gpuWatch: Pick<GpuWatch, 'of'>;
  readonly allocations: Pick<Allocations, 'of'>;
}

/** Takes snapshots. It owns nothing but the kernel's last answers, and changes nothing. */
export class Observer {
  readonly cgroups: JobCgroups;
  readonly #sampler: LeafSampler;
  readonly #details: TaskDetails;
  readonly #serial = new Serial();
  /** The keys and ids of the jobs that have changed since the audit last asked, and when. */
  #changed = new Map<string, number>();
  #look: { readonly at: number; readonly seen: Promise<Snapshot> } | undefined;

  constructor(
    private readonly parts: Parts,
    /** `hurry` says that a job has come or gone. */
    private readonly onChange: (news: { hurry: boolean }) => void,
  ) {
    this.cgroups = new JobCgroups((job, hurry) => {
      this.markChanged(job, hurry);
    });
    this.#sampler = new LeafSampler(parts.kernel);
    this.#details = new TaskDetails(
      parts.kernel,
      parts.slowReads,
      () => parts.node.view.topology.online,
    );
  }

  get mayHaveJobs(): boolean {
    return this.cgroups.mayHaveJobs(this.parts.node.view);
  }

  /** Takes a job's key or its id. */
  markChanged(job: string, hurry = false): void {
    this.#changed.set(job, this.parts.kernel.clock.now());
    this.#look = undefined;
    this.onChange({ hurry });
  }

  /** Gives when a job last changed, if it has since the last call. */
  takeChanges(): (job: ObservedJob) => number | undefined {
    const changed = this.#changed;
    this.#changed = new Map();
    return ({ key, id }) => changed.get(key) ?? changed.get(id);
  }

  /**
   * For the audit. The threads of the `settled` jobs are not read: those jobs are in the snapshot as
   * they are given. Tasks' variables are read afterwards, for the next audit.
   */
  async snapshot(settled: readonly ObservedJob[]): Promise<Snapshot> {
    const snapshot = await this.#serial.run(() => this.#take(settled));
    if (snapshot.jobs.length > settled.length) void this.#details.update();
    return snapshot;
  }

  /** For someone who asks, and who can wait a moment for the tasks' variables. */
  look(): Promise<Snapshot> {
    const { clock } = this.parts.kernel;
    if (!this.#look || clock.now() - this.#look.at > LOOK_EVERY_MS) {
      const take = () => this.#serial.run(() => this.#take([]));
      const seen = take().then(async (first) =>
        (await within(clock, PATIENCE_MS, this.#details.update())) === false ? first : take(),
      );
      this.#look = { at: clock.now(), seen };
    }
    return this.#look.seen;
  }

  async close(): Promise<void> {
    await this.#serial.idle();
    this.cgroups.close();
  }

  async #take(settled: readonly ObservedJob[]): Promise<Snapshot> {
    const { node: liveNode, allocations, ranks, gpuWatch } = this.parts;
    const node = liveNode.view;
    // Taken before the scan, so that the kernel is never judged by news that came after it.
    const [intents, notes] = [this.parts.intents.all(), this.parts.notes.all()];
    await this.cgroups.refresh(
      node,
      unlessProblem(() => liveNode.onlineNow()) ?? node.topology.online,
    );
    const { jobs: folders, failures } = this.cgroups;
    const byKey = new Map(settled.map((job) => [job.key, job]));
    const isSettled = ({ path, inode }: NamedJob) => byKey.get(path)?.inode === inode;
    const kept = folders.filter(isSettled).flatMap(({ path }) => byKey.get(path) ?? []);
    const runs = new Set(kept.map(({ inode }) => inode));
    const isDue = ({ run }: { run?: number | undefined }) => run === undefined || !runs.has(run);
    const [ownIntents, ownNotes] = [intents.filter(isDue), notes.filter(isDue)];

    const due = folders.filter((folder) => !isSettled(folder));
    await this.#sampler.sample(due, folders);
    const sources = { node, allocations, gpuWatch, sampler: this.#sampler, details: this.#details };
    const observed = new ObservedJobs(sources, ownIntents, ownNotes, ranks.all());
    const attempt = (key: string, observing: Promise<void>) =>
      observing.catch((error: unknown) => failures.set(key, messageOf(error)));
    for (const folder of due) await attempt(folder.path, observed.addJob(folder));
    observed.addEndedSteps(new Set([...failures.keys(), ...kept.map(({ key }) => key)]));
    const outside = intents.filter((intent) => intent.step === undefined);
    for (const [key, tasks] of groupBy(outside, ({ job, uid }) => `${job}/${uid}`)) {
      await attempt(key, observed.addRun(key, tasks));
    }
    const jobs = [...kept, ...observed.all].sort(inOrder);
    const isAllSettled = kept.length === Math.max(1, settled.length, jobs.length);
    if (isAllSettled && ownIntents.length + ownNotes.length === 0) {
      return { node, jobs, failures, missing: [] };
    }
    const rows = jobs.flatMap((job) => job.steps.flatMap(rowsOf).filter(isRunning));
    const running = new Set(rows.map(({ pid }) => pid));
    this.#details.keepOnly(running);
    ranks.forgetEnded(running);
    const missing = [...ownIntents, ...ownNotes].filter(({ pid }) => !running.has(pid));
    return { node, jobs, failures, missing };
  }
}

/** Oldest first, as the kernel numbers cgroups in a row. */
function inOrder(a: ObservedJob, b: ObservedJob): number {
  return (a.inode ?? Number.MAX_VALUE) - (b.inode ?? Number.MAX_VALUE);
}
