import type { Kernel } from '../linux/kernel.ts';
import { findProcesses, isAlive, readRootsArguments, readStartTime } from '../linux/procfs.ts';
import type { ProcessId } from '../linux/procfs.ts';
import { parseSlurmdArguments, type SlurmdArguments } from '../slurm/slurmd-arguments.ts';

/** The command line of this node's slurmd. The last one seen holds while slurmd restarts. */
export class RunningSlurmd {
  arguments: SlurmdArguments | undefined;
  #processes: ProcessId[] = [];

  constructor(private readonly kernel: Kernel) {}

  /** Searches all processes only where the known ones have ended. True if the arguments changed. */
  async refresh(): Promise<boolean> {
    const { kernel } = this;
    if (this.#processes.length > 0 && this.#processes.every((p) => isAlive(kernel, p))) {
      return false;
    }
    const found = new Map<string, SlurmdArguments>();
    this.#processes = [];
    for (const pid of await findProcesses(kernel, 'slurmd')) {
      const startTime = readStartTime(kernel, pid);
      const [program, ...words] = await readRootsArguments(kernel, pid);
      const parsed = program ? parseSlurmdArguments(words) : undefined;
      if (!parsed || startTime === undefined) continue;
      this.#processes.push({ pid, startTime });
      found.set(JSON.stringify(parsed), parsed);
    }
    if (found.size === 0) return false;
    const before = JSON.stringify(this.arguments);
    // Several slurmds on one host speak for different nodes, so none speaks for the host.
    this.arguments = found.size === 1 ? [...found.values()][0] : undefined;
    return JSON.stringify(this.arguments) !== before;
  }
}
