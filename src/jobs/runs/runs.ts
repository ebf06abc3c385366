import type { Suspicion } from '../../audit/findings/finding-ledger.ts';
import { gravestFirst, type Finding, type FindingCode } from '../../base/finding.ts';
import type { Labels } from '../model/labels.ts';
import { JobRecord, type Told } from '../../audit/findings/job-record.ts';
import type { JobReport } from '../model/run.ts';
import { mergeReports } from '../model/merge-runs.ts';
import { summaryOf, type JobSummary } from '../../audit/findings/job-summary.ts';
import { LOG_LEVELS, logFindings } from '../../base/log-findings.ts';
import { isRunning, tasksOf, type ObservedJob, type ObservedTask } from '../model/observed.ts';
import { hasPassedBeat, type Clock } from '../../base/clock.ts';
import type { Log } from '../../base/log.ts';
import type { Snapshot } from '../snapshot/observer.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { Checkpoints } from './checkpoints.ts';
import type { History } from './history.ts';
import { SLOW_BEAT_MS } from '../../audit/pace.ts';
import type { RecentJobs } from './recent-runs.ts';

const LOGGED_FINDINGS = 8;

export interface RecordParts {
  readonly clock: Clock;
  readonly bootId: string;
  readonly history: History;
  readonly checkpoints: Checkpoints;
  readonly recent: RecentJobs;
  readonly log: Log;
}

interface Entry {
  readonly record: JobRecord;
  readonly since: number;
  savedAt: number;
  isSaved: boolean;
}

/** The only writer of what is remembered of jobs: records, their checkpoints, and the history. */
export class JobRecords {
  /** By job key. */
  readonly #entries = new Map<string, Entry>();
  #revision: number | undefined;
  #runningTasks: readonly ObservedTask[] | undefined;

  private constructor(private readonly parts: RecordParts) {}

