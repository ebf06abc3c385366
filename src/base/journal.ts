import { appendFileSync, closeSync, mkdirSync, openSync, readFileSync, renameSync } from 'node:fs';
import { dirname } from 'node:path';
import { unlessGone } from './files.ts';
import type { Log } from './log.ts';
import { messageOf } from './problem.ts';

/** Raise it only together with a migration from every earlier one. */
export const STATE_FORMAT = 1;

/** Dead lines that the file may hold before it is written afresh. */
const SLACK_LINES = 2048;
/** Each try writes the whole map, which a full disk must not make every launch do. */
const RETRY_MS = 1000;

export interface Store<Value> {
  readonly entries: ReadonlyMap<string, Value>;
  /** With `mayWait`, the change is saved once the event loop has nothing more urgent to do. */
  set(key: string, value: Value, mayWait?: boolean): void;
  delete(key: string): void;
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
 * A map that survives `kill -9`: a header line, then one JSON line for each change. Lines go to the
 * page cache at once, since a launch must wait for its line anyway and a thread would cost ten times
 * as much. They are never synced, as a power cut ends the processes that they describe too. Disk
 * trouble is logged and never thrown; the map goes on in memory.
 */
export class Journal<Value> implements Store<Value> {
  readonly #entries = new Map<string, Value>();
  /** Undefined when the file cannot be trusted to end with a whole line. */
  #fd: number | undefined;
  #linesOnDisk = 0;
  #unsaved: object[] = [];
  #error: string | undefined;
  #retry: NodeJS.Timeout | undefined;

  constructor(private readonly options: JournalOptions<Value>) {
    this.#load();
    this.#save();
  }

  get entries(): ReadonlyMap<string, Value> {
    return this.#entries;
  }

  /** Why the last write failed, if it did. */
  get error(): string | undefined {
    return this.#error;
  }

  set(key: string, value: Value, mayWait = false): void {
    this.#entries.set(key, value);
    this.#unsaved.push({ key, value });
    if (mayWait) setImmediate(this.#saveIfDue);
    else this.#save();
  }

  delete(key: string): void {
    if (this.#entries.delete(key)) this.#unsaved.push({ key });
    this.#saveIfDue();
  }

  close(): void {
    this.#saveIfDue();
    this.#closeFile();
  }

  readonly #saveIfDue = (): void => {
    if (this.#unsaved.length > 0) this.#save();
  };

  #closeFile(): void {
    clearTimeout(this.#retry);
    const fd = this.#fd;
    this.#fd = this.#retry = undefined;
    if (fd !== undefined) {
      quietly(() => {
        closeSync(fd);
      });
    }
  }

  #save(): void {
    const changes = this.#unsaved.splice(0);
    if (this.#retry) return;
    this.#linesOnDisk += changes.length;
    try {
      if (this.#fd !== undefined && this.#linesOnDisk <= 2 * this.#entries.size + SLACK_LINES) {
        appendFileSync(this.#fd, linesOf(changes));
      } else {
        this.#rewrite();
      }
      this.#error = undefined;
    } catch (error) {
      const fields = { file: this.options.file, cause: messageOf(error) };
      if (this.#error === undefined) this.options.log.error(fields, 'cannot save state');
      this.#error = fields.cause;
      this.#closeFile();
      this.#retry = setTimeout(() => {
        this.#retry = undefined;
        this.#save();
      }, RETRY_MS).unref();
    }
  }

  #rewrite(): void {
    const { file, bootId } = this.options;
    const changes = [...this.#entries].map(([key, value]) => ({ key, value }));
    this.#linesOnDisk = changes.length;
    this.#closeFile();
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    this.#fd = openSync(`${file}.new`, 'w', 0o600);
    appendFileSync(this.#fd, linesOf([{ format: STATE_FORMAT, bootId }, ...changes]));
    renameSync(`${file}.new`, file);
  }

  #load(): void {
    const { file, log } = this.options;
    try {
      const text = unlessGone(() => readFileSync(file, 'utf8'));
      if (text === undefined) return;
      const [header = '', ...lines] = text.split('\n');
      this.#checkHeader(header);
      const damaged = lines.filter((line) => line !== '' && !this.#replay(line));
      if (damaged.length > 0) {
        throw new Error(`${damaged.length} of its lines are damaged or cut off`);
      }
    } catch (error) {
      const keptAs = `${file}.set-aside`;
      quietly(() => {
        renameSync(file, keptAs);
      });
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

function linesOf(values: readonly object[]): string {
  return values.map((value) => `${JSON.stringify(value)}\n`).join('');
}

function quietly(work: () => void): void {
  try {
    work();
  } catch {
    // Tidying up after a failure, which has been reported.
  }
}
