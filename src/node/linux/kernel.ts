import { opendirSync, readlinkSync, statSync, type Dir, type Dirent } from 'node:fs';
import { getSystemErrorName } from 'node:util';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import { addon } from './addon.ts';
import { SYSTEM_CLOCK, type Clock } from '../../base/clock.ts';
import { isGone, MAX_FILE_BYTES, unlessGone } from '../../base/files.ts';
import { Semaphore } from '../../base/semaphore.ts';
import { FolderWatches } from './folder-watches.ts';

export type Watches = Pick<FolderWatches, 'add' | 'keepOnly'>;

/**
 * All that the daemon asks of the kernel about processes, threads, cgroups and time. Paths are in
 * /proc or a cgroup mount, and a failed call throws an error with its `errno`.
 * test/node/kernel.test.js holds the real one and the tests' fake to one contract.
 */
export interface Kernel {
  readonly clock: Clock;
  /** At most `maxBytes` of it. Undefined where the process or cgroup is gone. */
  read(path: string, maxBytes?: number): string | undefined;
  /** Off the event loop, and holding up nothing else if it hangs. What cannot be read is empty. */
  readInBackground(paths: readonly string[], maxBytes?: number): Promise<string[]>;
  /** Likewise, the NAME=value entries of a process that have these names. Undefined if it has none at all. */
  readVariables(pid: number, names: readonly string[]): Promise<string[] | undefined>;
  /** The program that a process runs. Undefined where it is gone, or closed to us. */
  executable(pid: number): string | undefined;
  /** Off the event loop, because the kernel takes locks, and moves tasks and pages. */
  write(path: string, text: string): Promise<void>;
  subfolders(folder: string, max?: number): string[];
  inode(folder: string): number | undefined;
  watchFolders(onOverflow: () => void): Watches;
  getAffinity(tid: number): CpuSet;
  /** The kernel silently cuts the mask down to the cpuset: read it back to know what was granted. */
  setAffinity(tid: number, cpus: CpuSet): void;
  /** For each list of thread ids, a line for each mask: the mask in hexadecimal, then its threads. */
  groupByMask(threadLists: readonly string[]): Promise<string[]>;
}

/** Three quarters of this is the most that exec takes. */
const MAX_ENVIRONMENT_BYTES = 8 * 2 ** 20;
/** Each write that waits for a kernel lock holds a thread. */
const writers = new Semaphore(8);

export const LINUX: Kernel = {
  clock: SYSTEM_CLOCK,
  read: (path, maxBytes = MAX_FILE_BYTES) => addon().readKernelFile(path, maxBytes),

  async readInBackground(paths, maxBytes = MAX_FILE_BYTES) {
    const answers = paths.length === 0 ? [] : await addon().readStarts(paths, maxBytes);
    return answers.map((answer) => (typeof answer === 'string' ? answer : ''));
  },

  async readVariables(pid, names) {
    const path = `/proc/${pid}/environ`;
    const [answer] = await addon().readVariables([path], MAX_ENVIRONMENT_BYTES, names);
    return typeof answer === 'string' ? answer.split('\0').slice(0, -1) : undefined;
  },

  executable(pid) {
    try {
      return readlinkSync(`/proc/${pid}/exe`);
    } catch {
      return undefined;
    }
  },

  async write(path, text) {
    const [answer] = await writers.run(() => addon().writeFiles([path], text));
    if (typeof answer !== 'number') return;
    const error = new Error(`${getSystemErrorName(-answer)}: cannot write ${path}`);
    throw Object.assign(error, { errno: -answer });
  },

  subfolders(folder, max = Infinity) {
    // A cgroup has dozens of files, and most have no children: two links say so at less cost.
    const links = unlessGone(() => statSync(folder, { throwIfNoEntry: false }))?.nlink ?? 2;
    return (links > 2 ? unlessGone(() => listFolders(folder, max)) : undefined) ?? [];
  },

  inode: (folder) => statSync(folder, { throwIfNoEntry: false })?.ino,
  watchFolders: (onOverflow) => new FolderWatches(onOverflow),
  getAffinity: (tid) => IdSet.parseMask(addon().getAffinity(tid)),

  setAffinity(tid, cpus) {
    addon().setAffinity(tid, cpus.toMask().slice(2));
  },

  groupByMask: async (lists) => (lists.length === 0 ? [] : addon().groupByMask(lists)),
};

function listFolders(folder: string, max: number): string[] {
  // An entry that fails would take the rest of Node's buffer with it.
  const entries = opendirSync(folder, { bufferSize: 1 });
  try {
    const names: string[] = [];
    for (let entry; names.length < max && (entry = nextEntry(entries));) {
      if (entry.isDirectory()) names.push(entry.name);
    }
    return names;
  } finally {
    entries.closeSync();
  }
}

/** /proc gives no type for a process or thread that is ending, so Node looks it up, and fails. */
function nextEntry(entries: Dir): Dirent | null {
  for (;;) {
    try {
      return entries.readSync();
    } catch (error) {
      if ((error as NodeJS.ErrnoException).syscall !== 'lstat' || !isGone(error)) throw error;
    }
  }
}
