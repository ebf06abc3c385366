import { readUptime, secondsOf } from '../linux/cpu-time.ts';
import type { Kernel } from '../linux/kernel.ts';
import { findProcesses, isAlive, readRootsArguments, readStartTime } from '../linux/procfs.ts';
import type { ProcessId } from '../linux/procfs.ts';
import { parseSlurmdArguments, type SlurmdArguments } from '../slurm/slurmd-arguments.ts';

/** Debian's is slurmd-wlm. The kernel marks a program that has been replaced or removed. */
const PROGRAM = /\/slurmd(?:-[\w.-]+)?( \(deleted\))?$/;

export interface Slurmd extends ProcessId {
  /** Undefined where several slurmds run: they speak for different nodes, so none for the host. */
  readonly arguments: SlurmdArguments | undefined;
  /** Undefined where that is not a file named slurmd. */
  readonly program: string | undefined;
  readonly wasReplaced: boolean;
  /** On the wall clock. */
  readonly startedAt: number;
}

/** This node's slurmd. */
export class RunningSlurmd {
  /** It holds while slurmd restarts. */
  last: Slurmd | undefined;
  isRunning = false;
  #processes: ProcessId[] = [];

  constructor(private readonly kernel: Kernel) {}

  /** Searches all processes only where the known ones have ended. True if slurmd came or went. */
  async refresh(): Promise<boolean> {
    const { kernel } = this;
    if (this.isRunning && this.#processes.every((one) => isAlive(kernel, one))) return false;
    const named: Slurmd[] = [];
    for (const pid of await findProcesses(kernel, 'slurmd')) named.push(...(await this.#read(pid)));
    // Any user can give a set-uid program the name, through a link.
    const genuine = named.filter(({ program, wasReplaced }) => program ?? wasReplaced);
    const found = genuine.length > 0 ? genuine : named;
    this.#processes = found;
    const before = JSON.stringify([this.isRunning, this.last?.startTime, this.last?.arguments]);
    const [oldest] = found.sort((a, b) => a.startTime - b.startTime);
    const isAlone = new Set(found.map((one) => JSON.stringify(one.arguments))).size === 1;
    this.isRunning = oldest !== undefined;
    if (oldest) this.last = isAlone ? oldest : { ...oldest, arguments: undefined };
    return JSON.stringify([this.isRunning, this.last?.startTime, this.last?.arguments]) !== before;
  }

  async #read(pid: number): Promise<Slurmd[]> {
    const { kernel } = this;
    const startTime = readStartTime(kernel, pid);
    const [title, ...words] = await readRootsArguments(kernel, pid);
    const parsed = title ? parseSlurmdArguments(words) : undefined;
    if (!parsed || startTime === undefined) return [];
    const path = kernel.executable(pid) ?? '';
    const [name, deleted] = PROGRAM.exec(path) ?? [];
    const wasReplaced = deleted !== undefined;
    const program = name === undefined || wasReplaced ? undefined : path;
    const ageSeconds = readUptime(kernel) - secondsOf(startTime);
    const startedAt = kernel.clock.wallTime() - 1000 * ageSeconds;
    const [variable] = (await kernel.readVariables(pid, ['SLURM_CONF'])) ?? [];
    const slurmConf = parsed.slurmConf ?? /^SLURM_CONF=(\/.*)/.exec(variable ?? '')?.[1];
    return [
      { pid, startTime, arguments: { ...parsed, slurmConf }, program, wasReplaced, startedAt },
    ];
  }
}
