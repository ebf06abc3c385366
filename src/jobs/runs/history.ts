import { Type } from '@sinclair/typebox';
import { RunSchema, type Run } from '../model/run.ts';
import { mergeRuns } from '../model/merge-runs.ts';
import { Serial } from '../../base/serial.ts';
import { JsonFolder } from '../../base/json-folder.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';
import { migrateRun } from './migrate.ts';
import { inBrief } from './recent-runs.ts';

/** For each user, and apart from those, for each user's runs outside Slurm. */
export const KEPT_JOBS = 1000;
export const KEPT_RUNS = 100;
/** Past this, whoever has the most loses their oldest. */
const KEPT_IN_ALL = 10_000;

const LISTED = 50;

const Stored = Type.Object({ job: RunSchema });

/** The last jobs that ended here. They stay on disk, a file each, so that they cost no memory. */
export class History {
  readonly #files: JsonFolder<typeof Stored>;
  readonly #serial = new Serial();
  /** The ids that count against each quota, oldest first. */
  readonly #quotas = new Map<string, Set<string>>();
  /** Of every job, oldest first. */
  readonly #index = new Map<string, Pick<Run, 'uid' | 'squeueId'>>();
  /** Those that are on their way to the disk. */
  readonly #unsaved = new Map<string, Promise<unknown>>();
  #isClosing = false;

  constructor(folder: string, log: ThrottledLog) {
    this.#files = new JsonFolder(folder, Stored, log);
    // Start-up does not wait for this, and neither does a question.
    void this.#serial.run(async () => {
      for (const id of await this.#files.names()) {
        if (this.#isClosing) return;
        this.#count((await this.#files.read(id))?.job ?? { id });
      }
    });
  }

  get error(): string | undefined {
    return this.#files.error;
  }

  async get(id: string): Promise<Run | undefined> {
    await this.#unsaved.get(id);
    const stored = await this.#files.read(id);
    return stored && migrateRun(stored.job);
  }

  idOf(squeueId: string): string | undefined {
    return [...this.#index].findLast(([, job]) => job.squeueId === squeueId)?.[0];
  }

  /** Newest first, and without their steps. */
  async latest(uid: number | undefined): Promise<Run[]> {
    await this.#serial.idle();
    const own = [...this.#index].filter(([, job]) => uid === undefined || job.uid === uid);
    const jobs: Run[] = [];
    for (const [id] of own.slice(-LISTED).reverse()) {
      const job = await this.get(id);
      if (job) jobs.push(inBrief(job));
    }
    return jobs;
  }

  /** False if it could not be saved. */
  add(report: Run): Promise<boolean> {
    const { id, uid, squeueId } = report;
    if (squeueId !== undefined) this.#index.set(id, { uid, squeueId });
    const saved = this.#serial.run(async () => {
      const job = mergeRuns((await this.#files.read(id))?.job, report);
      const isSaved = await this.#files.write(id, { job });
      if (this.#unsaved.get(id) === saved) this.#unsaved.delete(id);
      if (isSaved) await this.#evict(this.#count(job), isRun(id) ? KEPT_RUNS : KEPT_JOBS);
      return isSaved;
    });
    this.#unsaved.set(id, saved);
    return saved;
  }

  close(): Promise<void> {
    this.#isClosing = true;
    return this.#serial.idle();
  }

  #count({ id, uid, squeueId }: Pick<Run, 'id' | 'uid' | 'squeueId'>): Set<string> {
    this.#index.delete(id);
    this.#index.set(id, { uid, squeueId });
    for (const ids of this.#quotas.values()) ids.delete(id);
    const quota = `${String(uid)} ${String(isRun(id))}`;
    const ids = this.#quotas.get(quota) ?? new Set();
    this.#quotas.set(quota, ids.add(id));
    return ids;
  }

  async #evict(own: Set<string>, limit: number): Promise<void> {
    const all = [...this.#quotas.values()];
    const isFull = all.reduce((total, ids) => total + ids.size, 0) > KEPT_IN_ALL;
    const largest = all.reduce((most, ids) => (ids.size > most.size ? ids : most), own);
    const ids = own.size > limit ? own : isFull ? largest : undefined;
    const [oldest] = ids ?? [];
    if (oldest === undefined) return;
    ids?.delete(oldest);
    this.#index.delete(oldest);
    await this.#files.remove(oldest);
  }
}

function isRun(id: string): boolean {
  return id.startsWith('run-');
}
