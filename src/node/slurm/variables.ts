/**
 * Every variable of a job that we read. The rest stays with the user. native/hook/variables.h is
 * made from this file: after a change, run `npx vitest run test/node/variables.test.js --update`.
 */
const names = <const Names extends string[]>(...list: Names) => list;

/** They bear on a program's binding, whoever starts it. */
export const OF_PROGRAMS = [
  names('OMP_NUM_THREADS', 'OMP_PLACES', 'OMP_PROC_BIND', 'GOMP_CPU_AFFINITY', 'KMP_AFFINITY'),
  names('CUDA_VISIBLE_DEVICES', 'CUDA_DEVICE_ORDER', 'ROCR_VISIBLE_DEVICES', 'SLURM_STEP_GPUS'),
  names('ZE_AFFINITY_MASK', 'ZE_FLAT_DEVICE_HIERARCHY', 'UCX_NET_DEVICES', 'FI_TCP_IFACE'),
  names('FI_VERBS_DEVICE_NAME', 'FI_VERBS_IFACE', 'FI_CXI_DEVICE_NAME', 'HIP_VISIBLE_DEVICES'),
].flat();

const OF_BOTH = [
  names('SLURM_AFFINITY_BIND', 'SLURM_STEP_ID', 'SLURM_LOCALID', 'SLURM_NODEID', 'SLURMD_NODENAME'),
  names('SLURM_JOB_USER', 'SLURM_JOB_ACCOUNT', 'SLURM_JOB_PARTITION', 'SLURM_JOB_QOS'),
  names('SLURM_HET_SIZE'),
].flat();

/** What the hook and the plugin send with a task. */
export const OF_TASKS = [
  OF_PROGRAMS,
  OF_BOTH,
  names('SLURM_GTIDS', 'SLURM_STEP_NUM_TASKS', 'SLURM_STEP_NUM_NODES', 'SLURM_CPUS_PER_TASK'),
  names('SLURM_THREADS_PER_CORE', 'SLURM_NTASKS_PER_CORE', 'SLURM_NTASKS_PER_SOCKET'),
  names('SLURM_CPU_BIND_TYPE', 'SLURM_CPU_BIND_LIST', 'SLURM_CPU_BIND_VERBOSE'),
  names('AFFINITY_ASKED_OF_SLURM', 'SLURM_MEM_BIND_TYPE', 'SLURM_DISTRIBUTION'),
  names('NCCL_IGNORE_CPU_AFFINITY', 'ACCELERATE_CPU_AFFINITY', 'SGLANG_SET_CPU_AFFINITY'),
  names('SLURM_EXTERNAL_LAUNCHER', 'OMPI_TOOL_NAME', 'SLURMD_TRES_BIND', 'AFFINITY_GPU_FILES'),
].flat();

/** What affinity-rank sends besides. */
export const OF_RANKS = [
  names('LOCAL_RANK', 'LOCAL_WORLD_SIZE', 'LOCAL_SIZE', 'TORCHELASTIC_RUN_ID', 'RANK', 'NODE_RANK'),
  names('OMPI_COMM_WORLD_LOCAL_RANK', 'OMPI_COMM_WORLD_LOCAL_SIZE'),
  names('MV2_COMM_WORLD_LOCAL_RANK', 'MV2_COMM_WORLD_LOCAL_SIZE'),
  names('MVP_COMM_WORLD_LOCAL_RANK', 'MVP_COMM_WORLD_LOCAL_SIZE'),
  names('PALS_LOCAL_RANKID', 'PALS_LOCAL_SIZE', 'MPI_LOCALRANKID', 'MPI_LOCALNRANKS'),
  names('SLURM_JOB_GPUS', 'AFFINITY_EXPORTED'),
].flat();

/** What the Prolog and the TaskEpilog send. */
export const OF_JOBS = [
  OF_BOTH,
  names('SLURM_ARRAY_JOB_ID', 'SLURM_ARRAY_TASK_ID', 'SLURM_HET_JOB_ID', 'SLURM_HET_JOB_OFFSET'),
  names('SLURM_JOB_NUM_NODES', 'SLURM_AFFINITY_REPORT'),
  names('SLURM_JOB_STDOUT', 'SLURM_JOB_STDERR', 'AFFINITY_STDERR'),
].flat();

/** What no client sends, and the daemon reads from a running process. */
const OF_PROCESSES = [
  names('AFFINITY_CPUS', 'SLURM_PTY_PORT', 'SLURM_RESTART_COUNT', 'I_MPI_ROOT'),
  names('I_MPI_PIN', 'I_MPI_PIN_DOMAIN', 'I_MPI_PIN_PROCESSOR_LIST', 'I_MPI_PIN_ORDER'),
  names('OMPI_MCA_hwloc_base_binding_policy', 'OMPI_MCA_rmaps_base_mapping_policy'),
  names('OMPI_MCA_hwloc_default_binding_policy', 'OMPI_MCA_rmaps_default_mapping_policy'),
  names('PRTE_MCA_hwloc_default_binding_policy', 'PRTE_MCA_rmaps_default_mapping_policy'),
  names('PRTE_MCA_hwloc_base_binding_policy', 'PRTE_MCA_rmaps_base_mapping_policy'),
  names('PRTE_MCA_bindto', 'PRTE_MCA_bind_to', 'PRTE_MCA_mapby', 'PRTE_MCA_map_by'),
  names('HYDRA_BINDING'),
  names('SLURM_NTASKS', 'SLURM_NTASKS_PER_NODE', 'SLURM_CPUS_ON_NODE', 'SLURM_CPUS_PER_GPU'),
  names('SLURM_MEM_PER_CPU', 'SLURM_MEM_PER_NODE'),
].flat();

export const VARIABLES = new Set([OF_TASKS, OF_RANKS, OF_JOBS, OF_PROCESSES].flat());

export type Variable = typeof VARIABLES extends Set<infer Name> ? Name : never;

/** They have an entry for each task. Whoever reads one keeps only what it means. */
export const LONG_VARIABLES = new Set<string>([
  'SLURM_AFFINITY_BIND',
  'SLURM_CPU_BIND_LIST',
  'SLURM_GTIDS',
] satisfies Variable[]);
