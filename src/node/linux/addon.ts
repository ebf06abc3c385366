import { createRequire } from 'node:module';
import { messageOf, Problem } from '../../base/problem.ts';

export interface Credentials {
  readonly pid: number;
  readonly uid: number;
}

/** native/addon/addon.cc. A failed system call throws an error with its `errno`. */
interface Addon {
  /** Masks are hexadecimal text of any length. */
  getAffinity(tid: number): string;
  setAffinity(tid: number, mask: string): void;
  /** Undefined where it is gone, which is too common to be worth an exception. */
  readKernelFile(path: string, maxBytes: number): string | undefined;
  peerCredentials(fd: number): Credentials;
  peerHungUp(fd: number): boolean;
  sendDatagram(socketPath: string, message: string): void;
  /** The rest work on threads of their own. A number is the `errno` of a file that failed. */
  readFiles(paths: readonly string[], maxBytes: number): Promise<(string | number)[]>;
  readStarts(paths: readonly string[], maxBytes: number): Promise<(string | number)[]>;
  readVariables(
    paths: readonly string[],
    maxBytes: number,
    names: readonly string[],
  ): Promise<(string | number)[]>;
  writeFiles(paths: readonly string[], text: string): Promise<(string | number)[]>;
  statFiles(paths: readonly string[]): Promise<(string | number)[]>;
  groupByMask(threadLists: readonly string[]): Promise<string[]>;
}

const require = createRequire(import.meta.filename);
let loaded: Addon | undefined;

/** Loaded on first use, so that offline commands need no native build. */
export function addon(): Addon {
  return (loaded ??= require(nativeFile('affinityd.node')) as Addon);
}

export function nativeFile(name: string): string {
  try {
    return require.resolve(`#native/${name}`);
  } catch (error) {
    throw new Problem(
      'internal',
      `${name} is not built; run "npm run build" (${messageOf(error)})`,
    );
  }
}
