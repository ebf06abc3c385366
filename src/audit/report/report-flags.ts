import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../../base/problem.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';

/** The name that stands for every job. */
export const ALL_JOBS = 'all';

/**
 * A file beside the socket for each job that has something to be told. A healthy task's TaskEpilog
 * finds none, and ends without calling. native/hook/epilog.c has the same names.
 */
export class ReportFlags {
  readonly #folder: string;
  #raised = new Set<string>();

  constructor(
    socket: string,
    private readonly log: ThrottledLog,
  ) {
    this.#folder = `${socket}.reports`;
    this.#attempt(() => {
      mkdirSync(this.#folder, { recursive: true, mode: 0o711 });
      this.#raised = new Set(readdirSync(this.#folder));
    });
  }

  raise(name: string): void {
    if (this.#raised.has(name)) return;
    this.#attempt(() => {
      writeFileSync(join(this.#folder, name), '');
      this.#raised.add(name);
    });
  }

  /** Raises these and lowers all others. */
  keepOnly(names: ReadonlySet<string>): void {
    for (const name of names) this.raise(name);
    for (const name of [...this.#raised].filter((raised) => !names.has(raised))) {
      this.#raised.delete(name);
      this.#attempt(() => {
        rmSync(join(this.#folder, name), { force: true });
      });
    }
  }

  #attempt(work: () => void): void {
    try {
      work();
    } catch (error) {
      this.log.write(
        'error',
        { folder: this.#folder },
        { cause: messageOf(error) },
        'cannot flag reports',
      );
    }
  }
}
