import { existsSync, lstatSync, readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { basename, dirname, join, normalize } from 'node:path';
import { blaming } from '../../base/problem.ts';
import { MAX_FILE_BYTES, tooLarge, unreadable } from '../../base/files.ts';

/** The /sys and /proc of this machine, or of a copy of one. Every failure names its file. */
export class Sysroot {
  constructor(private readonly root = '/') {}

  /** Where a file of it is on this machine. */
  pathOf(path: string): string {
    return join(this.root, path);
  }

  has(path: string): boolean {
    return existsSync(join(this.root, path));
  }

  read<T>(path: string, parse: (text: string) => T): T {
    const text = this.#attempt(path, () => this.textOf(path));
    // Some old kernels pad their files with NUL bytes.
    return blaming(join(this.root, path), () => parse(text.replaceAll('\0', '').trim()));
  }

  readIfPresent<T>(path: string, parse: (text: string) => T): T | undefined {
    return this.has(path) ? this.read(path, parse) : undefined;
  }

  list(path: string): string[] {
    return this.#attempt(path, () => this.namesIn(path).sort());
  }

  listIfPresent(path: string): string[] {
    return this.has(path) ? this.list(path) : [];
  }

  /** The numbers of the entries named `<prefix><number>`; none where the folder is absent. */
  numbered(path: string, prefix: string): number[] {
    return this.listIfPresent(path)
      .filter((name) => name.startsWith(prefix) && /^\d+$/.test(name.slice(prefix.length)))
      .map((name) => Number(name.slice(prefix.length)))
      .sort((a, b) => a - b);
  }

  /** Undefined where it is no symbolic link. */
  linkTarget(path: string): string | undefined {
    const file = join(this.root, path);
    return this.#attempt(path, () =>
      lstatSync(file, { throwIfNoEntry: false })?.isSymbolicLink() ? readlinkSync(file) : undefined,
    );
  }

  protected textOf(path: string): string {
    // Only a copy can hold a device, a pipe or a huge file.
    const file = this.root === '/' ? undefined : statSync(join(this.root, path));
    if (file && !file.isFile()) throw new Error('it is not a plain file');
    if (file && file.size > MAX_FILE_BYTES) throw tooLarge();
    return readFileSync(join(this.root, path), 'utf8');
  }

  protected namesIn(path: string): string[] {
    return readdirSync(join(this.root, path));
  }

  #attempt<T>(path: string, work: () => T): T {
    try {
      return work();
    } catch (error) {
      throw unreadable(join(this.root, path), error);
    }
  }
}

/** One of whose files some have been read already. A number is the errno of one that failed. */
export class PrefetchedSysroot extends Sysroot {
  constructor(
    sys: Sysroot,
    private readonly texts: ReadonlyMap<string, string | number | undefined>,
  ) {
    super(sys.pathOf(''));
  }

  protected override textOf(path: string): string {
    const text = this.texts.get(path);
    if (typeof text === 'number') throw Object.assign(new Error('it failed'), { errno: -text });
    return text ?? super.textOf(path);
  }
}

/** One whose files are in memory, as an archive's are. */
export class MemorySysroot extends Sysroot {
  /** The names of what each holds. */
  readonly #folders = new Map<string, string[]>();

  constructor(
    private readonly files: ReadonlyMap<string, string>,
    name?: string,
  ) {
    super(name);
    for (const path of files.keys()) this.#enter(path);
  }

  /** Enters a path in its folder, and a folder that is new in the one above. */
  #enter(path: string): void {
    const folder = dirname(path);
    const names = this.#folders.get(folder);
    if (!names && folder !== '.') this.#enter(folder);
    if (names) names.push(basename(path));
    else this.#folders.set(folder, [basename(path)]);
  }

  override has(path: string): boolean {
    return this.files.has(path) || this.#folders.has(path);
  }

  override linkTarget(): undefined {
    return undefined;
  }

  protected override textOf(path: string): string {
    const text = this.files.get(path);
    if (text === undefined) throw new Error('no such file');
    return text;
  }

  protected override namesIn(path: string): string[] {
    return [...(this.#folders.get(normalize(path)) ?? [])];
  }
}
