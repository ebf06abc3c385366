import { range } from '../../base/collections.ts';
import { gpuAtSlurmIndex, gpuWithUuid, MAX_GPUS, VENDORS } from '../topology/devices.ts';
import type { Gpu, Vendor } from '../topology/devices.ts';
import type { Machine } from './machine.ts';
import type { Environment } from './task-environment.ts';

/** A GPU that a task can use, and what the task's runtime calls it. */
export interface VisibleGpu {
  readonly gpu: Gpu;
  readonly name: string;
  /** The variable that has this name, where that is HIP's and not the vendor's usual one. */
  readonly variable?: HipVariable;
}

type HipVariable = 'HIP_VISIBLE_DEVICES' | 'CUDA_VISIBLE_DEVICES';

/** The variable that tells each vendor's runtime which GPUs to show. */
export const VISIBILITY_VARIABLES = {
  nvidia: 'CUDA_VISIBLE_DEVICES',
  amd: 'ROCR_VISIBLE_DEVICES',
  intel: 'ZE_AFFINITY_MASK',
} as const satisfies Record<Vendor, string>;

/** The variables that `visibleGpus` reads. */
export const GPU_VARIABLES = [
  ...Object.values(VISIBILITY_VARIABLES),
  'HIP_VISIBLE_DEVICES',
  'CUDA_DEVICE_ORDER',
  'ZE_FLAT_DEVICE_HIERARCHY',
  'SLURM_STEP_GPUS',
  'SLURM_JOB_GPUS',
  'SLURM_EXTERNAL_LAUNCHER',
  'SLURMD_TRES_BIND',
  'AFFINITY_GPU_FILES',
] as const;

export interface GpuContext {
  readonly variables: Environment;
  readonly underSlurm: boolean;
  /** Whether its cgroup is that of a batch or interactive step. */
  readonly isInScript?: boolean | undefined;
}

/** Whether Slurm gave each task GPUs of its own, as with `--gpus-per-task` or `--gpu-bind`. */
export function isPairedBySlurm({ SLURMD_TRES_BIND: binding = '' }: Environment): boolean {
  return /gpu:(?!(verbose,)?none)/.test(binding);
}

/** Level Zero shows the GPUs of its mask in its own order, whatever the mask's. */
export function canReorder(gpus: readonly Gpu[] = []): boolean {
  return gpus.every(({ vendor }) => vendor !== 'intel');
}

/** In the task's own order. Empty where it has none, or where we cannot tell which. */
export function visibleGpus(machine: Machine, context: GpuContext): VisibleGpu[] {
  const { devices } = machine;
  const { variables, underSlurm } = context;
  const vendor = computeVendor(devices.gpus);
  if (vendor === undefined) return [];
  const numbered = numberedGpus(machine, vendor, context);
  const list = variables[VISIBILITY_VARIABLES[vendor]];
  const variable = vendor === 'amd' ? hipVariable(variables) : undefined;
  if (variable) {
    // ROCr filters first, and HIP then counts what is left from 0.
    const left =
      list === undefined ? numbered : listed(machine, list, numbered).map(({ gpu }) => gpu);
    return listed(machine, variables[variable] ?? '', left).map((one) => ({ ...one, variable }));
  }
  if (list === undefined) return underSlurm ? [] : allGpus(devices.gpus, vendor, numbered);
  if (vendor !== 'intel') return listed(machine, list, numbered);

  // Level Zero's "1.0" is a stack of GPU 1, unless each stack has a number of its own.
  const hasStacks = new Set(numbered).size < numbered.length;
  const numberIn = (name: string) => (hasStacks ? name : name.replace(/\.\d+$/, ''));
  return listed(machine, list, numbered, numberIn).sort((a, b) => Number(a.name) - Number(b.name));
}

/** Empty if any entry of the list names no GPU. */
function listed(
  { devices }: Machine,
  list: string,
  numbered: readonly Gpu[],
  numberIn = (name: string) => name,
): VisibleGpu[] {
  const visible = list.split(',', MAX_GPUS).map((text) => {
    const name = text.trim();
    const byUuid = /^(GPU|MIG)-./.test(name) ? gpuWithUuid(devices, name) : undefined;
    return { name, gpu: /^\d+$/.test(numberIn(name)) ? numbered[Number(numberIn(name))] : byUuid };
  });
  return visible.every((entry): entry is VisibleGpu => entry.gpu !== undefined) ? visible : [];
}

/** HIP obeys its own variable, or else CUDA's. Slurm's copy of ROCr's list is nobody's choice. */
function hipVariable(variables: Environment): HipVariable | undefined {
  const { HIP_VISIBLE_DEVICES: hip, CUDA_VISIBLE_DEVICES: cuda, ROCR_VISIBLE_DEVICES } = variables;
  if (hip) return 'HIP_VISIBLE_DEVICES';
  return cuda && cuda !== ROCR_VISIBLE_DEVICES ? 'CUDA_VISIBLE_DEVICES' : undefined;
}

/**
 * The GPUs that Slurm gave a step, by index. It renews only one of its two variables, so the other
 * may be that of the job from which this one was submitted.
 */
export function slurmGpuIndices({ variables, isInScript }: GpuContext): string {
  const hasWholeJob = isInScript === true || variables.SLURM_EXTERNAL_LAUNCHER !== undefined;
  return (hasWholeJob ? variables.SLURM_JOB_GPUS : variables.SLURM_STEP_GPUS) ?? '';
}

