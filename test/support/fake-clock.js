import { setImmediate as nextTurn } from 'node:timers/promises';

/** A clock that moves only when it is told to. */
export class FakeClock {
  time = 0;
  /** Waits for work that is not on this clock, such as a read of a real file. */
  settle = () => undefined;
  #timers = new Set();

  now = () => this.time;
  wallTime = () => Date.UTC(2030, 0, 1) + this.time;
  sliceIsOver = () => false;
  giveWay = () => nextTurn();

  get pending() {
    return this.#timers.size;
  }

  after(ms, work) {
    const timer = { at: this.time + ms, work };
    this.#timers.add(timer);
    return () => this.#timers.delete(timer);
  }

  async advance(ms) {
    const end = this.time + ms;
    for (;;) {
      await nextTurn();
      await this.settle();
      await nextTurn();
      const [next] = [...this.#timers].sort((a, b) => a.at - b.at);
      if (!next || next.at > end) break;
      this.#timers.delete(next);
      this.pass(Math.max(0, next.at - this.time));
      next.work();
    }
    this.pass(Math.max(0, end - this.time));
  }

  /** Lets time go by with no timer firing, as costly work does. */
  pass(ms) {
    this.onPass?.(ms);
    this.time += ms;
  }
}
