import type { Log } from './log.ts';

const FIRST_SILENCE_MS = 60_000;
const KEPT_SUBJECTS = 4096;

/**
 * For what can happen once for each task, or for ever. A subject gets one line, then a minute of
 * silence, and twice as long after each further line. `repeats` counts the lines left out.
 */
export class ThrottledLog {
  readonly #subjects = new Map<string, { until: number; silenceMs: number; repeats: number }>();

  constructor(
    private readonly log: Log,
    private readonly now: () => number,
  ) {}

  /** Lines are alike where their message and `subject` are. */
  write(level: keyof Log, subject: object, fields: object, message: string): void {
    const [key, now] = [message + JSON.stringify(subject), this.now()];
    const last = this.#subjects.get(key);
    if (last && now < last.until) {
      last.repeats++;
      return;
    }
    const goesOn = last && now < last.until + last.silenceMs;
    const silenceMs = goesOn ? 2 * last.silenceMs : FIRST_SILENCE_MS;
    this.#subjects.delete(key);
    this.#subjects.set(key, { until: now + silenceMs, silenceMs, repeats: 0 });
    const [oldest = key] = this.#subjects.keys();
    if (this.#subjects.size > KEPT_SUBJECTS) this.#subjects.delete(oldest);
    const repeats = last?.repeats === 0 ? undefined : last?.repeats;
    this.log[level]({ ...subject, ...fields, repeats }, message);
  }
}
