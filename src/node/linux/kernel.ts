import { closeSync, constants, openSync, readdirSync, statSync, write } from 'node:fs';
import { promisify } from 'node:util';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import { addon } from './addon.ts';
import { SYSTEM_CLOCK, type Clock } from '../../base/clock.ts';
import { MAX_FILE_BYTES, unlessGone } from '../../base/files.ts';
import { FolderWatches } from './folder-watches.ts';

export type Watches = Pick<FolderWatches, 'add' | 'keepOnly'>;

/**
 * All that the daemon asks of the kernel about processes, threads, cgroups and time. Paths are in
 * /proc or a cgroup mount, and a failed call throws an error with its `errno`.
 * test/node/kernel.test.js holds the real one and the tests' fake to one contract.
 */
export interface Kernel {
  readonly clock: Clock;
  /** Undefined where the process or cgroup is gone. */
  read(path: string): string | undefined;
  /** Off the event loop, and holding up nothing else if it hangs. What cannot be read is empty. */
  readInBackground(paths: readonly string[]): Promise<string[]>;
  /** Asynchronous, because the kernel moves tasks and pages before it returns. */
  write(path: string, text: string): Promise<void>;
  subfolders(folder: string): string[];
  inode(folder: string): number | undefined;
  watchFolders(onOverflow: () => void): Watches;
  getAffinity(tid: number): CpuSet;
  /** The kernel silently cuts the mask down to the cpuset: read it back to know what was granted. */
  setAffinity(tid: number, cpus: CpuSet): void;
  /** For each list of thread ids, a line for each mask: the mask in hexadecimal, then its threads. */
  groupByMask(threadLists: readonly string[]): Promise<string[]>;
}

const writeAsync = promisify(write);

export const LINUX: Kernel = {
  clock: SYSTEM_CLOCK,
  read: (path) => addon().readKernelFile(path),

  async readInBackground(paths) {
    const answers = paths.length === 0 ? [] : await addon().readFiles(paths, MAX_FILE_BYTES);
    return answers.map((answer) => (typeof answer === 'string' ? answer : ''));
  },

  async write(path, text) {
    const fd = openSync(path, constants.O_WRONLY);
    try {
      await writeAsync(fd, text);
    } finally {
      closeSync(fd);
    }
  },

  subfolders(folder) {
    // A cgroup has dozens of files, and most have no children: two links say so at less cost.
    const links = unlessGone(() => statSync(folder, { throwIfNoEntry: false }))?.nlink ?? 2;
    const entries = links > 2 ? unlessGone(() => readdirSync(folder, { withFileTypes: true })) : [];
    return (entries ?? []).filter((entry) => entry.isDirectory()).map(({ name }) => name);
  },

  inode: (folder) => statSync(folder, { throwIfNoEntry: false })?.ino,
  watchFolders: (onOverflow) => new FolderWatches(onOverflow),
  getAffinity: (tid) => IdSet.parseMask(addon().getAffinity(tid)),

  setAffinity(tid, cpus) {
    addon().setAffinity(tid, cpus.toMask().slice(2));
  },

  groupByMask: async (lists) => (lists.length === 0 ? [] : addon().groupByMask(lists)),
};
