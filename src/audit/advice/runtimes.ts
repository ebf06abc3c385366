/** All that we know of each runtime. test/apps holds each entry to the real program. */
import { settingOf, type Knob, type Source } from './knobs.ts';
import type { Command, Program } from './program.ts';

export interface Runtime {
  readonly name: string;
  /** It is recognised by all of these that it has. `command` is tried on the first few words. */
  readonly command?: RegExp;
  readonly library?: RegExp;
  readonly thread?: RegExp;
  readonly variable?: string;
  /** Its signs are so weak that they count only where no other runtime is recognised. */
  readonly isLastResort?: boolean;
  /** What sizes its pool of threads. The first that is set wins. */
  readonly threads?: readonly Knob[];
  /** With none of them set, it starts a thread for each CPU of its mask, or of the whole node. */
  readonly unasked?: { readonly fills: 'mask' | 'node'; readonly knob: Knob };
  /** It starts all of those threads as it is loaded. */
  readonly startsAtLoad?: boolean;
  /** It splits each process into ranks, and `threads` counts the threads of one. */
  readonly ranks?: { readonly knob: Knob; readonly total: Knob };
  /** The function by which a program overrides all of them. */
  readonly call?: string;
  /** What sizes its pool of processes. */
  readonly workers?: readonly Knob[];
  /** Whether those work on one computation, and whether Slurm must count each as a task. */
  readonly startsRanks?: 'as-tasks' | 'in-one-task';
  /** How a program counts the CPUs that it may use, where the usual way counts the node's. */
  readonly countsCpus?: { readonly usual: string; readonly right: string };
  /** The variables that pin its threads, each with the values that do not. */
  readonly pinnedBy?: Readonly<Record<string, RegExp>>;
  readonly pinOption?: { readonly option: string; readonly on: string; readonly off: string };
  /** Who burns a CPU while waiting for the others. */
  readonly spins?: 'threads' | 'ranks';
}

const option = (...spellings: [string, ...string[]]): Knob => ({ option: spellings });
const variable = (name: string): Knob => ({ variable: name });

const OMP = variable('OMP_NUM_THREADS');
const MKL = variable('MKL_NUM_THREADS');
const BY_OMP = { fills: 'mask', knob: OMP } as const;
const OPENMP_PINS = {
  GOMP_CPU_AFFINITY: /^$/,
  OMP_PLACES: /^$/,
  OMP_PROC_BIND: /^(false)?$/i,
};
const NTOMP = option('-ntomp');
const GROMACS = {
  name: 'GROMACS',
  threads: [NTOMP, OMP],
  unasked: { fills: 'mask', knob: NTOMP },
  pinOption: { option: '-pin', on: 'on', off: 'off' },
  spins: 'threads',
} as const;
const JVM_CPUS = option('-XX:ActiveProcessorCount=');
const JVM_POOL = {
  ...option('-Djava.util.concurrent.ForkJoinPool.common.parallelism='),
  besides: 1,
};
const alsoIn = (name: string, ...knobs: Knob[]) =>
  knobs.flatMap((knob) => [knob, { ...knob, variable: name }]);
const PIGZ = option('-p', '--processes');
const PACKER = option('-T', '--threads');
const NUMBA = variable('NUMBA_NUM_THREADS');
const POLARS = variable('POLARS_MAX_THREADS');

