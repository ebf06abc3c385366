import type { Clock } from './clock.ts';

/** A user's turn ends with the first piece of work that goes past this. */
const TURN_MS = 1;
/** After a turn that kept the event loop this long, its user waits as long again. */
const SLOW_MS = 5;

interface Queue {
  readonly waiting: (() => void)[];
  spentMs: number;
}

/**
 * Shares the event loop among users. Whatever a request can make costly must run in a turn, and
 * must take a new one after each wait: those that waited for the same thing resume together.
 */
export class Turns {
  readonly #queues = new Map<number, Queue>();
  #arrivals = 0;

  constructor(private readonly clock: Clock) {}

  /** A connection has been accepted, so more may be waiting behind it. */
  noteArrival(): void {
    this.#arrivals++;
  }

  /** Runs `work` at once if the user's turn has time left, and otherwise in a later one. */
  take<T>(uid: number, work: () => T): Promise<T> {
    const queue = this.#queues.get(uid) ?? this.#open(uid);
    return new Promise((resolve, reject) => {
      const run = () => {
        const start = this.clock.now();
        try {
          resolve(work());
        } catch (error) {
          reject(error instanceof Error ? error : new Error(String(error)));
        }
        queue.spentMs += this.clock.now() - start;
      };
      if (queue.spentMs < TURN_MS && queue.waiting.length === 0) run();
      else queue.waiting.push(run);
    });
  }

  #open(uid: number): Queue {
    const queue: Queue = { waiting: [], spentMs: 0 };
    this.#queues.set(uid, queue);
    void this.#serve(uid, queue);
    return queue;
  }

  async #serve(uid: number, queue: Queue): Promise<void> {
    do {
      await this.clock.giveWay();
      if (queue.spentMs >= TURN_MS) await this.#rest(queue.spentMs);
      queue.spentMs = 0;
      while (queue.spentMs < TURN_MS && queue.waiting.length > 0) queue.waiting.shift()?.();
    } while (queue.spentMs > 0);
    this.#queues.delete(uid);
  }

  /** Node accepts one connection in each pass of its loop. A rest lets those behind ours in. */
  async #rest(spentMs: number): Promise<void> {
    const { clock } = this;
    if (spentMs > SLOW_MS) return new Promise((resume) => clock.after(spentMs, resume));
    const end = clock.now() + spentMs;
    for (let seen = -1; seen !== this.#arrivals && clock.now() < end;) {
      seen = this.#arrivals;
      await clock.giveWay();
    }
  }
}
