import { createHash } from 'node:crypto';
import { Type, type Static } from '@sinclair/typebox';
import { JobSchema } from '../model/run.ts';
import { Serial } from '../../base/serial.ts';
import { JsonFolder } from '../../base/json-folder.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';

const Stored = Type.Object({
  bootId: Type.String(),
  key: Type.String(),
  base: Type.Optional(Type.String()),
  inode: Type.Optional(Type.Integer()),
  /** As if it had ended when it was last measured. */
  job: JobSchema,
  told: Type.Optional(
    Type.Object({
      reported: Type.Array(Type.String()),
      notified: Type.Array(Type.String()),
      hasCalled: Type.Boolean(),
    }),
  ),
});

export type Checkpoint = Static<typeof Stored>;
type Run = Pick<Checkpoint, 'bootId' | 'key' | 'inode'>;

/** What is known of each running job, kept on disk for the next daemon. No audit waits for it. */
export class Checkpoints {
  readonly #files: JsonFolder<typeof Stored>;
  readonly #serial = new Serial();
  /** A slow disk gets only the latest of each. */
  readonly #unsaved = new Map<string, Checkpoint>();

  constructor(folder: string, log: ThrottledLog) {
    this.#files = new JsonFolder(folder, Stored, log);
  }

  get error(): string | undefined {
    return this.#files.error;
  }

  async load(): Promise<Checkpoint[]> {
    const found: Checkpoint[] = [];
    for (const name of await this.#files.names()) {
      const checkpoint = await this.#files.read(name);
      if (checkpoint) found.push(checkpoint);
      else await this.#files.remove(name);
    }
    return found;
  }

  save(checkpoint: Checkpoint): void {
    const name = nameOf(checkpoint);
    const isQueued = this.#unsaved.has(name);
    this.#unsaved.set(name, checkpoint);
    if (isQueued) return;
    void this.#serial.run(() => {
      const latest = this.#unsaved.get(name) ?? checkpoint;
      this.#unsaved.delete(name);
      return this.#files.write(name, latest);
    });
  }

  /** Only once the job is safe elsewhere. */
  remove(run: Run, isSafe: Promise<boolean>): void {
    void this.#serial.run(async () => {
      if (await isSafe) await this.#files.remove(nameOf(run));
    });
  }

  close(): Promise<void> {
    return this.#serial.idle();
  }
}

function nameOf({ bootId, key, inode }: Run): string {
  return createHash('sha256').update([bootId, key, inode].join()).digest('hex').slice(0, 16);
}
