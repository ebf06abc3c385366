import { watch, type FSWatcher } from 'node:fs';
import { isGone } from '../../base/files.ts';

/** The default of fs.inotify.max_queued_events, which sites only ever raise. */
const KERNEL_QUEUE_EVENTS = 16_384;

/**
 * Watches on a changing set of folders. Node drops the kernel's notice of a full queue, but an
 * overflow always comes with a whole queue of events at once, and we can count those.
 */
export class FolderWatches {
  readonly #watchers = new Map<string, FSWatcher>();
  #burst = 0;

  constructor(
    private readonly onOverflow: () => void,
    private readonly burstLimit = KERNEL_QUEUE_EVENTS / 2,
  ) {}

  get size(): number {
    return this.#watchers.size;
  }

  /**
   * Replaces any watch on the folder, which may be a new one of the same name. False where no
   * watch can be had, as when the user's limit is reached: the caller must then poll.
   */
  add(folder: string, onChange: (isEntry: boolean, name: string) => void): boolean {
    const previous = this.#watchers.get(folder);
    try {
      const watcher = watch(folder, { persistent: false }, (kind, name) => {
        this.#countEvent();
        onChange(kind === 'rename', name ?? '');
      });
      this.#watchers.set(folder, watcher.on('error', this.onOverflow));
      return true;
    } catch (error) {
      this.#watchers.delete(folder);
      return isGone(error);
    } finally {
      previous?.close();
    }
  }

  keepOnly(folders: ReadonlySet<string>): void {
    for (const [folder, watcher] of this.#watchers) {
      if (folders.has(folder)) continue;
      watcher.close();
      this.#watchers.delete(folder);
    }
  }

  #countEvent(): void {
    if (this.#burst++ > 0) return;
    setImmediate(() => {
      if (this.#burst >= this.burstLimit) this.onOverflow();
      this.#burst = 0;
    });
  }
}
