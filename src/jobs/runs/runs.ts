import { hasPassedBeat, type Clock } from '../../base/clock.ts';
import { gravestFirst, type Finding } from '../../base/finding.ts';
import { LOG_LEVELS } from '../../base/log-findings.ts';
import type { Log } from '../../base/log.ts';
import { SLOW_BEAT_SECONDS } from '../../base/scheduler.ts';
import { mergeRuns } from '../model/merge-runs.ts';
import {
  asRunning,
  endRun,
  fromProlog,
  newRun,
  observeRun,
  runIdOf,
} from '../model/observe-run.ts';
import type { ObservedJob } from '../model/observed.ts';
import type { Run } from '../model/run.ts';
import { NO_USAGE, type Counters } from '../model/usage.ts';
import type { Snapshot } from '../snapshot/observer.ts';
import type { Checkpoints, Pending, Told } from './checkpoints.ts';
import type { History } from './history.ts';
import type { RecentRuns } from './recent-runs.ts';
import { hasCalled } from '../model/steps.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { StoredAllocation } from '../state/allocations.ts';

const LOGGED_FINDINGS = 8;

/** A run that has not ended. All but `job` and `holding` is in its checkpoint. */
export interface LiveRun {
  readonly id: string;
  /** With every finding that it has had. */
  run: Run;
  /** As it was last seen. */
  job: ObservedJob;
  /** The findings that hold now. */
  holding: readonly Finding[];
  told: Told;
  pending?: Pending | undefined;
  /** Up to where its account has been kept, and the wall clock's time then. */
  counters?: Counters | undefined;
  measuredAt: number;
}

interface Parts {
  readonly clock: Clock;
  readonly bootId: string;
  readonly history: History;
  readonly checkpoints: Checkpoints;
  readonly recent: RecentRuns;
  readonly userName: (uid: number) => string | undefined;
  readonly log: Log;
}

/** Every run that this node knows, from its start to the history. */
export class Runs {
  readonly #live = new Map<string, LiveRun>();
  readonly #saves = new WeakMap<LiveRun, { readonly first: number; readonly last: number }>();

  private constructor(private readonly parts: Parts) {}

  /** Takes over the runs of the last daemon. The first audit retires those that have ended since. */
  static async open(parts: Parts): Promise<Runs> {
    const runs = new Runs(parts);
    for (const {
      bootId,
      key,
      base,
      inode,
      job: run,
      told,
      pending,
      counters,
    } of await parts.checkpoints.load()) {
      const id = runIdOf(bootId, { key, inode });
      const unseen = { present: true, cpuset: undefined, registered: undefined, steps: [] };
      const job = { key, id: run.id, base, inode, uid: run.uid, ...unseen };
      const live = {
        ...runs.#start(id, job),
        pending,
        counters,
        measuredAt: Date.parse(run.endedAt ?? ''),
      };
      live.run = { ...run, run: id, running: true, endedAt: undefined };
      live.told = told ?? live.told;
      if (bootId === parts.bootId) runs.#live.set(id, live);
      else runs.retire(live);
    }
    return runs;
  }

