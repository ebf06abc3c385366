import type { ObservedJob } from '../jobs/model/observed.ts';

type Run = Pick<ObservedJob, 'key' | 'inode'>;

/** What is kept about each running job. A requeued job has the same key, and starts afresh. */
export class PerRun<Value> {
  readonly #entries = new Map<string, { readonly inode: Run['inode']; readonly value: Value }>();

  get(key: string): Value | undefined {
    return this.#entries.get(key)?.value;
  }

  set({ key, inode }: Run, value: Value): Value {
    this.#entries.set(key, { inode, value });
    return value;
  }

  delete(key: string): void {
    this.#entries.delete(key);
  }

  keepOnly(jobs: readonly Run[]): void {
    const inodes = new Map(jobs.map(({ key, inode }) => [key, inode]));
    for (const [key, { inode }] of this.#entries) {
      if (!inodes.has(key) || inodes.get(key) !== inode) this.#entries.delete(key);
    }
  }
}
