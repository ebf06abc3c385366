/** What a node's GPUs really are, and which of them Slurm will hand out. */
import { sum } from '../../../base/collections.ts';
import {
  detectDevices,
  devicesOf,
  hasMode,
  type DetectedDevice,
} from '../../../node/slurm/gpu-detection.ts';
import { withAssumedFiles } from '../../../node/slurm/gpu-order.ts';
import { fillSlots, gpuWithFiles, type Slot } from '../../../node/slurm/gpu-slots.ts';
import { NO_GRES, type GresConf } from '../../../node/slurm/gres-conf.ts';
import type { Machine } from '../../../node/slurm/machine.ts';
import { gpuCounts } from '../../../node/slurm/node-resources.ts';
import type { SlurmView } from '../../../node/slurm/numbering.ts';
import type { Gpu } from '../../../node/topology/devices.ts';

export interface Inventory {
  readonly gres: GresConf;
  /** On the PCI bus. */
  readonly gpus: readonly Gpu[];
  readonly withoutDriver: readonly Gpu[];
  /** The whole GPUs and parts that have a driver. */
  readonly usable: readonly DetectedDevice[];
  readonly detected: readonly DetectedDevice[];
  /** By type, in lower case. */
  readonly promised: ReadonlyMap<string, number>;
  readonly promisedTotal: number;
  readonly slots: readonly Slot[];
}

/** Beside a slurm.conf, a missing gres.conf is an empty one. Beside a bare node line it is unknown. */
export function gresInForce({ gres, files }: SlurmView): GresConf | undefined {
  return gres ?? (files?.slurm && !files.slurm.isFragment ? NO_GRES : undefined);
}

export function takeInventory({ devices, slurm }: Machine, gres: GresConf): Inventory {
  const { version, nodeLine } = slurm;
  const gpus = withAssumedFiles(devices.gpus.filter(({ pci }) => pci !== undefined));
  // An XML file says nothing of drivers.
  const showsDrivers = devices.sources.some((s) => s.source === 'nvidia-proc' && s.status === 'ok');
  const withoutDriver = gpus.filter(({ minor }) => showsDrivers && minor === undefined);
  const working = gpus.filter((gpu) => !withoutDriver.includes(gpu));
  const mode = gres.autoDetect?.mode ?? '';
  const detected = hasMode(version, mode) ? detectDevices(working, mode, version) : [];
  const promised = gpuCounts(nodeLine?.settings.get('gres'));
  return {
    gres,
    gpus,
    withoutDriver,
    usable: devicesOf(working, version),
    detected,
    promised,
    promisedTotal: sum([...promised.values()]),
    slots: nodeLine && promised.size === 0 ? [] : fillSlots(promised, gres.gpus, detected),
  };
}

export function gpuOfSlot({ gpus }: Inventory, slot: Slot): Gpu | undefined {
  return slot.detected?.gpu ?? gpuWithFiles(gpus, slot.files ?? []);
}

/** Whether AutoDetect finds just the device that gres.conf names. Slurm then compares the two. */
export function isCompared({ files, detected }: Slot): boolean {
  return files !== undefined && files.at(-1) === detected?.files.at(-1);
}

/** The parts of a fault in which it is the hardware that falls short. */
export function lackOfGpus({ usable, promisedTotal }: Inventory) {
  const shortfall = { unit: 'GPUs', has: usable.length, needs: promisedTotal } as const;
  return { shortfall, details: { gpus: usable.length } };
}

export function driverCommand(gpus: readonly Gpu[]): string {
  const modules = { nvidia: 'nvidia && nvidia-smi', amd: 'amdgpu', intel: 'i915' };
  return `modprobe ${modules[gpus[0]?.vendor ?? 'nvidia']} && systemctl restart slurmd`;
}