/** Programs come before the libraries that they may have mapped. */
export const RUNTIMES: readonly Runtime[] = [
  { ...GROMACS, command: /^(gmx_mpi(_d)? (\S+ )?mdrun|mdrun_mpi)\b/ },
  {
    ...GROMACS,
    command: /^gmx(_d)? (\S+ )?mdrun\b/,
    ranks: { knob: option('-ntmpi'), total: option('-nt') },
  },
  {
    name: 'xz',
    command: /^xz /,
    threads: alsoIn('XZ_OPT', PACKER),
    unasked: { fills: 'mask', knob: PACKER },
  },
  { name: 'zstd', command: /^zstd /, threads: [PACKER, variable('ZSTD_NBTHREADS')] },
  { name: 'pigz', command: /^pigz /, threads: [PIGZ], unasked: { fills: 'node', knob: PIGZ } },
  { name: 'samtools', command: /^samtools /, threads: [option('-@', '--threads')] },
  {
    name: 'dask',
    command: /\bdask[ -]worker /,
    threads: [option('--nthreads')],
    workers: [option('--nworkers')],
  },
  { name: 'xargs', command: /^xargs /, workers: [option('-P', '--max-procs')] },
  {
    name: 'make',
    variable: 'MAKEFLAGS',
    workers: [{ ...option('-j'), variable: 'MAKEFLAGS', handedDown: true }],
  },
  {
    name: 'torchrun',
    command: /\b(torchrun|torch\.distributed\.run) /,
    workers: [option('--nproc-per-node', '--nproc_per_node')],
    startsRanks: 'in-one-task',
  },
  {
    name: 'mpirun',
    command: /^(mpirun|mpiexec|prterun|orterun)\S* /,
    workers: [option('-n', '-np', '--np')],
    startsRanks: 'as-tasks',
  },
  {
    name: "Java's common pool",
    library: /^libjvm\./,
    thread: /^ForkJoinPool\.co/,
    threads: alsoIn('JAVA_TOOL_OPTIONS', JVM_POOL, JVM_CPUS),
    unasked: { fills: 'mask', knob: JVM_POOL },
  },
  {
    name: 'Java',
    library: /^libjvm\./,
    threads: alsoIn('JAVA_TOOL_OPTIONS', JVM_CPUS),
    unasked: { fills: 'mask', knob: JVM_CPUS },
  },
  {
    name: 'PyTorch',
    library: /^libtorch_cpu\./,
    threads: [MKL, OMP],
    unasked: BY_OMP,
    call: 'torch.set_num_threads',
  },
  {
    name: 'Numba',
    library: /^(omppool|tbbpool|workqueue)\.cpython/,
    threads: [NUMBA],
    unasked: { fills: 'mask', knob: NUMBA },
  },
  {
    name: 'Polars',
    library: /^_?polars\w*\.abi3\./,
    threads: [POLARS],
    unasked: { fills: 'mask', knob: POLARS },
  },
  { name: 'MKL', library: /^libmkl_(rt|core)\./, threads: [MKL, OMP], unasked: BY_OMP },
  {
    name: 'OpenBLAS',
    library: /^lib(scipy_)?openblas/,
    threads: [variable('OPENBLAS_NUM_THREADS'), variable('GOTO_NUM_THREADS'), OMP],
    startsAtLoad: true,
    unasked: BY_OMP,
  },
  {
    name: 'data.table',
    library: /^data_?table\.so/,
    threads: [variable('R_DATATABLE_NUM_THREADS')],
  },
  {
    name: 'OpenMP',
    library: /^libgomp[.-]/,
    threads: [OMP],
    unasked: BY_OMP,
    pinnedBy: OPENMP_PINS,
    spins: 'threads',
  },
  {
    name: 'OpenMP',
    library: /^lib(omp|iomp5)[.-]/,
    threads: [OMP],
    unasked: BY_OMP,
    pinnedBy: {
      ...OPENMP_PINS,
      KMP_AFFINITY: /^(?!.*(compact|scatter|explicit|balanced|proclist))/,
    },
    spins: 'threads',
  },
  { name: 'MPI', library: /^libmpi(ch|_cray|_gnu\w*)?\./, spins: 'ranks' },
  // A Go program maps nothing that would give it away.
  { name: 'Go', variable: 'GOMAXPROCS', isLastResort: true, threads: [variable('GOMAXPROCS')] },
  {
    name: 'Python',
    command: /^python[\d.]* /,
    countsCpus: { usual: 'os.cpu_count()', right: 'len(os.sched_getaffinity(0))' },
  },
  {
    name: 'R',
    library: /^libR\.so/,
    countsCpus: { usual: 'detectCores()', right: 'length(parallel::mcaffinity())' },
  },
];

/** How many ranks a process was started with, by Open MPI, by MPICH and its kin, and by srun. */
const WORLD_SIZES = ['OMPI_COMM_WORLD_SIZE', 'PMI_SIZE', 'SLURM_STEP_NUM_TASKS'];

export const PINNING_VARIABLES = RUNTIMES.flatMap(({ pinnedBy = {} }) => Object.keys(pinnedBy));

/** The variables that this table reads. */
export const RUNTIME_VARIABLES: readonly string[] = [
  ...RUNTIMES.flatMap(({ threads = [], workers = [] }) =>
    [...threads, ...workers].flatMap((knob) => knob.variable ?? []),
  ),
  ...PINNING_VARIABLES,
  ...WORLD_SIZES,
  'OMP_WAIT_POLICY',
];

export function isRuntimeLibrary(file: string): boolean {
  return RUNTIMES.some(({ library }) => library?.test(file));
}

export function runtimesOf(program: Program): Runtime[] {
  const has = (pattern: RegExp | undefined, texts: readonly string[]) =>
    !pattern || texts.some((text) => pattern.test(text));
  const found = RUNTIMES.filter(
    ({ command, library, thread, variable }) =>
      has(command, [openingOf(program)]) &&
      has(library, program.libraries) &&
      has(thread, program.threadNames) &&
      (variable === undefined || variable in program.variables),
  );
  return found.filter(({ isLastResort }) => !isLastResort || found.length === 1);
}

/** A runtime, with the options and variables that it was given. */
export interface Started {
  readonly runtime: Runtime;
  readonly source: Source;
}

/** The runtime of its parent, if that is one that starts workers, and then its own. */
export function startedAs(program: Program): Started[] {
  const { parent = { name: '', arguments: [] }, variables } = program;
  const above = RUNTIMES.filter(
    ({ command, workers }) => workers && command?.test(openingOf(parent)),
  );
  return [
    ...above.map((runtime) => ({ runtime, source: { arguments: parent.arguments, variables } })),
    ...runtimesOf(program).map((runtime) => ({ runtime, source: program })),
  ];
}

/** The first words without their folders, as in "python dask worker ". */
function openingOf({ name, arguments: words }: Command): string {
  const opening = words.length === 0 ? [name] : words.slice(0, 4);
  return opening.map((word) => `${word.slice(word.lastIndexOf('/') + 1)} `).join('');
}

/**
 * Whether its threads or ranks spin while they wait for each other, so that one too many for the
 * CPUs holds all of them up. Independent workers that merely map such a library do not.
 */
export function spins(program: Program, busyThreads = program.threads): boolean {
  const { variables } = program;
  const isOneOfSeveral = WORLD_SIZES.some((name) => Number(variables[name]) > 1);
  const sleeps = /^passive$/i.test(variables.OMP_WAIT_POLICY ?? '');
  return runtimesOf(program).some(({ spins, command, threads = [] }) => {
    if (spins !== 'threads') return spins === 'ranks' && isOneOfSeveral;
    if (busyThreads < 2) return false;
    const size = threads.map((knob) => settingOf(knob, program)).find(Boolean)?.size;
    return command !== undefined || (size !== 1 && !sleeps);
  });
}
