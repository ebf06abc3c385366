import type { Obstacle } from '../../audit/findings/drift.ts';

/** A task that needs this many repairs, each soon after the last, is fighting us. */
const MAX_STRIKES = 6;
const SOON_AUDITS = 5;
/** Doubles each time. */
const FIRST_PAUSE_AUDITS = 30;
/** Fewer repairs than this are what a runtime's start-up takes. */
const RECURRING_REPAIRS = 4;

/** One task's history of repairs, counted in audits. It says when to pause, and when to tell. */
export class Backoff {
  #repairs = 0;
  #strikes = 0;
  #pauses = 0;
  #pausedUntil = 0;
  #latest: number[] = [];

  countRepair(round: number): void {
    const last = Math.max(this.#latest.at(-1) ?? -Infinity, this.#pausedUntil);
    this.#repairs++;
    this.#latest = [...this.#latest, round].slice(-RECURRING_REPAIRS);
    this.#strikes = round - last <= SOON_AUDITS ? this.#strikes + 1 : 1;
    if (this.#strikes < MAX_STRIKES) return;
    this.#pausedUntil = round + FIRST_PAUSE_AUDITS * 2 ** this.#pauses++;
  }

  pause(round: number): Obstacle | undefined {
    return round < this.#pausedUntil ? { kind: 'undone', repairs: MAX_STRIKES } : undefined;
  }

  /** Holds while the repairs keep coming: until two that were due have not been needed. */
  recurrence(round: number): Obstacle | undefined {
    const [first = round, last = round] = [this.#latest[0], this.#latest.at(-1)];
    const usualGap = (last - first) / (RECURRING_REPAIRS - 1);
    const recurs = this.#repairs >= RECURRING_REPAIRS && round - last <= 2 * usualGap + 1;
    return recurs ? { kind: 'recurring', repairs: this.#repairs } : undefined;
  }
}
