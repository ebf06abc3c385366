import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import type { Writable } from 'node:stream';
import { nativeFile } from './addon.ts';

const SIGNAL_EXIT_BASE = 128;

/** A process that waits, before it becomes its program, until it has been bound. */
export class GatedTask {
  /** Its exit code, in a shell's terms. */
  readonly exited: Promise<number>;

  private constructor(
    private readonly child: ChildProcess,
    readonly pid: number,
  ) {
    this.exited = once(child, 'exit').then((result) => {
      const [code, signal] = result as [number | null, NodeJS.Signals];
      return code ?? SIGNAL_EXIT_BASE + constants.signals[signal];
    });
    // A task that was killed while it waited shows up in `exited`.
    this.#gate.on('error', () => undefined);
  }

  static async start(command: readonly string[]): Promise<GatedTask> {
    const child = spawn(nativeFile('affinity-hook'), ['exec', ...command], {
      stdio: ['inherit', 'inherit', 'inherit', 'pipe'],
    });
    await once(child, 'spawn');
    return new GatedTask(child, child.pid ?? 0);
  }

  release(directives: string): void {
    this.#gate.end(directives);
  }

  signal(signal: NodeJS.Signals): void {
    this.child.kill(signal);
  }

  get #gate(): Writable {
    return this.child.stdio[3] as Writable;
  }
}
