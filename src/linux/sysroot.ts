import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { blaming } from '../problem.ts';
import { unreadable } from './files.ts';

/** The /sys and /proc of this machine, or of a copy of one. Every failure names its file. */
export class Sysroot {
  constructor(private readonly root = '/') {}

  has(path: string): boolean {
    return existsSync(join(this.root, path));
  }

  read<T>(path: string, parse: (text: string) => T): T {
    const file = join(this.root, path);
    const text = this.#attempt(file, () => readFileSync(file, 'utf8'));
    // Some old kernels pad their files with NUL bytes.
    return blaming(file, () => parse(text.replaceAll('\0', '').trim()));
  }

  readIfPresent<T>(path: string, parse: (text: string) => T): T | undefined {
    return this.has(path) ? this.read(path, parse) : undefined;
  }

  list(path: string): string[] {
    const folder = join(this.root, path);
    return this.#attempt(folder, () => readdirSync(folder).sort());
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

  #attempt<T>(path: string, work: () => T): T {
    try {
      return work();
    } catch (error) {
      throw unreadable(path, error);
    }
  }
}
