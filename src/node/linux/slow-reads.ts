import { Serial } from '../../base/serial.ts';
import type { Environment } from '../slurm/task-environment.ts';
import type { Kernel } from './kernel.ts';

const MAX_WAITING = 4096;
/** The prefixes of the variables that Slurm, launchers, GPUs and OpenMP use. */
const VARIABLE =
  /(?:^|\0)((?:SLURMD?|AFFINITY|OMPI|PRTE|(?:I_)?MPI|HYDRA|MV2|MVP|PALS|LOCAL|TORCHELASTIC|CUDA|ROCR|ZE|G?OMP|KMP)_\w+)=([^\0]*)/g;

/**
 * Reads of a process's environment, arguments or memory map. They wait for its memory lock, which
 * it can hold for ever, so each user gets one at a time and holds up only their own.
 */
export class SlowReads {
  readonly #users = new Map<number, { readonly serial: Serial; waiting: number }>();

  constructor(private readonly kernel: Kernel) {}

  isFree(uid: number): boolean {
    return !this.#users.has(uid);
  }

  /** Empty where the process is gone or closed to us, or too many of the user's reads are waiting. */
  async read(
    uid: number,
    pid: number,
    file: 'environ' | 'cmdline' | 'maps' | 'numa_maps',
  ): Promise<string> {
    const user = this.#users.get(uid) ?? { serial: new Serial(), waiting: 0 };
    if (user.waiting >= MAX_WAITING) return '';
    this.#users.set(uid, user);
    user.waiting++;
    try {
      const read = () => this.kernel.readInBackground([`/proc/${pid}/${file}`]);
      return (await user.serial.run(read)).join();
    } finally {
      if (--user.waiting === 0) this.#users.delete(uid);
    }
  }

  /** Those that it started with. Undefined where they are gone, as after it has set its title. */
  async variables(uid: number, pid: number): Promise<Environment | undefined> {
    const environ = await this.read(uid, pid, 'environ');
    if (!/(^|\0)\w+=/.test(environ)) return undefined;
    const pairs = [...environ.matchAll(VARIABLE)].map(([, name = '', value]) => [name, value]);
    // A copy: a slice of a string would keep the whole environment in memory.
    return structuredClone(Object.fromEntries(pairs)) as Environment;
  }
}
