import { within, type Clock } from '../../base/clock.ts';

/** A source may be on a hung file server or in a stuck driver; a launch then goes on without it. */
const PATIENCE_MS = 1500;

/** Keeps one source current: one reading at a time, and nobody waits long for it. */
export class Refresh {
  #reading: Promise<void> | undefined;
  #startedAt = -Infinity;
  #endedAt = -Infinity;
  #wasSlow = false;

  /** `read` must not reject. */
  constructor(
    private readonly clock: Clock,
    private readonly read: () => Promise<void>,
  ) {}

  get isOverdue(): boolean {
    return this.#reading !== undefined && this.clock.now() - this.#startedAt >= PATIENCE_MS;
  }

  /** Starts a reading unless one is under way, and gives its end. */
  start(): Promise<void> {
    if (this.#reading) return this.#reading;
    this.#startedAt = this.clock.now();
    return (this.#reading = this.read().finally(() => {
      this.#wasSlow = this.isOverdue;
      this.#reading = undefined;
      this.#endedAt = this.clock.now();
    }));
  }

  /** Reads again if the last reading is older than this. */
  async ensure(maxAgeMs: number): Promise<void> {
    if (this.clock.now() - this.#endedAt >= maxAgeMs) void this.start();
    await this.wait();
  }

  /** For the reading under way, if any. A source that was slow last time is not waited for. */
  async wait(): Promise<void> {
    if (!this.#reading || this.#wasSlow || this.isOverdue) return;
    // Timers can fire a moment early, and whoever waited must find the source overdue.
    const leftMs = this.#startedAt + PATIENCE_MS + 5 - this.clock.now();
    await within(this.clock, leftMs, this.#reading);
  }
}
