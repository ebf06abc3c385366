/**
 * What a cause means and what mends it, in general. Prometheus keeps only its id: the wording with
 * the job's own numbers stays on the node.
 */
export interface Remedy {
  readonly why: string;
  readonly fix: string;
}

const remedy = (why: string, fix: string): Remedy => ({ why, fix });
const outsider = (who: string) =>
  remedy(
    `${who} took time on the job's CPUs. That was not the job's doing.`,
    'Nothing in the job. Tell an admin.',
  );
const FEWER_WORKERS = 'Start no more workers than the job has CPUs, or ask for more CPUs.';
const WRAP_RANKS = 'Start the ranks through affinity-rank, with mpirun --bind-to none.';

export const REMEDIES: ReadonlyMap<string, Remedy> = new Map(
  Object.entries({
    'pinning-variable': remedy(
      'A variable told OpenMP to pin its threads.',
      'Unset GOMP_CPU_AFFINITY, KMP_AFFINITY, OMP_PLACES and OMP_PROC_BIND.',
    ),
    'pinning-option': remedy('GROMACS pinned its own threads.', 'Run it with -pin off.'),
    'pinning-command': remedy(
      'The program was started through a command that pins it, such as taskset or numactl.',
      'Start it without that command.',
    ),
    'omp-keyword': remedy(
      'The keyword omp pinned the program, and its workers inherited one core.',
      'Remove omp from the spec.',
    ),
    'launcher-binding': remedy('The MPI launcher bound its ranks to too few cores.', WRAP_RANKS),
    'launcher-confined': remedy(
      'Slurm bound the MPI launcher, and its ranks inherited that.',
      'Set SLURM_CPU_BIND=none for the launcher.',
    ),
    'inherited-mask': remedy(
      "The workers inherited their parent's few CPUs.",
      'Do not pin the parent.',
    ),
    'task-too-narrow': remedy(
      'A task was bound to fewer CPUs than it had busy threads.',
      'Give each task more CPUs, or use --cpu-bind=none.',
    ),
    'step-too-small': remedy(
      "The step held only a few of the job's CPUs.",
      'Give srun its own --cpus-per-task.',
    ),
    'steps-overlap': remedy(
      'Two steps were bound to the same CPUs.',
      'Start each with srun --exact.',
    ),
    'memory-tied': remedy(
      'mem_local kept the threads away from the idle CPUs.',
      'Give the task more CPUs.',
    ),
    'thread-variable': remedy(
      'A variable asked for more threads than there were CPUs.',
      "Lower it to each process's share of the CPUs.",
    ),
    'thread-option': remedy(
      'An option of the program asked for more threads than there were CPUs.',
      "Lower it to each process's share of the CPUs.",
    ),
    'thread-call': remedy(
      'The program itself set more threads than there were CPUs.',
      'Lower the number in its call, such as torch.set_num_threads.',
    ),
    'default-threads': remedy(
      'Each process started a thread for every CPU.',
      "Limit its threads to each process's share of the CPUs, with the program's own setting.",
    ),
    'worker-option': remedy(
      'An option started more processes than there were CPUs.',
      FEWER_WORKERS,
    ),
    'sized-for-node': remedy(
      'The program started a worker for each CPU of the whole node.',
      "Have it count the job's CPUs, as Python's len(os.sched_getaffinity(0)) does.",
    ),
    'too-many-workers': remedy('There were more busy processes than CPUs.', FEWER_WORKERS),
    overcommit: remedy('A step had more tasks than the job had CPUs.', FEWER_WORKERS),
    'one-thread': remedy(
      'About one core was busy at a time.',
      'Ask for fewer CPUs and the same memory, or have the program use more cores.',
    ),
    'io-wait': remedy(
      "The job's CPUs waited for I/O.",
      'Use faster storage, or read and write in larger pieces.',
    ),
    'nothing-ran': remedy('Next to nothing ran.', 'End the job when its work is done.'),
    'node-unused': remedy(
      'The job started nothing on this node.',
      'Start the program with srun, or ask for fewer nodes.',
    ),
    'came-with-memory': remedy(
      'The idle cores came with the memory that the job asked for.',
      'Ask for less memory, if the job can do with less.',
    ),
    'came-with-node': remedy(
      'The job was given a whole node, and asked for less.',
      'Use a partition whose nodes are shared, and leave out --exclusive.',
    ),
    'larger-than-node': remedy(
      'The memory did not fit the NUMA node of its CPUs.',
      'Use CPUs on more NUMA nodes.',
    ),
    'file-cache': remedy('Cached files filled the local NUMA node.', 'Add mem_local to the spec.'),
    'pool-sized-early': remedy('OpenBLAS counted its CPUs before its rank was bound.', WRAP_RANKS),
    'never-opened': remedy(
      'No process used the idle GPUs.',
      'Ask only for the GPUs that the program uses.',
    ),
    'all-on-one-gpu': remedy(
      'All ranks used the same GPU.',
      'Have each rank choose its GPU by its local rank.',
    ),
    'fewer-tasks-than-gpus': remedy(
      'There were fewer tasks than GPUs.',
      'Start a task for each GPU, or ask for fewer GPUs.',
    ),
    'cpu-bound': remedy(
      "The job's CPUs could not feed its GPUs.",
      'Load the data with more workers, on more cores.',
    ),
    'far-binding': remedy(
      'A task ran far from its GPU, although the job had CPUs near it.',
      'Set SLURM_AFFINITY_BIND=auto, or auto,ranks under mpirun or torchrun.',
    ),
    'far-allocation': remedy(
      'The job had no CPUs near a GPU that it used.',
      'Ask for CPUs beside the GPUs, with --gres-flags=enforce-binding.',
    ),
    service: outsider('A system service'),
    login: outsider("A process in someone's login shell"),
    escaped: outsider('A process that escaped from another job'),
    job: outsider('A process of another job'),
    process: outsider('A process outside any job'),
    interrupts: outsider('The handling of interrupts'),
    hypervisor: outsider('The hypervisor'),
  }),
);
