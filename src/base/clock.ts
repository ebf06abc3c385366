import { setImmediate as nextTurn } from 'node:timers/promises';

/** About one launch. */
const SLICE_MS = 0.5;
/** A timer can fire a millisecond early, which must still be after its beat. */
const LATE_MS = 3;

export interface Clock {
  /** Milliseconds on a clock that never jumps. */
  now(): number;
  /** Milliseconds since 1970. */
  wallTime(): number;
  /** Gives the function that cancels it. A timer keeps no process alive. */
  after(ms: number, work: () => void): () => void;
  /** In a long loop, `if (clock.sliceIsOver()) await clock.giveWay()` lets launches through. */
  sliceIsOver(): boolean;
  giveWay(): Promise<void>;
}

let sliceStart = 0;

export const SYSTEM_CLOCK: Clock = {
  now: () => performance.now(),
  wallTime: Date.now,
  after(ms, work) {
    const timer = setTimeout(work, ms).unref();
    return () => {
      clearTimeout(timer);
    };
  },
  sliceIsOver: () => performance.now() - sliceStart > SLICE_MS,
  async giveWay() {
    await nextTurn();
    sliceStart = performance.now();
  },
};

/**
 * How long it is until the wall clock next shows a multiple of the period. A parallel job waits for
 * its slowest node, so periodic work costs it least if all nodes do it on the same beat.
 */
export function untilBeat(clock: Clock, periodMs: number, atLeastMs = 0): number {
  return atLeastMs + periodMs - ((clock.wallTime() + atLeastMs) % periodMs) + LATE_MS;
}

/** Whether there has been such a beat since `clock.now()` gave `since`. */
export function hasPassedBeat(clock: Clock, periodMs: number, since: number): boolean {
  return clock.wallTime() % periodMs < clock.now() - since;
}

/** What `work` gives, or undefined if that takes longer than `ms`. The work itself goes on. */
export function within<T>(clock: Clock, ms: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(ms, () => {
      resolve(undefined);
    });
    work.finally(cancel).then(resolve, reject);
  });
}
