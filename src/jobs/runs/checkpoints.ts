import { Type, type Static } from '@sinclair/typebox';
import { RunSchema } from '../model/run.ts';
import { Serial } from '../../base/serial.ts';
import { JsonFolder } from '../../base/json-folder.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';
import { CountersSchema } from '../model/usage.ts';
import { migrateRun } from './migrate.ts';
import { withinBytes } from './quota.ts';

const ToldSchema = Type.Object({
  /** The codes that the job has had on its stderr: at an end, and while it ran. */
  reported: Type.Array(Type.String()),
  notified: Type.Array(Type.String()),
  /** Whether any of its tasks or ranks has asked the daemon for a binding. */
  hasCalled: Type.Boolean(),
});

export type Told = Static<typeof ToldSchema>;

/** By code, the trouble that has added up towards a first finding. */
const PendingSchema = Type.Record(
  Type.String(),
  Type.Object({ seconds: Type.Number(), lostCpuSeconds: Type.Optional(Type.Number()) }),
);

export type Pending = Static<typeof PendingSchema>;

const Stored = Type.Object({
  bootId: Type.String(),
  key: Type.String(),
  base: Type.Optional(Type.String()),
  inode: Type.Optional(Type.Integer()),
  /** As if it had ended when it was last measured. */
  job: RunSchema,
  told: Type.Optional(ToldSchema),
  pending: Type.Optional(PendingSchema),
  counters: Type.Optional(CountersSchema),
});

type Checkpoint = Static<typeof Stored>;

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
      if (checkpoint) found.push({ ...checkpoint, job: migrateRun(checkpoint.job) });
    }
    return found;
  }

  /** `name` is the run's id. */
  save(name: string, checkpoint: Checkpoint): void {
    const isQueued = this.#unsaved.has(name);
    this.#unsaved.set(name, checkpoint);
    if (isQueued) return;
    void this.#serial.run(() => {
      const latest = this.#unsaved.get(name) ?? checkpoint;
      this.#unsaved.delete(name);
      return this.#files.write(name, { ...latest, job: withinBytes(latest.job) });
    });
  }

  /** Only once the job is safe elsewhere. */
  remove(name: string, whenSafe: Promise<void>): void {
    void whenSafe.then(() => this.#serial.run(() => this.#files.remove(name)));
  }

  close(): Promise<void> {
    return this.#serial.idle();
  }
}
