import { addon } from './addon.ts';

/** Half of Node's pool of threads. Launches need the rest. */
const MAX_AT_ONCE = 2;

/**
 * Reads of a process's environment or memory map. They wait for its memory lock, which it can
 * hold for ever, so each user gets one at a time.
 */
export class SlowReads {
  readonly #busyUsers = new Set<number>();

  isFree(uid: number): boolean {
    return this.#busyUsers.size < MAX_AT_ONCE && !this.#busyUsers.has(uid);
  }

  /** Ask `isFree` first. Empty where the process is gone or closed to us. */
  async read(uid: number, pid: number, file: 'environ' | 'numa_maps'): Promise<string> {
    this.#busyUsers.add(uid);
    try {
      return (await addon().readFiles([`/proc/${pid}/${file}`])).join();
    } finally {
      this.#busyUsers.delete(uid);
    }
  }
}
