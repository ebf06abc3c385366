import { gpuAtSlurmIndex, gpuWithUuid, MAX_GPUS, type Gpu } from '../topology/devices.ts';
import type { Machine } from './machine.ts';
import type { Environment } from './task-environment.ts';

/** A GPU that a task can use, and what the task's runtime calls it. */
export interface VisibleGpu {
  readonly gpu: Gpu;
  readonly name: string;
}

/** The variables that `visibleGpus` reads. */
export const GPU_VARIABLES = [
  'CUDA_VISIBLE_DEVICES',
  'ROCR_VISIBLE_DEVICES',
  'SLURM_STEP_GPUS',
  'SLURM_JOB_GPUS',
  'SLURMD_TRES_BIND',
  'AFFINITY_GPU_FILES',
] as const;

export interface GpuContext {
  readonly variables: Environment;
  readonly underSlurm: boolean;
}

/** Whether Slurm gave each task GPUs of its own, as with `--gpus-per-task` or `--gpu-bind`. */
export function isPairedBySlurm({ SLURMD_TRES_BIND: binding = '' }: Environment): boolean {
  return /gpu:(?!(verbose,)?none)/.test(binding);
}

/** In the task's own order. Empty where it has none, or where we cannot tell which. */
export function visibleGpus(machine: Machine, context: GpuContext): VisibleGpu[] {
  const { devices } = machine;
  if (devices.gpus.length === 0) return [];
  const { CUDA_VISIBLE_DEVICES: cuda, ROCR_VISIBLE_DEVICES: rocr } = context.variables;
  const list = devices.gpus.some(({ vendor }) => vendor === 'nvidia') ? cuda : (rocr ?? cuda);
  const numbered = numberedGpus(machine, context);
  if (list === undefined) {
    if (context.underSlurm) return [];
    return numbered.flatMap((gpu, index) =>
      gpu ? [{ gpu, name: gpu.uuid ?? String(index) }] : [],
    );
  }
  const visible = list.split(',', MAX_GPUS).map((text) => {
    const name = text.trim();
    const byUuid = /^(GPU|MIG)-./.test(name) ? gpuWithUuid(devices, name) : undefined;
    return { name, gpu: /^\d+$/.test(name) ? numbered[Number(name)] : byUuid };
  });
  return visible.every((entry): entry is VisibleGpu => entry.gpu !== undefined) ? visible : [];
}

/** The GPUs behind a list of Slurm's indices, such as the Prolog's `SLURM_JOB_GPUS`. */
export function gpusAt({ devices }: Machine, indices: string): (Gpu | undefined)[] {
  return (indices.match(/\d+/g) ?? []).map((index) => gpuAtSlurmIndex(devices, Number(index)));
}

/** What the numbers 0, 1, 2.. mean to this task. */
function numberedGpus(machine: Machine, context: GpuContext): readonly (Gpu | undefined)[] {
  const { variables, underSlurm } = context;
  const { gpus } = machine.devices;
  if (!underSlurm) return gpus;
  const all = gpus.flatMap((gpu) => gpu.slurmIndices.map((index) => ({ gpu, index })));
  all.sort((a, b) => a.index - b.index);
  if (!machine.slurm.constrainsDevices) return all.map(({ gpu }) => gpu);

  // Under ConstrainDevices they count only the GPUs that the task may open.
  if (isPairedBySlurm(variables)) {
    // SLURM_STEP_GPUS then often names the step's first GPUs, whichever the task has.
    const openable = variables.AFFINITY_GPU_FILES?.split(',');
    return all.map(({ gpu }) => gpu).filter(({ file = '' }) => openable?.includes(file));
  }
  return gpusAt(machine, variables.SLURM_STEP_GPUS ?? variables.SLURM_JOB_GPUS ?? '');
}