/** The GPUs behind a list of Slurm's indices, such as the Prolog's `SLURM_JOB_GPUS`. */
export function gpusAt({ devices }: Machine, indices: string): (Gpu | undefined)[] {
  return (indices.match(/\d+/g) ?? []).map((index) => gpuAtSlurmIndex(devices, Number(index)));
}

const isScheduled = ({ slurmIndices }: Gpu) => slurmIndices.length > 0;

/** A node may have another vendor's card for its console. */
function computeVendor(gpus: readonly Gpu[]): Vendor | undefined {
  const used = gpus.some(isScheduled) ? gpus.filter(isScheduled) : gpus;
  return VENDORS.find((vendor) => used.some((gpu) => gpu.vendor === vendor));
}

/** With no list, a runtime shows every GPU. A UUID names one whatever their order. */
function allGpus(gpus: readonly Gpu[], vendor: Vendor, numbered: readonly Gpu[]): VisibleGpu[] {
  const named = gpus
    .filter((gpu) => gpu.vendor === vendor)
    .flatMap((gpu) => {
      // Without NVML, MIG instances have no names, and their GPU's stands for the first.
      const isNameless = vendor === 'nvidia' && gpu.parts?.some(({ uuid }) => uuid === undefined);
      const devices = gpu.parts && !isNameless ? gpu.parts : [gpu];
      return devices.map(({ uuid: name }) => ({ gpu, name }));
    });
  const hasUuids = vendor !== 'intel' && named.every(({ name }) => name !== undefined);
  if (!hasUuids) return numbered.map((gpu, ordinal) => ({ gpu, name: String(ordinal) }));
  const entries = named.filter((entry): entry is VisibleGpu => entry.name !== undefined);
  return entries.sort((a, b) => numbered.indexOf(a.gpu) - numbered.indexOf(b.gpu));
}

/**
 * What the numbers 0, 1, 2.. mean to this task. A runtime counts the devices that it can open, in
 * an order of its own: Slurm's indices play no part in it.
 */
function numberedGpus(machine: Machine, vendor: Vendor, context: GpuContext): readonly Gpu[] {
  const { variables } = context;
  const openable = openableGpus(machine, context).filter((gpu) => gpu.vendor === vendor);
  // Of a GPU that only gres.conf knows, Slurm's word is all that we have.
  if (openable.some(({ pci }) => pci === undefined)) {
    const indexOf = ({ slurmIndices: [index = 0] }: Gpu) => index;
    return openable.filter(isScheduled).sort((a, b) => indexOf(a) - indexOf(b));
  }
  const place = (gpu: Gpu) => machine.devices.gpus.indexOf(gpu);
  const byPci = openable.sort((a, b) => place(a) - place(b));
  switch (vendor) {
    case 'nvidia':
      return variables.CUDA_DEVICE_ORDER === 'PCI_BUS_ID' ? byPci : fastestFirst(byPci);
    case 'amd':
      // ROCr follows the driver, which numbers its files in the same order.
      return byPci.sort((a, b) => (a.minor ?? 0) - (b.minor ?? 0));
    case 'intel':
      // Unless told otherwise, Level Zero counts each stack as a device.
      return variables.ZE_FLAT_DEVICE_HIERARCHY === 'COMPOSITE'
        ? byPci
        : byPci.flatMap((gpu) => range(gpu.stacks ?? 1).map(() => gpu));
  }
}

/** One entry for each part of a split GPU. */
function openableGpus(machine: Machine, context: GpuContext): Gpu[] {
  const { variables, underSlurm } = context;
  const { gpus } = machine.devices;
  const perPart = (gpu: Gpu) => (gpu.parts ?? (gpu.pci ? [gpu] : gpu.slurmIndices)).map(() => gpu);
  if (!underSlurm || !machine.slurm.constrainsDevices) return gpus.flatMap(perPart);

  if (isPairedBySlurm(variables)) {
    // SLURM_STEP_GPUS then often names the step's first GPUs, whichever the task has.
    const files = variables.AFFINITY_GPU_FILES?.split(',') ?? [];
    return gpus.flatMap((gpu) => {
      const isSplit = gpu.vendor === 'amd' && gpu.parts;
      const own = isSplit ? gpu.parts.flatMap((part) => part.files) : [gpu.file ?? ''];
      return own.filter((file) => files.includes(file)).map(() => gpu);
    });
  }
  const own = gpusAt(machine, slurmGpuIndices(context));
  if (own.length === 0 || !own.every((gpu) => gpu !== undefined)) return [];
  // Slurm shuts a task out only from the devices that it hands out.
  return [...own, ...gpus.filter((gpu) => !isScheduled(gpu)).flatMap(perPart)];
}

/**
 * CUDA's default order. It does not publish how it judges speed, so the order of unlike models is
 * unknown. We only take it that a model which Slurm does not hand out, as a display card, is slower.
 */
function fastestFirst(byPci: readonly Gpu[]): readonly Gpu[] {
  const used = byPci.some(isScheduled) ? byPci.filter(isScheduled) : byPci;
  const models = new Set(used.flatMap(({ model }) => model ?? []));
  if (models.size > 1) return [];
  return byPci.filter(
    (gpu) => used.includes(gpu) || gpu.model === undefined || models.has(gpu.model),
  );
}