  /** As of the last audit. */
  get live(): LiveRun[] {
    return [...this.#live.values()];
  }

  /** Those that run, and those that have just ended. */
  get recent(): Run[] {
    return [...this.live.map(({ run }) => run), ...this.parts.recent.all()].map((run) =>
      this.#named(run),
    );
  }

  of(job: ObservedJob): LiveRun | undefined {
    return this.#live.get(runIdOf(this.parts.bootId, job));
  }

  /** Starts and updates runs, and gives those that have ended, to be retired. */
  follow(snapshot: Snapshot): LiveRun[] {
    const { running, ended } = this.#match(snapshot);
    for (const { live, run, job } of [...running, ...ended]) {
      if (run.steps !== live.run.steps && run.steps?.some(({ tasks }) => tasks.some(hasCalled))) {
        live.told = { ...live.told, hasCalled: true };
      }
      this.#live.set(live.id, Object.assign(live, { run: this.#named(run), job }));
    }
    return ended.map(({ live }) => live);
  }

  /** News is saved at once. The rest waits for as long as the job has run, or for a slow beat. */
  save(live: LiveRun, { isNews = false } = {}): void {
    const { clock, checkpoints, bootId } = this.parts;
    const now = clock.now();
    const { first, last } = this.#saves.get(live) ?? { first: now, last: now };
    const isDue =
      now - last >= last - first || hasPassedBeat(clock, 1000 * SLOW_BEAT_SECONDS, last);
    if (!(isNews || isDue) || !isWorthKeeping(live)) return;
    this.#saves.set(live, { first, last: now });
    const { id, job, told, pending, counters } = live;
    const { key, base, inode } = job;
    const run = endRun(live.run, live.measuredAt);
    checkpoints.save(id, { bootId, key, base, inode, job: run, told, pending, counters });
  }

  retire(live: LiveRun): void {
    const { checkpoints, history, recent, log } = this.parts;
    this.#live.delete(live.id);
    if (!isWorthKeeping(live)) return;
    const run = endRun(live.run, live.measuredAt);
    recent.add(run);
    checkpoints.remove(live.id, history.add(run));
    const { id: job, uid, findings: all = [], droppedFindings = 0 } = run;
    const findings = gravestFirst(all).slice(0, LOGGED_FINDINGS);
    const more = all.length - findings.length + droppedFindings;
    const fields = { job, uid, findings, moreFindings: more > 0 ? more : undefined };
    if (findings[0]) log[LOG_LEVELS[findings[0].severity]](fields, 'job ended with findings');
  }

  /** For a job that its Prolog registered, and that ended before any audit saw it. */
  addUnseen({ job: id, uid, labels, cpus, registeredAt }: StoredAllocation): void {
    if (registeredAt === undefined || this.live.some(({ run }) => run.id === id)) return;
    const { clock, bootId, recent, history } = this.parts;
    const seconds = Math.max(0, clock.wallTime() - registeredAt) / 1000;
    const held = cpus === undefined ? undefined : IdSet.parse(cpus).size * seconds;
    const unseen = {
      ...newRun(id, runIdOf(bootId, { key: id, inode: registeredAt })),
      ...fromProlog(labels),
      uid,
      cpus,
      startedAt: new Date(registeredAt).toISOString(),
      usage:
        held === undefined
          ? undefined
          : { ...NO_USAGE, allocatedCpuSeconds: held, unknownCpuSeconds: held },
    };
    const run = endRun(unseen, clock.wallTime());
    recent.add(run);
    void history.add(run);
  }

  /**
   * Slurm's own id for one that squeue shows: of an array's task, or of a job's component. Any task
   * can claim to be an array's, and a job inherits the claim of the one that submitted it. So root's
   * word comes first, then the asker's own job, and then the oldest.
   */
  idOf(shown: string, asker: number): string {
    const [, first, mark, offset] = /^(\d+)([+_])(\d+)$/.exec(shown) ?? [];
    if (mark === undefined) return shown;
    const known = [...this.live.map(({ run }) => run), ...this.parts.history.entries];
    const named = known
      .filter(({ squeueId }) => squeueId === shown)
      .sort((a, b) => Number(a.id) - Number(b.id));
    const found =
      named.find(({ registered }) => registered) ??
      named.find(({ uid }) => uid === asker) ??
      named[0];
    // Slurm numbers the components of a job in a row.
    return found?.id ?? (mark === '+' ? String(Number(first) + Number(offset)) : shown);
  }

  /** The last jobs that ended, newest first: of one user, or of all. */
  ended(uid: number | undefined): Promise<Run[]> {
    return this.parts.history.latest(uid);
  }

  /** As `snapshot` shows them, which may be later than the last audit. It changes nothing. */
  running(snapshot: Snapshot): Run[] {
    return this.#match(snapshot).running.map(({ live, run, job }) =>
      asRunning(this.#named(run), job, live.holding),
    );
  }

  async find(snapshot: Snapshot, id: string): Promise<Run | undefined> {
    const own = { ...snapshot, jobs: snapshot.jobs.filter((job) => job.id === id) };
    const running = this.running(own).find((run) => run.id === id);
    if (running) return running;
    const unretired = this.#match(own).ended.filter(({ run }) => run.id === id);
    const saved = await this.parts.history.get(id);
    return unretired
      .map(({ run }) => endRun(run, this.parts.clock.wallTime()))
      .reduce(mergeRuns, saved);
  }

  async close(): Promise<void> {
    for (const live of this.live) this.save(live, { isNews: true });
    await this.parts.history.close();
    await this.parts.checkpoints.close();
  }

  /** Each run beside what `snapshot` makes of it. A job that could not be read has not ended. */
  #match({ node, jobs, failures }: Snapshot) {
    const left = new Set(this.#live.values());
    const byJob = new Map([...left].map((live) => [live.job, live]));
    const seen = jobs.map((job) => {
      const live =
        byJob.get(job) ?? this.of(job) ?? this.#start(runIdOf(this.parts.bootId, job), job);
      const run =
        left.delete(live) && live.job === job ? live.run : observeRun(live.run, job, node);
      return { live, run, job, isRunning: job.present };
    });
    const all = [
      ...[...left].map((live) => ({ ...live, live, isRunning: failures.has(live.job.key) })),
      ...seen,
    ];
    return {
      running: all.filter(({ isRunning }) => isRunning),
      ended: all.filter(({ isRunning }) => !isRunning),
    };
  }

  /** One uid has one name, however late that is learnt. */
  #named(run: Run): Run {
    const user = (run.uid === undefined ? undefined : this.parts.userName(run.uid)) ?? run.user;
    return user === run.user ? run : { ...run, user };
  }

  #start(id: string, job: ObservedJob): LiveRun {
    const told = { reported: [], notified: [], hasCalled: false };
    const measuredAt = this.parts.clock.wallTime();
    return { id, run: newRun(job.id, id), job, holding: [], told, measuredAt };
  }
}

/** Of a run outside Slurm, only its trouble is of interest. */
function isWorthKeeping({ job, run }: LiveRun): boolean {
  return job.base !== undefined || (run.findings ?? []).length > 0;
}
