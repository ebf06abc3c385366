import { Type, type Static } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import { within, type Clock } from '../../base/clock.ts';
import { countDropped } from '../../base/dropped.ts';
import type { Store } from '../../base/journal.ts';
import { JsonFolder } from '../../base/json-folder.ts';
import { Serial } from '../../base/serial.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';
import { mergeRuns } from '../model/merge-runs.ts';
import { RunSchema, type Run } from '../model/run.ts';
import { migrateRun } from './migrate.ts';
import { inBrief, overQuota, withinBytes } from './quota.ts';

const LISTED = 50;
/** How long a list waits for files that the index lacks, as after an upgrade. */
const PATIENCE_MS = 400;
const RETRY_MS = 5000;
/** While the disk is full, so many runs wait in memory whole, and so many more in brief. */
const WAITING = { whole: 16, inBrief: 4096 };

const Stored = Type.Object({ job: RunSchema });

const Entry = Type.Object({
  ...Type.Pick(RunSchema, ['id', 'uid', 'squeueId', 'registered', 'endedAt']).properties,
  bytes: Type.Number(),
});

/** What the index has of a job: enough to list, find and evict it without reading its file. */
export type HistoryEntry = Static<typeof Entry>;

export function reviveEntry(stored: unknown): HistoryEntry {
  Value.Assert(Entry, stored);
  return stored;
}

/** The last jobs that ended here. They stay on disk, a file each, so that they cost no memory. */
export class History {
  readonly #files: JsonFolder<typeof Stored>;
  readonly #serial = new Serial();
  readonly #waiting: { readonly run: Run; readonly onSaved: () => void }[] = [];
  readonly #indexed: Promise<void>;
  #cancelRetry: (() => void) | undefined;
  #isClosed = false;

  constructor(
    folder: string,
    private readonly index: Store<HistoryEntry>,
    private readonly clock: Clock,
    log: ThrottledLog,
  ) {
    this.#files = new JsonFolder(folder, Stored, log);
    this.#indexed = this.#completeIndex();
  }

  get error(): string | undefined {
    return this.#files.error;
  }

  /** Newest first. */
  get entries(): Omit<HistoryEntry, 'bytes'>[] {
    const all = [...this.index.entries.values(), ...this.#waiting.map(({ run }) => run)];
    return all
      .reverse()
      .sort(({ endedAt: a = '' }, { endedAt: b = '' }) => Number(a < b) - Number(a > b));
  }

  async get(id: string): Promise<Run | undefined> {
    // One that is saved meanwhile is in both, and still counts once.
    const waiting = this.#waiting.flatMap(({ run }) => (run.id === id ? run : []));
    return waiting.reduce(mergeRuns, await this.#read(id));
  }

  /** Newest first, and in brief. */
  async latest(uid: number | undefined): Promise<Run[]> {
    await within(this.clock, PATIENCE_MS, this.#indexed);
    const own = this.entries.filter((entry) => uid === undefined || entry.uid === uid);
    const runs: Run[] = [];
    for (const id of new Set(own.slice(0, LISTED).map((entry) => entry.id))) {
      const run = await this.get(id);
      if (run && (uid ?? run.uid) === run.uid) runs.push(inBrief(run));
    }
    return runs;
  }

  /** Resolves once the run is on the disk, which may be never. */
  add(run: Run): Promise<void> {
    return new Promise((onSaved) => {
      const ahead = this.error === undefined ? 0 : this.#waiting.length;
      if (ahead >= WAITING.inBrief) countDropped('history_jobs');
      else {
        this.#waiting.push({
          run: ahead < WAITING.whole ? withinBytes(run) : inBrief(run),
          onSaved,
        });
      }
      this.#flush();
    });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#flush();
    await Promise.all([this.#serial.idle(), this.#indexed]);
  }

  #flush(): void {
    void this.#serial.run(async () => {
      this.#cancelRetry?.();
      for (let next = this.#waiting[0]; next; next = this.#waiting[0]) {
        if (!(await this.#save(next.run))) {
          if (!this.#isClosed) {
            this.#cancelRetry = this.clock.after(RETRY_MS, () => {
              this.#flush();
            });
          }
          return;
        }
        this.#waiting.shift()?.onSaved();
      }
    });
  }

  async #save(later: Run): Promise<boolean> {
    const job = withinBytes(mergeRuns(await this.#read(later.id), later));
    if (!(await this.#files.write(job.id, { job }))) return false;
    for (const id of overQuota(this.index.entries.values(), this.#enter(job))) {
      countDropped('history_jobs');
      await this.#files.remove(id);
      this.index.delete(id);
    }
    return true;
  }

  #enter(job: Run): HistoryEntry {
    const { id, uid, squeueId, registered, endedAt } = job;
    const entry = {
      id,
      uid,
      squeueId,
      registered,
      endedAt,
      bytes: Buffer.byteLength(JSON.stringify(job)),
    };
    this.index.set(id, entry, true);
    return entry;
  }

  async #read(id: string): Promise<Run | undefined> {
    const stored = await this.#files.read(id);
    return stored && migrateRun(stored.job);
  }

  /** The highest ids come first, as they are the most likely to be asked for. */
  async #completeIndex(): Promise<void> {
    const known = new Set(this.index.entries.keys());
    const missing = (await this.#files.names()).filter((id) => !known.delete(id));
    for (const id of known) this.index.delete(id);
    for (const id of missing.sort((a, b) => (parseInt(b) || 0) - (parseInt(a) || 0))) {
      if (this.#isClosed) return;
      await this.#serial.run(async () => {
        const job = await this.#read(id);
        if (job) this.#enter(job);
      });
    }
  }
}
