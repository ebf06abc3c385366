import { sum } from '../../base/collections.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import { isAlive, listThreads, readStatus } from '../../node/linux/procfs.ts';
import type { ProcessId, ProcessStatus } from '../../node/linux/procfs.ts';
import type { SlowReads } from '../../node/linux/slow-reads.ts';
import type { Parent, Program } from '../advice/program.ts';
import { isRuntimeLibrary, PINNING_VARIABLES, RUNTIME_VARIABLES } from '../advice/runtimes.ts';

/** `_` is the command that a shell ran, and outlives the `exec` of a wrapper such as taskset. */
const VARIABLES = new Set([...RUNTIME_VARIABLES, '_', 'AFFINITY_EXPORTED']);

const MAX_WORDS = 64;
const MAX_WORD_LENGTH = 200;
/** A JVM has some twenty threads of its own before the program's. */
const MAX_NAMES = 64;
const MAX_THREADS_NAMED = 256;
/** Some 4,000 ordinary processes. A user's further ones are unknown. */
const MAX_BYTES_PER_USER = 4 * 2 ** 20;

/** A program loads its libraries over time, so it is read again after 1 s, 2 s, 4 s and so on. */
const FIRST_REREAD_MS = 1000;
/** One whose threads come and go all the time is read this often, after its first few readings. */
const RESTLESS = { readings: 6, everyMs: 30_000 };

interface Entry {
  readonly uid: number;
  readonly startTime: number;
  program: Program | undefined;
  bytes: number;
  readings: number;
  readonly seenAt: number;
  readAt: number;
  isBeingRead: boolean;
}

/** What the busy processes are. Each is read in the background, and seldom. */
export class Programs {
  readonly #entries = new Map<number, Entry>();

  constructor(
    private readonly kernel: Kernel,
    private readonly slowReads: SlowReads,
  ) {}

  /** The process can make the first call wait for ever. Further calls then give what is known. */
  async read(process: ProcessId & { readonly uid: number }): Promise<Program | undefined> {
    const { pid, uid, startTime } = process;
    let entry = this.#entries.get(pid);
    if (entry?.startTime !== startTime) {
      const unread = { program: undefined, bytes: 0, readings: 0, readAt: 0, isBeingRead: false };
      this.#entries.set(
        pid,
        (entry = { uid, startTime, seenAt: this.kernel.clock.now(), ...unread }),
      );
    }
    const status = entry.isBeingRead ? undefined : readStatus(this.kernel, pid);
    if (!status || !this.#isDue(entry, status) || !this.#hasRoom(uid, 0)) return entry.program;

    entry.isBeingRead = true;
    try {
      const program = await this.#readProgram(uid, status);
      // As text, it is measured, and lets go of the long strings that its parts were cut from.
      const text = JSON.stringify(program);
      const bytes = 2 * text.length;
      if (isAlive(this.kernel, process) && this.#hasRoom(uid, bytes - entry.bytes)) {
        Object.assign(entry, { program: JSON.parse(text) as Program, bytes });
      }
    } finally {
      entry.isBeingRead = false;
      entry.readings++;
      entry.readAt = this.kernel.clock.now();
    }
    return entry.program;
  }

  /** All that have been read, of which some may have ended since. */
  get known(): Program[] {
    return [...this.#entries.values()].flatMap(({ program }) => program ?? []);
  }

  keepOnly(pids: ReadonlySet<number>): void {
    for (const pid of this.#entries.keys()) if (!pids.has(pid)) this.#entries.delete(pid);
  }

  #isDue({ program, readings, seenAt, readAt }: Entry, { name, threads }: ProcessStatus): boolean {
    const waitedMs = this.kernel.clock.now() - readAt;
    if (readings === 0 || waitedMs >= Math.max(FIRST_REREAD_MS, readAt - seenAt)) return true;
    const hasChanged = program?.name !== name || program.threads !== threads;
    return hasChanged && (readings < RESTLESS.readings || waitedMs >= RESTLESS.everyMs);
  }

  #hasRoom(uid: number, more: number): boolean {
    const kept = [...this.#entries.values()].map((entry) => (entry.uid === uid ? entry.bytes : 0));
    return sum(kept) + more < MAX_BYTES_PER_USER;
  }

  async #readProgram(uid: number, { pid, name, threads, parent }: ProcessStatus): Promise<Program> {
    const { kernel, slowReads } = this;
    const tids = listThreads(kernel, pid).slice(0, MAX_THREADS_NAMED);
    const names = await kernel.readInBackground(tids.map((id) => `/proc/${pid}/task/${id}/comm`));
    const own = {
      name,
      threads,
      threadNames: distinct(names.flatMap((comm) => comm.trimEnd().replace(/\d+$/, '') || [])),
      arguments: wordsIn(await slowReads.read(uid, pid, 'cmdline')),
      libraries: librariesIn(await slowReads.read(uid, pid, 'maps')),
      variables: variablesIn(await slowReads.read(uid, pid, 'environ')),
    };
    // Each worker would read its parent's maps again, and they tell only who obeyed such a variable.
    const withLibraries = PINNING_VARIABLES.some((variable) => variable in own.variables);
    return { ...own, parent: await this.#readParent(uid, parent, withLibraries) };
  }

  async #readParent(uid: number, pid: number, withLibraries: boolean): Promise<Parent | undefined> {
    const status = readStatus(this.kernel, pid);
    if (!status) return undefined;
    const read = async (file: 'cmdline' | 'maps') =>
      status.uid === uid ? this.slowReads.read(uid, pid, file) : '';
    return {
      pid,
      name: status.name,
      arguments: wordsIn(await read('cmdline')),
      libraries: withLibraries ? librariesIn(await read('maps')) : [],
    };
  }
}

function distinct(names: readonly string[]): string[] {
  return [...new Set(names)].slice(0, MAX_NAMES);
}

function wordsIn(cmdline: string): string[] {
  const words = cmdline.split('\0', MAX_WORDS).filter((word) => word !== '');
  // The end of a long path says more than its start.
  return words.map((word) => word.slice(-MAX_WORD_LENGTH));
}

function librariesIn(maps: string): string[] {
  const files = new Set(maps.match(/(?<=\/)[\w.+-]{1,64}\.so[\d.]{0,16}$/gm));
  return distinct([...files].filter(isRuntimeLibrary));
}

const ASSIGNMENT = new RegExp(
  `(?:^|\\0)(${[...VARIABLES].join('|')})=([^\\0]{0,${MAX_WORD_LENGTH}})`,
  'g',
);

function variablesIn(environ: string): Program['variables'] {
  const variables: Record<string, string> = {};
  // As for getenv, the first of two values counts.
  for (const [, name = '', value = ''] of environ.matchAll(ASSIGNMENT)) variables[name] ??= value;
  return variables;
}
