import type { Obstacle } from '../../jobs/model/observed.ts';

/** A task that needs this many repairs, each soon after the last, is fighting us. */
const MAX_STRIKES = 6;
/** These two are multiples of the audit's interval. The pause doubles each time. */
const SOON = 5.5;
const FIRST_PAUSE = 30;
/** Fewer repairs than this are what a runtime's start-up takes. */
const RECURRING_REPAIRS = 4;

/** One task's history of repairs, in seconds. It says when to pause, and when to tell. */
export class Backoff {
  #repairs = 0;
  #strikes = 0;
  #pauses = 0;
  #pausedUntil = 0;
  #latest: number[] = [];

  constructor(private readonly interval: number) {}

  countRepair(now: number): void {
    const last = Math.max(this.#latest.at(-1) ?? -Infinity, this.#pausedUntil);
    this.#repairs++;
    this.#latest = [...this.#latest, now].slice(-RECURRING_REPAIRS);
    this.#strikes = now - last <= SOON * this.interval ? this.#strikes + 1 : 1;
    if (this.#strikes < MAX_STRIKES) return;
    this.#pausedUntil = now + FIRST_PAUSE * this.interval * 2 ** this.#pauses++;
  }

  pause(now: number): Obstacle | undefined {
    return now < this.#pausedUntil ? { kind: 'undone', repairs: MAX_STRIKES } : undefined;
  }

  /** Holds while the repairs keep coming: until two that were due have not been needed. */
  recurrence(now: number): Obstacle | undefined {
    const [first = now, last = now] = [this.#latest[0], this.#latest.at(-1)];
    const usualGap = (last - first) / (RECURRING_REPAIRS - 1);
    const recurs = this.#repairs >= RECURRING_REPAIRS && now - last <= 2 * usualGap + this.interval;
    return recurs ? { kind: 'recurring', repairs: this.#repairs } : undefined;
  }
}