  /** Takes over the jobs of the last daemon. The first audit retires those that have ended since. */
  static async open(parts: RecordParts): Promise<JobRecords> {
    const records = new JobRecords(parts);
    for (const checkpoint of await parts.checkpoints.load()) {
      const { bootId, key, base, inode, job: report, told } = checkpoint;
      const { id, uid } = report;
      const unknown = { cpuset: undefined, registered: undefined, steps: [] };
      const job = { key, id, base, inode, uid, present: true, ...unknown };
      if (bootId === parts.bootId && !records.#entries.has(key)) records.#add(job, report, told);
      else parts.checkpoints.remove(checkpoint, records.#archive(report));
    }
    return records;
  }

  /** The running jobs, as of the last audit. */
  get all(): JobRecord[] {
    return [...this.#entries.values()].map(({ record }) => record);
  }

  get runningTasks(): readonly ObservedTask[] {
    return (this.#runningTasks ??= this.all.flatMap(({ job }) => tasksOf(job).filter(isRunning)));
  }

  /** Starts, updates and retires records. */
  follow({ revision, node, jobs, failures }: Snapshot): void {
    if (revision === this.#revision) return;
    this.#revision = revision;
    this.#runningTasks = undefined;
    const ended = new Set(this.#entries.keys());
    for (const job of jobs) {
      if (this.#entries.get(job.key)?.record.isRunOf(job) === false) this.#retire(node, job.key);
      const entry = this.#entries.get(job.key) ?? this.#add(job);
      entry.record.observe(job);
      entry.isSaved = false;
      if (job.present) ended.delete(job.key);
      else ended.add(job.key);
    }
    for (const key of ended) if (!failures.has(key)) this.#retire(node, key);
  }

  conclude(
    node: Machine,
    key: string,
    suspicions: readonly Suspicion[],
    repairs: number,
    mustLastMs: number,
  ) {
    const entry = this.#entries.get(key);
    if (!entry) return;
    const { record } = entry;
    const now = this.parts.clock.now();
    record.countRepairs(repairs);
    const news = record.conclude(suspicions, now, mustLastMs);
    logFindings(this.parts.log, { uid: record.uid }, news, 'finding');
    // Its usage and its findings' durations have grown.
    entry.isSaved = false;
    // A new finding is saved at once. Other news waits for as long as the job has run, or a slow beat.
    const isDue =
      now - entry.savedAt >= entry.savedAt - entry.since ||
      hasPassedBeat(this.parts.clock, SLOW_BEAT_MS, entry.savedAt);
    if (news.length > 0 || isDue) this.#checkpoint(node, entry);
  }

  measure(key: string, ageSeconds: () => number, usedCpuSeconds: number | undefined): void {
    this.#change(key, (record) => {
      record.measure(this.parts.clock.wallTime(), ageSeconds, usedCpuSeconds);
    });
  }

  /** For a finding that has just been mended. */
  withdraw(key: string, code: FindingCode): void {
    this.#entries.get(key)?.record.withdraw(code);
  }

  raise(key: string, finding: Finding): void {
    this.#change(key, (record) => {
      logFindings(this.parts.log, { uid: record.uid }, record.raise(finding), 'finding');
    });
  }

  label(key: string, labels: Labels): void {
    this.#change(key, (record) => {
      record.label(labels);
    });
  }

  tell(key: string, withSummary: boolean): ReturnType<JobRecord['tell']> {
    return (
      this.#change(key, (record) => record.tell(withSummary)) ?? { findings: [], isFirst: false }
    );
  }

  markNotified(key: string, code: FindingCode): void {
    this.#change(key, (record) => {
      record.told = { ...record.told, notified: [...record.told.notified, code] };
    });
  }

  /** Of the running jobs as of the last audit, and of those that have just ended. */
  summaries(): JobSummary[] {
    const running = this.all.flatMap(
      (record) => summaryOf(record.outline(), record.everRaised) ?? [],
    );
    return [...running, ...this.parts.recent.all()];
  }

  /** Slurm's own id for one that squeue shows: of an array's task, or of a job's component. */
  idOf(shown: string): string {
    const [, first, offset] = /^(\d+)\+(\d+)$/.exec(shown) ?? [];
    const running = this.all.find((record) => record.outline().squeueId === shown)?.job.id;
    // Slurm numbers the components of a job in a row.
    const inRow = first === undefined ? shown : String(Number(first) + Number(offset));
    return running ?? this.parts.history.idOf(shown) ?? inRow;
  }

  /** The last jobs that ended, newest first: of one user, or of all. */
  ended(uid: number | undefined): Promise<JobReport[]> {
    return this.parts.history.latest(uid);
  }

  /** The running jobs as `snapshot` shows them, which may be later than the last audit. */
  reports(snapshot: Snapshot): JobReport[] {
    return this.#preview(snapshot).running.map((record) => record.report(snapshot.node));
  }

  async report(snapshot: Snapshot, id: string): Promise<JobReport | undefined> {
    const { running, ended } = this.#preview(snapshot, id);
    if (running[0]) return running[0].report(snapshot.node);
    const unretired = ended.map((record) => record.report(snapshot.node, this.#now()));
    const saved = await this.parts.history.get(id);
    return unretired.reduce(mergeReports, saved);
  }

  async close(node: Machine): Promise<void> {
    for (const entry of this.#entries.values()) if (!entry.isSaved) this.#checkpoint(node, entry);
    await Promise.all([this.parts.history.close(), this.parts.checkpoints.close()]);
  }

  /** What `follow` would make of the records, without changing one. */
  #preview({ jobs, failures }: Snapshot, id?: string) {
    const isWanted = (job: ObservedJob) => id === undefined || job.id === id;
    const left = new Map(
      this.all.filter(({ job }) => isWanted(job)).map((one) => [one.job.key, one]),
    );
    const seen = jobs.filter(isWanted).map((job) => {
      const known = left.get(job.key);
      if (!known?.isRunOf(job)) return new JobRecord(job).preview(job);
      left.delete(job.key);
      return known.preview(job);
    });
    const isUnread = ({ job }: JobRecord) => failures.has(job.key);
    return {
      running: [...seen.filter(({ job }) => job.present), ...[...left.values()].filter(isUnread)],
      ended: [
        ...[...left.values()].filter((one) => !isUnread(one)),
        ...seen.filter(({ job }) => !job.present),
      ],
    };
  }

  #add(job: ObservedJob, earlier?: JobReport, told?: Told): Entry {
    const now = this.parts.clock.now();
    const entry = {
      record: new JobRecord(job, earlier, told),
      since: now,
      savedAt: now,
      isSaved: true,
    };
    this.#entries.set(job.key, entry);
    return entry;
  }

  #checkpoint(node: Machine, entry: Entry): void {
    const { key, base, inode } = entry.record.job;
    const job = entry.record.report(node, entry.record.measuredAt ?? this.#now());
    entry.savedAt = this.parts.clock.now();
    entry.isSaved = true;
    if (!isWorthKeeping(entry.record, job)) return;
    this.parts.checkpoints.save({
      bootId: this.parts.bootId,
      key,
      base,
      inode,
      job,
      told: entry.record.told,
    });
  }

  #retire(node: Machine, key: string): void {
    const { checkpoints, bootId, log } = this.parts;
    const record = this.#entries.get(key)?.record;
    this.#entries.delete(key);
    const report = record?.report(node, this.#now());
    if (!record || !report || !isWorthKeeping(record, report)) return;
    checkpoints.remove({ bootId, key, inode: record.job.inode }, this.#archive(report));

    const { id: job, uid, findings: all = [], droppedFindings = 0 } = report;
    const findings = gravestFirst(all).slice(0, LOGGED_FINDINGS);
    const more = all.length - findings.length + droppedFindings;
    const fields = { job, uid, findings, moreFindings: more > 0 ? more : undefined };
    if (findings[0]) log[LOG_LEVELS[findings[0].severity]](fields, 'job ended with findings');
  }

  #archive(report: JobReport): Promise<boolean> {
    const summary = summaryOf(report, report.findings ?? []);
    if (summary) this.parts.recent.add(summary);
    return this.parts.history.add(report);
  }

  #change<T>(key: string, change: (record: JobRecord) => T): T | undefined {
    const entry = this.#entries.get(key);
    if (entry) entry.isSaved = false;
    return entry && change(entry.record);
  }

  #now(): Date {
    return new Date(this.parts.clock.wallTime());
  }
}

/** Of a run outside Slurm, only its trouble is of interest. */
function isWorthKeeping({ job }: JobRecord, { findings = [] }: JobReport): boolean {
  return job.base !== undefined || findings.length > 0;
}
