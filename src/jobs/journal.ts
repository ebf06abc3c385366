import { mkdir, open, readFile, rename, type FileHandle } from 'node:fs/promises';
import { dirname } from 'node:path';
import { ignoreGone } from '../linux/files.ts';
import type { Log } from '../log.ts';
import { messageOf } from '../problem.ts';

/** Raise it only together with a migration from every earlier one. */
export const STATE_FORMAT = 1;

/** Dead lines that the file may hold before it is written afresh. */
const SLACK_LINES = 2048;

/** A map whose changes take effect at once, and resolve when they would survive a crash. */
export interface Store<Value> {
  readonly entries: ReadonlyMap<string, Value>;
  set(key: string, value: Value): Promise<void>;
  delete(key: string): Promise<void>;
}

export interface JournalOptions<Value> {
  readonly file: string;
  /** Where given, a file written under another boot is set aside. */
  readonly bootId?: string;
  /** Checks a stored value and rebuilds it; throws if it is damaged. */
  readonly revive: (stored: unknown) => Value;
  readonly log: Log;
}

/**
 * A map that survives `kill -9`: a header line, then one JSON line for each change. It is never
 * synced to disk, as it describes processes that a power cut ends too. Disk trouble is logged
 * and never thrown; the map goes on in memory.
 */
export class Journal<Value> implements Store<Value> {
  readonly #entries = new Map<string, Value>();
  /** Undefined when the file cannot be trusted to end with a whole line. */
  #handle: FileHandle | undefined;
  #linesOnDisk = 0;
  #queued: string[] = [];
  #flushed: Promise<void> = Promise.resolve();
  #error: string | undefined;

  private constructor(private readonly options: JournalOptions<Value>) {}

  static async open<Value>(options: JournalOptions<Value>): Promise<Journal<Value>> {
    const journal = new Journal(options);
    await journal.#load();
    await journal.#flush();
    return journal;
  }

  get entries(): ReadonlyMap<string, Value> {
    return this.#entries;
  }

  /** Why the last write failed, if it did. */
  get error(): string | undefined {
    return this.#error;
  }

  set(key: string, value: Value): Promise<void> {
    this.#entries.set(key, value);
    return this.#record({ key, value });
  }

  delete(key: string): Promise<void> {
    return this.#entries.delete(key) ? this.#record({ key }) : this.#flushed;
  }

  async close(): Promise<void> {
    await this.#flushed;
    await this.#dropHandle();
  }

  /** Changes made while one write is under way share the next. */
  #record(change: object): Promise<void> {
    if (this.#queued.push(JSON.stringify(change)) === 1) {
      this.#flushed = this.#flushed.then(() => this.#flush());
    }
    return this.#flushed;
  }

  async #flush(): Promise<void> {
    const lines = this.#queued;
    this.#queued = [];
    this.#linesOnDisk += lines.length;
    try {
      if (this.#handle && this.#linesOnDisk < 2 * this.#entries.size + SLACK_LINES) {
        await this.#handle.appendFile(`${lines.join('\n')}\n`);
      } else {
        await this.#rewrite();
      }
      this.#error = undefined;
    } catch (error) {
      const fields = { file: this.options.file, cause: messageOf(error) };
      if (this.#error === undefined) this.options.log.error(fields, 'cannot save state');
      this.#error = fields.cause;
      await this.#dropHandle();
    }
  }

  async #rewrite(): Promise<void> {
    const { file, bootId } = this.options;
    const changes = [...this.#entries].map(([key, value]) => ({ key, value }));
    const lines = [{ format: STATE_FORMAT, bootId }, ...changes].map((line) =>
      JSON.stringify(line),
    );
    this.#linesOnDisk = changes.length;
    await this.#dropHandle();
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    this.#handle = await open(`${file}.new`, 'w', 0o600);
    await this.#handle.appendFile(`${lines.join('\n')}\n`);
    await rename(`${file}.new`, file);
  }

  async #dropHandle(): Promise<void> {
    await this.#handle?.close().catch(() => undefined);
    this.#handle = undefined;
  }

  async #load(): Promise<void> {
    const { file, log } = this.options;
    try {
      const text = await readFile(file, 'utf8').catch(ignoreGone);
      if (text === undefined) return;
      const [header = '', ...lines] = text.split('\n');
      this.#checkHeader(header);
      const damaged = lines.filter((line) => line !== '' && !this.#replay(line));
      if (damaged.length > 0)
        throw new Error(`${damaged.length} of its lines are damaged or cut off`);
    } catch (error) {
      const keptAs = `${file}.set-aside`;
      await rename(file, keptAs).catch(() => undefined);
      log.warn(
        { keptAs, cause: messageOf(error), recovered: this.#entries.size },
        'state set aside',
      );
    }
  }

  #checkHeader(line: string): void {
    const { format, bootId } = JSON.parse(line) as { format?: unknown; bootId?: unknown };
    if (format !== STATE_FORMAT) throw new Error(`its format, ${String(format)}, is unknown`);
    if (bootId !== this.options.bootId) throw new Error('it is from before a reboot');
  }

  #replay(line: string): boolean {
    try {
      const { key, value } = JSON.parse(line) as { key?: unknown; value?: unknown };
      if (typeof key !== 'string') return false;
      if (value === undefined) this.#entries.delete(key);
      else this.#entries.set(key, this.options.revive(value));
      return true;
    } catch {
      return false;
    }
  }
}
