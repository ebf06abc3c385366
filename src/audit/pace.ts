import type { ObservedJob } from '../jobs/model/observed.ts';
import { hasPassedBeat, type Clock } from '../base/clock.ts';
import { PerRun } from './per-run.ts';
import type { Reading } from './usage-meter.ts';

/** The beat of all that is done seldom, so that every node does it in the same second. */
export const SLOW_BEAT_MS = 30_000;

/** Audits in which a job is looked at closely. The first is also the longest rest. */
const AFTER_START = 15;
const AFTER_CHANGE = 3;

/** A job's use of CPUs has changed if it differs by both of these from what it was. */
const CHANGE_IN_CPUS = 0.5;
const CHANGE_IN_SHARE = 0.2;

interface Entry {
  /** Close looks that are still owed to it. */
  owed: number;
  lookedAt: number;
  outline: string;
  reading: Reading | undefined;
  busyCpus: number | undefined;
}

/**
 * Decides which jobs an audit looks at closely. One in which nothing changes has settled, and rests
 * until the next slow beat, unless a cheap sign calls for a look before that.
 */
export class Pace {
  readonly #entries = new PerRun<Entry>();

  constructor(
    private readonly clock: Clock,
    private readonly intervalMs: () => number,
  ) {}

  keepOnly(jobs: readonly ObservedJob[]): void {
    this.#entries.keepOnly(jobs);
  }

  isResting(key: string): boolean {
    const entry = this.#entries.get(key);
    const restMs = Math.min(SLOW_BEAT_MS, AFTER_START * this.intervalMs());
    return entry?.owed === 0 && !hasPassedBeat(this.clock, restMs, entry.lookedAt);
  }

  /** The next audit looks at the job closely. */
  wake(key: string): void {
    this.#owe(key, 1);
  }

  noteUse(key: string, reading: Reading | undefined): void {
    const entry = this.#entries.get(key);
    if (!entry || !reading) return;
    const last = entry.reading;
    // Over a shorter time, the kernel's count is too coarse.
    if (last && reading.at - last.at < this.intervalMs() / 2) return;
    entry.reading = reading;
    if (!last) return;
    const busyCpus =
      (reading.usedCpuSeconds - last.usedCpuSeconds) / ((reading.at - last.at) / 1000);
    const usual = (entry.busyCpus ??= busyCpus);
    if (Math.abs(busyCpus - usual) < Math.max(CHANGE_IN_CPUS, CHANGE_IN_SHARE * usual)) return;
    entry.busyCpus = busyCpus;
    this.#owe(key, AFTER_CHANGE);
  }

  /** Before the job's `noteOutline`. */
  noteLook(job: ObservedJob): void {
    const lookedAt = this.clock.now();
    const entry = this.#entries.get(job.key);
    const unknown = { outline: '', reading: undefined, busyCpus: undefined };
    if (entry) Object.assign(entry, { lookedAt, owed: Math.max(0, entry.owed - 1) });
    else this.#entries.set(job, { owed: AFTER_START, lookedAt, ...unknown });
  }

  /** `outline` is any text that stays the same for as long as the job and its troubles do. */
  noteOutline(key: string, outline: string): void {
    const entry = this.#entries.get(key);
    if (!entry || entry.outline === outline) return;
    entry.outline = outline;
    this.#owe(key, AFTER_CHANGE);
  }

  #owe(key: string, looks: number): void {
    const entry = this.#entries.get(key);
    if (entry) entry.owed = Math.max(entry.owed, looks);
  }
}
