import { untilBeat, type Clock } from '../base/clock.ts';
import { messageOf } from '../base/problem.ts';
import { Serial } from '../base/serial.ts';
import type { ThrottledLog } from '../base/throttled-log.ts';

/** How soon the first audit follows a job's arrival on an idle node. */
const WAKE_MS = 200;
/** An audit that has run this long is stuck. */
const STUCK_MS = 30_000;

export interface AuditCost {
  readonly audits: number;
  readonly seconds: number;
  readonly failures: number;
  /** Milliseconds since 1970. */
  readonly lastAt: number | undefined;
}

export interface LoopParts {
  readonly clock: Clock;
  readonly log: ThrottledLog;
  /** Gives what went wrong. */
  readonly audit: () => Promise<string[]>;
  readonly hasWork: () => boolean;
  readonly intervalMs: () => number;
}

/** Runs audits on the wall clock's beat while there is work, and sleeps while there is none. */
export class AuditLoop {
  cost: AuditCost = { audits: 0, seconds: 0, failures: 0, lastAt: undefined };
  readonly #serial = new Serial();
  #failures: readonly string[] = [];
  #startedAt: number | undefined;
  #cancel: (() => void) | undefined;
  #isClosed = false;

  constructor(private readonly parts: LoopParts) {}

  /** What is wrong with the audits, if anything. */
  get problem(): string | undefined {
    const ms = this.parts.clock.now() - (this.#startedAt ?? Infinity);
    if (ms >= STUCK_MS) return `an audit has been running for ${Math.round(ms / 1000)} s`;
    const [first, ...more] = this.#failures;
    return more.length > 0 ? `${first ?? ''} (and ${more.length} more)` : first;
  }

  /** The stores and the cgroup watches call this on every change. */
  wake(): void {
    this.#schedule(Math.min(WAKE_MS, this.parts.intervalMs()));
  }

  /** Runs `work` between two audits. */
  exclusively<T>(work: () => Promise<T>): Promise<T> {
    return this.#serial.run(work);
  }

  async auditNow(): Promise<void> {
    const { clock, log, audit } = this.parts;
    const start = (this.#startedAt = clock.now());
    this.#failures = await this.exclusively(audit).catch((err: unknown) => {
      log.write('error', {}, { err }, 'audit failed');
      return [`the last audit failed: ${messageOf(err)}`];
    });
    this.#startedAt = undefined;
    this.cost = {
      audits: this.cost.audits + 1,
      seconds: this.cost.seconds + (clock.now() - start) / 1000,
      failures: this.cost.failures + Math.sign(this.#failures.length),
      lastAt: clock.wallTime(),
    };
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#cancel?.();
    await this.#serial.idle();
  }

  #schedule(delayMs: number): void {
    if (this.#cancel || this.#isClosed) return;
    this.#cancel = this.parts.clock.after(delayMs, () => void this.#tick());
  }

  async #tick(): Promise<void> {
    const { clock, hasWork, intervalMs } = this.parts;
    const start = clock.now();
    await this.auditNow();
    this.#cancel = undefined;
    if (!hasWork() && this.#failures.length === 0) return;
    // An audit that overruns still leaves the event loop half of its time.
    this.#schedule(untilBeat(clock, intervalMs(), clock.now() - start));
  }
}
