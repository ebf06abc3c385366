import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { Clock } from '../../base/clock.ts';

const TIMEOUT_MS = 10_000;
const RETRY_MS = 600_000;
const KEPT_USERS = 16_384;

/** In a process of its own, as the site's directory may not answer. */
export async function askSystemForUser(uid: number): Promise<string | undefined> {
  const options = { timeout: TIMEOUT_MS, killSignal: 'SIGKILL' } as const;
  const { stdout } = await promisify(execFile)('getent', ['passwd', String(uid)], options);
  return /^[^:\n]{1,64}(?=:)/.exec(stdout)?.[0];
}

/** The name of each uid, by the system's or the Prolog's word. A task's is never taken. */
export class UserNames {
  readonly #names = new Map<number, { name?: string | undefined; askedAt: number }>();

  constructor(
    private readonly clock: Clock,
    private readonly ask: typeof askSystemForUser,
  ) {}

  learn(uid: number, name: string): void {
    this.#names.set(uid, { name, askedAt: this.clock.now() });
  }

  /** Never waits: a name that is not known yet is asked for, and given next time. */
  readonly of = (uid: number): string | undefined => {
    const known = this.#names.get(uid);
    if (known && (known.name ?? this.clock.now() - known.askedAt < RETRY_MS)) return known.name;
    if (this.#names.size >= KEPT_USERS) this.#names.clear();
    this.#names.set(uid, { askedAt: this.clock.now() });
    this.ask(uid).then(
      (name) => {
        if (name !== undefined) this.learn(uid, name);
      },
      () => undefined,
    );
    return undefined;
  };
}
