import { cyclic } from '../collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import { unlessProblem } from '../problem.ts';
import type { SlurmVersion } from './version.ts';

export const REQUEST_VARIABLE = 'SLURM_AFFINITY_BIND';

/** Step ids from here up stand for the batch, extern and interactive steps. */
const FIRST_SPECIAL_STEP = 0xff_ff_ff_f0;

export type Environment = Readonly<Partial<Record<string, string>>>;

/**
 * What Slurm tells a task about itself. The user can change all of it, so it may steer where
 * their task goes within its step, and nothing else.
 */
export class TaskEnvironment {
  #slurmList: string[] | undefined;

  constructor(readonly variables: Environment) {}

  get request(): string | undefined {
    const text = this.variables[REQUEST_VARIABLE]?.trim();
    return text === '' ? undefined : text;
  }

  get localId(): number | undefined {
    return this.#count('SLURM_LOCALID');
  }

  get localTasks(): number | undefined {
    return this.variables.SLURM_GTIDS?.split(',').length;
  }

  get cpusPerTask(): number | undefined {
    const cpus = this.#count('SLURM_CPUS_PER_TASK');
    return cpus === 0 ? undefined : cpus;
  }

  get oneThreadPerCore(): boolean {
    const { SLURM_CPU_BIND_TYPE: type = '' } = this.variables;
    return this.#count('SLURM_THREADS_PER_CORE') === 1 || type.includes('one_thread');
  }

  get bindsMemoryLocally(): boolean {
    return this.variables.SLURM_MEM_BIND_TYPE?.includes('local') ?? false;
  }

  /** For where no cgroup tells: whether srun started this task, not sbatch or salloc. */
  get isSrunTask(): boolean {
    return (this.#count('SLURM_STEP_ID') ?? Infinity) < FIRST_SPECIAL_STEP;
  }

  /** Whether this step carries the proxies of an `mpirun`, which start the real ranks. */
  get isLauncherStep(): boolean {
    const { SLURM_EXTERNAL_LAUNCHER: marked, OMPI_TOOL_NAME: openMpi } = this.variables;
    return marked !== undefined || openMpi !== undefined;
  }

  /** Before 23.11 nothing marks such a step, but each has exactly one task on every node. */
  mayBeLauncherStep(version: SlurmVersion): boolean {
    const tasks = this.#count('SLURM_STEP_NUM_TASKS');
    const onePerNode = tasks !== undefined && tasks === this.#count('SLURM_STEP_NUM_NODES');
    return onePerNode && !version.atLeast('23.11');
  }

  /** Where we bound the task, which outlives any state of ours. */
  get exportedCpus(): CpuSet | undefined {
    const cpus = unlessProblem((): CpuSet => IdSet.parse(this.variables.AFFINITY_CPUS ?? ''));
    return cpus?.isEmpty ? undefined : cpus;
  }

  /**
   * What the user's `--cpu-bind` was. The SPANK plugin saw the original. By the time of a
   * TaskProlog, all but a list of CPUs has become slurmd's own masks, which we know by their `0x`.
   */
  get askedOfSlurm(): 'cpu-list' | 'other' | 'nothing' {
    const { AFFINITY_ASKED_OF_SLURM: original, SLURM_CPU_BIND_TYPE: rewritten } = this.variables;
    const type = original ?? rewritten ?? '';
    if (!/m(ap|ask)_cpu:$/.test(type)) return type === '' ? 'nothing' : 'other';
    const isSlurmds =
      original === undefined && this.variables.SLURM_CPU_BIND_LIST?.startsWith('0x');
    return isSlurmds ? 'nothing' : 'cpu-list';
  }

  /** The CPUs to which Slurm's own list binds a task, where it has a list of CPUs. */
  slurmBinding(localId: number): CpuSet | undefined {
    const { SLURM_CPU_BIND_TYPE: type = '', SLURM_CPU_BIND_LIST: list = '' } = this.variables;
    const entry = cyclic((this.#slurmList ??= list.split(',')), localId);
    const cpus = unlessProblem((): CpuSet | undefined => {
      if (type.endsWith('mask_cpu:')) return IdSet.parseMask(entry);
      return type.endsWith('map_cpu:') ? IdSet.parse(entry) : undefined;
    });
    return cpus?.isEmpty ? undefined : cpus;
  }

  #count(name: string): number | undefined {
    const text = this.variables[name] ?? '';
    return /^\d{1,10}$/.test(text) ? Number(text) : undefined;
  }
}
