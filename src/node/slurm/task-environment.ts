import { cyclic } from '../../base/collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import { unlessProblem } from '../../base/problem.ts';
import type { Variable } from './variables.ts';
import type { SlurmVersion } from './version.ts';

export const REQUEST_VARIABLE = 'SLURM_AFFINITY_BIND';

/** Lists what we set in a task, as `NAME=value` words, so that a step inside it can tell. */
export const EXPORTS_VARIABLE = 'AFFINITY_EXPORTED';

/** Step ids from here up stand for the batch, extern and interactive steps. */
const FIRST_SPECIAL_STEP = 0xff_ff_ff_f0;

const MAX_EXPORTS = 32;

export type Environment = Readonly<Partial<Record<Variable, string>>>;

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
    return this.isMarkedAsLauncherStep || this.looksLikeLauncherStep;
  }

  get isMarkedAsLauncherStep(): boolean {
    return (this.variables.SLURM_EXTERNAL_LAUNCHER ?? this.variables.OMPI_TOOL_NAME) !== undefined;
  }

  /** Open MPI 4 and Intel MPI mark nothing, but srun --external-launcher turns memory binding off. */
  get looksLikeLauncherStep(): boolean {
    return this.#hasOneTaskPerNode && this.variables.SLURM_MEM_BIND_TYPE === 'none';
  }

  /** The variable, if any, that makes the program choose CPUs by itself, and fail if it gets none. */
  get choosesOwnCpus(): string | undefined {
    const names = [
      'NCCL_IGNORE_CPU_AFFINITY',
      'ACCELERATE_CPU_AFFINITY',
      'SGLANG_SET_CPU_AFFINITY',
    ] as const;
    return names.find((name) => /^(1|y|yes|t|true|on)$/i.test(this.variables[name] ?? ''));
  }

  /** Before 23.11 nothing marks such a step, but each has exactly one task on every node. */
  mayBeLauncherStep(version: SlurmVersion): boolean {
    return this.#hasOneTaskPerNode && !version.atLeast('23.11');
  }

  /** The variables that still have the value which we gave an enclosing task. */
  get inheritedFromUs(): string[] {
    const words = this.variables[EXPORTS_VARIABLE]?.split(' ', MAX_EXPORTS) ?? [];
    return words.flatMap((word) => {
      const [, name = '', value] = /^(\w+)=(.*)$/.exec(word) ?? [];
      return value !== undefined && this.variables[name as Variable] === value ? [name] : [];
    });
  }

  /** A variable as the user set it. */
  ownValue(name: Variable): string | undefined {
    return this.inheritedFromUs.includes(name) ? undefined : this.variables[name];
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

  /** Whether `askedOfSlurm` is certain. */
  get knowsWhatWasAsked(): boolean {
    return this.variables.AFFINITY_ASKED_OF_SLURM !== undefined;
  }

  /** Whether Slurm has printed its binding, or memory or threads are tied to the CPUs by number. */
  get dependsOnSlurmsBinding(): boolean {
    const { SLURM_MEM_BIND_TYPE: memory = '', OMP_PLACES: places = '' } = this.variables;
    const { GOMP_CPU_AFFINITY: gnu = '', KMP_AFFINITY: intel = '' } = this.variables;
    const pinsThreads = gnu !== '' || /^\s*[{\d]/.test(places) || intel.includes('proclist');
    const printed = this.variables.SLURM_CPU_BIND_VERBOSE === 'verbose';
    return printed || pinsThreads || !['', 'none'].includes(memory);
  }

  /** Whether the user has said how Slurm is to lay the tasks out on the node. */
  get shapesSlurmsBinding(): boolean {
    const { SLURM_DISTRIBUTION: distribution = '' } = this.variables;
    const counts = ['THREADS_PER_CORE', 'NTASKS_PER_CORE', 'NTASKS_PER_SOCKET'] as const;
    return /:|plane/.test(distribution) || counts.some((name) => this.variables[`SLURM_${name}`]);
  }

  /** One where Slurm gave all tasks the same CPUs. */
  get slurmListLength(): number {
    return this.#entries.length;
  }

  /** The CPUs to which Slurm's own list binds a task, where it has a list of CPUs. */
  slurmBinding(localId: number): CpuSet | undefined {
    const { SLURM_CPU_BIND_TYPE: type = '' } = this.variables;
    const entry = cyclic(this.#entries, localId);
    const cpus = unlessProblem((): CpuSet | undefined => {
      if (type.endsWith('mask_cpu:')) return IdSet.parseMask(entry);
      return type.endsWith('map_cpu:') ? IdSet.parse(entry) : undefined;
    });
    return cpus?.isEmpty ? undefined : cpus;
  }

  get #entries(): string[] {
    return (this.#slurmList ??= (this.variables.SLURM_CPU_BIND_LIST ?? '').split(','));
  }

  get #hasOneTaskPerNode(): boolean {
    const tasks = this.#count('SLURM_STEP_NUM_TASKS');
    return tasks !== undefined && tasks === this.#count('SLURM_STEP_NUM_NODES');
  }

  #count(name: Variable): number | undefined {
    const text = this.variables[name] ?? '';
    return /^\d{1,10}$/.test(text) ? Number(text) : undefined;
  }
}
