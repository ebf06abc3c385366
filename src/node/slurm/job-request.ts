import type { Environment } from './task-environment.ts';

/** What a job asked sbatch for, as its variables say. An option that it left out is undefined. */
export interface JobRequest {
  readonly nodes: number;
  readonly tasks: number | undefined;
  readonly tasksPerNode: number | undefined;
  readonly cpusPerTask: number | undefined;
  /** In MiB. One of them may be the site's default. */
  readonly memPerCpu: number | undefined;
  readonly memPerNode: number | undefined;
  /** What it was given here, and is charged memory for. */
  readonly cpus: number;
}

/** Undefined also where its CPUs follow from its GPUs, which --cpus-per-task cannot change. */
export function requestIn(variables: Environment): JobRequest | undefined {
  const number = (text = '') => (/^[1-9]\d{0,8}$/.test(text) ? Number(text) : undefined);
  const cpus = number(variables.SLURM_CPUS_ON_NODE);
  if (cpus === undefined || variables.SLURM_CPUS_PER_GPU !== undefined) return undefined;
  return {
    nodes: number(variables.SLURM_JOB_NUM_NODES) ?? 1,
    tasks: number(variables.SLURM_NTASKS),
    tasksPerNode: number(variables.SLURM_NTASKS_PER_NODE),
    cpusPerTask: number(variables.SLURM_CPUS_PER_TASK),
    memPerCpu: number(variables.SLURM_MEM_PER_CPU),
    memPerNode: number(variables.SLURM_MEM_PER_NODE),
    cpus,
  };
}

export function tasksOnNode({ nodes, tasks = nodes, tasksPerNode }: JobRequest): number {
  return tasksPerNode ?? Math.ceil(tasks / nodes);
}

export function cpusAskedFor(request: JobRequest): number {
  return tasksOnNode(request) * (request.cpusPerTask ?? 1);
}

export function memoryOf({ memPerNode, memPerCpu, cpus }: JobRequest): number | undefined {
  return memPerNode ?? (memPerCpu === undefined ? undefined : memPerCpu * cpus);
}
