import { constants } from 'node:os';
import { Problem } from '../../base/problem.ts';
import { printable } from '../../base/text.ts';
import { addon } from './addon.ts';
import { within, type Clock } from '../../base/clock.ts';
import { MAX_FILE_BYTES, tooLarge, unreadable } from '../../base/files.ts';
import type { SiteFiles } from './site-files.ts';

const DEADLINE_MS = 5000;

/**
 * The daemon's way to a site's files. A file that does not answer costs one thread of its own, and
 * is not asked again until it answers or is replaced. Each file is stamped before it is read, so
 * that `changed` misses nothing.
 */
export class WatchedFiles implements SiteFiles {
  /** When the newest of the files that were read since `reset` last changed, on the wall clock. */
  lastChange = 0;
  #stamps = new Map<string, string | number>();
  #missedOne = false;
  readonly #calls = new Map<string, Promise<(string | number)[] | undefined>>();

  constructor(private readonly clock: Clock) {}

  /** Forgets which files were asked for. */
  reset(): void {
    this.#stamps = new Map();
    this.lastChange = 0;
    this.#missedOne = false;
  }

  /** Whether a file that was asked for since `reset` has changed, or did not answer. */
  async changed(): Promise<boolean> {
    if (this.#missedOne) return true;
    const known = [...this.#stamps.values()];
    const stamps = await this.#stat([...this.#stamps.keys()]);
    return stamps.some((stamp, index) => stamp !== known[index]);
  }

  /** Differs once a file has changed, or the names in a folder have. An errno where there is none. */
  async stamp(paths: readonly string[]): Promise<(string | number)[]> {
    const stamps = await this.#stat(paths);
    paths.forEach((path, index) => {
      if (!this.#stamps.has(path)) this.#stamps.set(path, stamps[index] ?? '');
    });
    return stamps;
  }

  readonly read = async (path: string): Promise<string> =>
    (await this.#contents(path, false)).replace(/^\uFEFF/, '');

  readonly list = async (folder: string): Promise<string[]> =>
    (await this.#contents(folder, true)).split('\n').slice(0, -1);

  readonly areFiles = async (paths: readonly string[]): Promise<boolean[]> =>
    (await this.stamp(paths)).map((stamp) => typeof stamp === 'string' && !isFolder(stamp));

  async #contents(path: string, wantsFolder: boolean): Promise<string> {
    const { EISDIR, ENOTDIR, EFBIG } = constants.errno;
    const [stamp = ''] = await this.stamp([path]);
    if (typeof stamp === 'string' && isFolder(stamp) !== wantsFolder) {
      throw unreadable(path, { errno: -(wantsFolder ? ENOTDIR : EISDIR) });
    }
    if (typeof stamp === 'string') this.lastChange = Math.max(this.lastChange, timeOf(stamp));
    const read = () => addon().readFiles([path], MAX_FILE_BYTES);
    const [answer = ''] = await this.#ask(`read ${path} ${stamp}`, printable(path), read);
    if (typeof answer === 'string') return answer;
    throw unreadable(path, answer === EFBIG ? tooLarge() : { errno: -answer });
  }

  #stat(paths: readonly string[]): Promise<(string | number)[]> {
    const subject = paths.length === 1 ? printable(paths.join()) : "one of Slurm's files";
    return this.#ask(`stat ${paths.join()}`, subject, () => addon().statFiles(paths));
  }

  async #ask(key: string, subject: string, call: () => Promise<(string | number)[]>) {
    const forget = () => this.#calls.delete(key);
    const pending = this.#calls.get(key) ?? within(this.clock, DEADLINE_MS, call().finally(forget));
    this.#calls.set(key, pending);
    const answers = await pending;
    if (answers) return answers;
    this.#missedOne = true;
    throw new Problem('unreadable-input', `${subject} does not answer`);
  }
}

function isFolder(stamp: string): boolean {
  return stamp.startsWith('d');
}

function timeOf(stamp: string): number {
  const [seconds = 0, nanoseconds = 0] = stamp.split(/[:.]/).slice(-2).map(Number);
  return 1000 * seconds + nanoseconds / 1e6;
}
