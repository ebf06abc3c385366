import { untilBeat, type Clock } from './clock.ts';
import { messageOf } from './problem.ts';
import { Serial } from './serial.ts';
import type { ThrottledLog } from './throttled-log.ts';

/** The beat of all that is done seldom, so that every node does it in the same second. */
export const SLOW_BEAT_SECONDS = 30;
/** Slurm makes a job's cgroups one by one, and this lets it finish. */
const SOON_MS = 200;
/** The two clocks differ by this much in what they make of one beat. */
const SAME_BEAT_MS = 5;
const STUCK_MS = 30_000;

/** Gives what went wrong, if anything did. */
type Work = () => Promise<readonly string[] | undefined>;

/** One kind of periodic work. It never overlaps itself, and waits for no other. */
export class Duty {
  /** `lastAt` is in milliseconds since 1970. */
  cost = { runs: 0, seconds: 0, failures: 0, lastAt: undefined as number | undefined };
  failures: readonly string[] = [];
  readonly #serial = new Serial();
  #startedAt: number | undefined;

  constructor(
    private readonly name: string,
    private readonly work: Work,
    private readonly clock: Clock,
    private readonly log: ThrottledLog,
  ) {}

  get problem(): string | undefined {
    const ms = this.clock.now() - (this.#startedAt ?? Infinity);
    if (ms >= STUCK_MS) return `the ${this.name} has been running for ${Math.round(ms / 1000)} s`;
    const [first, ...more] = this.failures;
    return more.length > 0 ? `${first ?? ''} (and ${more.length} more)` : first;
  }

  /** Runs `work` between two runs of this duty. */
  exclusively<T>(work: () => Promise<T>): Promise<T> {
    return this.#serial.run(work);
  }

  /** Never rejects. */
  async run(): Promise<void> {
    const { clock, log, name } = this;
    const start = (this.#startedAt = clock.now());
    const failures = await this.exclusively(this.work).catch((err: unknown) => {
      log.write('error', {}, { err }, `${name} failed`);
      return [`the last ${name} failed: ${messageOf(err)}`];
    });
    this.failures = failures ?? [];
    this.#startedAt = undefined;
    this.cost = {
      runs: this.cost.runs + 1,
      seconds: this.cost.seconds + (clock.now() - start) / 1000,
      failures: this.cost.failures + Math.sign(this.failures.length),
      lastAt: clock.wallTime(),
    };
  }
}

interface Entry {
  readonly duty: Duty;
  readonly seconds: () => number;
  /** Whether it was asked to hurry while it ran. */
  isWanted?: boolean;
  next?: { readonly at: number; readonly cancel: () => void } | 'running' | undefined;
}

/** Runs all periodic work on the wall clock's beat. While there are no jobs, no timer runs. */
export class Scheduler {
  readonly #entries: Entry[] = [];
  #isClosed = false;

  constructor(
    private readonly clock: Clock,
    private readonly log: ThrottledLog,
    private readonly hasWork: () => boolean,
  ) {}

  get problem(): string | undefined {
    return this.#entries.find(({ duty }) => duty.problem)?.duty.problem;
  }

  every(name: string, seconds: () => number, work: Work): Duty {
    const duty = new Duty(name, work, this.clock, this.log);
    this.#entries.push({ duty, seconds });
    return duty;
  }

  /** Starts the duties that sleep. With `hurry`, the others do not wait for their beat either. */
  wake({ hurry = false } = {}): void {
    for (const entry of this.#entries) {
      if (hurry || !entry.next) this.#scheduleSoon(entry);
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#sleep();
    await Promise.all(this.#entries.map(({ duty }) => duty.exclusively(() => Promise.resolve())));
  }

  #sleep(): void {
    for (const entry of this.#entries) {
      if (entry.next === 'running') continue;
      entry.next?.cancel();
      entry.next = undefined;
    }
  }

  #scheduleSoon(entry: Entry): void {
    entry.isWanted = entry.next === 'running';
    this.#schedule(entry, Math.min(SOON_MS, 1000 * entry.seconds()));
  }

  #schedule(entry: Entry, delayMs: number): void {
    const [{ next }, at] = [entry, this.clock.now() + delayMs];
    if (this.#isClosed || next === 'running' || (next && next.at <= at + SAME_BEAT_MS)) return;
    next?.cancel();
    entry.next = { at, cancel: this.clock.after(delayMs, () => void this.#run(entry)) };
  }

  /** One duty may find the work that another saw no sign of, so each starts them all. */
  async #run(entry: Entry): Promise<void> {
    const { clock } = this;
    const start = clock.now();
    entry.next = 'running';
    await entry.duty.run();
    entry.next = undefined;
    if (entry.isWanted) this.#scheduleSoon(entry);
    const isBusy = this.#entries.some(({ next }) => next === 'running');
    if (!isBusy && !this.hasWork() && this.problem === undefined) {
      this.#sleep();
      return;
    }
    for (const other of this.#entries) {
      // A duty that overruns still leaves the event loop half of its time.
      const restMs = other === entry ? clock.now() - start : 0;
      this.#schedule(other, untilBeat(clock, 1000 * other.seconds(), restMs));
    }
  }
}
