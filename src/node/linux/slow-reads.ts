import { within } from '../../base/clock.ts';
import { sum } from '../../base/collections.ts';
import { countDropped } from '../../base/dropped.ts';
import { Serial } from '../../base/serial.ts';
import { clip } from '../../base/text.ts';
import type { Environment } from '../slurm/task-environment.ts';
import { LONG_VARIABLES, VARIABLES } from '../slurm/variables.ts';
import type { Kernel } from './kernel.ts';

const MAX_WAITING = 4096;
const PATIENCE_MS = 10_000;
const STUCK_MS = 1000;
const MAX_BYTES = { cmdline: 2 ** 16, environ: 2 ** 20, maps: 2 ** 20, numa_maps: 2 ** 21 };
/** The list of 56 MIG instances fits. A long variable has the 128 KiB that exec allows. */
const MAX_VALUE = 2560;
const MAX_LONG_VALUE = 2 ** 17;
/** What is read is parsed on the event loop, so a user waits a millisecond for each so many bytes. */
const BYTES_PER_MS = 2 ** 13;
const FREE_BYTES = 2 ** 16;

interface Queue {
  readonly serial: Serial;
  waiting: number;
  /** When the read that it is at began. */
  since: number;
}

/**
 * Reads of a process's environment, arguments or memory map. It can make them large, and can hold
 * their lock for ever, so each user gets one at a time and holds up only their own.
 */
export class SlowReads {
  readonly #users = new Map<number, Queue>();

  constructor(private readonly kernel: Kernel) {}

  /** Whether one of the user's processes holds up the reading of all of them. */
  isStuck(uid: number): boolean {
    return this.kernel.clock.now() - (this.#users.get(uid)?.since ?? Infinity) >= STUCK_MS;
  }

  /** The start of the file. Empty where the process is gone, closed to us, or does not answer. */
  async read(uid: number, pid: number, file: keyof typeof MAX_BYTES): Promise<string> {
    const read = () => this.kernel.readInBackground([`/proc/${pid}/${file}`], MAX_BYTES[file]);
    const [text = ''] = (await this.#inTurn(uid, read)) ?? [];
    if (Buffer.byteLength(text) < MAX_BYTES[file]) return text;
    countDropped('process_files');
    // A part of it would give a wrong picture of where the memory is.
    return file === 'numa_maps' ? '' : text;
  }

  /** The known ones that it started with. Undefined where all are gone, as after it has set its title. */
  async variables(uid: number, pid: number): Promise<Environment | undefined> {
    const entries = await this.#inTurn(uid, () => this.kernel.readVariables(pid, [...VARIABLES]));
    // A copy: a slice of a string would keep the whole of it in memory.
    return entries && structuredClone(Object.fromEntries(entries.map(nameAndValue)));
  }

  async #inTurn(uid: number, read: () => Promise<string[] | undefined>) {
    const { clock } = this.kernel;
    const user = this.#users.get(uid) ?? { serial: new Serial(), waiting: 0, since: clock.now() };
    const giveUpAt = clock.now() + PATIENCE_MS;
    const readAndRest = async () => {
      user.since = clock.now();
      const texts = clock.now() < giveUpAt ? await read() : undefined;
      const bytes = sum(texts?.map(({ length }) => length) ?? []);
      if (bytes > FREE_BYTES) {
        await new Promise<void>((resume) => clock.after(bytes / BYTES_PER_MS, resume));
      }
      return { texts };
    };
    let answer;
    if (user.waiting < MAX_WAITING) {
      this.#users.set(uid, user);
      user.waiting++;
      const done = user.serial.run(readAndRest).finally(() => {
        if (--user.waiting === 0) this.#users.delete(uid);
      });
      answer = await within(clock, PATIENCE_MS, done);
    }
    if (!answer) countDropped('process_reads');
    return answer?.texts;
  }
}

function nameAndValue(entry: string): [string, string] {
  const name = entry.slice(0, entry.indexOf('='));
  const value = entry.slice(name.length + 1);
  const limit = LONG_VARIABLES.has(name) ? MAX_LONG_VALUE : MAX_VALUE;
  if (value.length > limit) countDropped('variable_ends');
  return [name, clip(value, limit)];
}
