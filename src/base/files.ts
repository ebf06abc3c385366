import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { getSystemErrorMap, getSystemErrorName } from 'node:util';
import { messageOf, Problem } from './problem.ts';
import { printable } from './text.ts';

/** Of any one text file. Slurm's own limit for a batch script is 4 MiB unless a site raises it. */
export const MAX_FILE_BYTES = 16 * 2 ** 20;

/** The name, such as ENOENT, of the error of a system call made by Node or by the addon. */
export function errnoOf(error: unknown): string | undefined {
  const errno = (error as NodeJS.ErrnoException | undefined)?.errno;
  return errno === undefined ? undefined : getSystemErrorName(errno);
}

/** True where a file, process or cgroup does not exist, or no longer does. */
export function isGone(error: unknown): boolean {
  return ['ENOENT', 'ESRCH', 'ENODEV', 'ENOTDIR'].includes(errnoOf(error) ?? '');
}

/** The result of `work`, or undefined where what it reads is gone. */
export function unlessGone<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    ignoreGone(error);
    return undefined;
  }
}

/** The same, for a promise's `catch`. */
export function ignoreGone(error: unknown): undefined {
  if (!isGone(error)) throw error;
}

export function unreadable(path: string, error: unknown): Problem {
  const [, description] =
    getSystemErrorMap().get((error as NodeJS.ErrnoException).errno ?? 0) ?? [];
  const cause = description ?? messageOf(error);
  const problem = new Problem('unreadable-input', `cannot read ${printable(path)}: ${cause}`);
  return Object.assign(problem, { cause: error });
}

export function tooLarge(limit = MAX_FILE_BYTES): Error {
  return new Error(`it is larger than the limit of ${limit / 2 ** 20} MiB`);
}

/** Reads a file that a person wrote or named. */
export async function readText(path: string, options?: { ignoreBOM: boolean }): Promise<string> {
  try {
    const bytes = await buffer(createReadStream(path, { end: MAX_FILE_BYTES }));
    if (bytes.length > MAX_FILE_BYTES) throw tooLarge();
    return new TextDecoder('utf-8', options).decode(bytes);
  } catch (error) {
    throw unreadable(path, error);
  }
}
