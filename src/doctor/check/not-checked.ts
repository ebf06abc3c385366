import type { Slot } from '../../node/slurm/gpu-slots.ts';
import { filesOf, NO_GRES } from '../../node/slurm/gres-conf.ts';
import { compressHosts } from '../../node/slurm/hostlist.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { SlurmVersion } from '../../node/slurm/version.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import { totalMemoryMiB } from '../../node/topology/topology.ts';
import { present, type Gap, type NotChecked } from '../gaps.ts';
import { knowsKeysOf } from './check-settings.ts';
import { exists } from './gres/check-files.ts';
import { gpuOfSlot, gresInForce, takeInventory } from './gres/inventory.ts';

export const GPUS = 'GPUs';

export function notCheckedOn(machine: Machine): NotChecked[] {
  const { slurm, topology } = machine;
  const { version, files = {}, nodeLine } = slurm;
  return present([
    version.isAssumed && ['The release', `none is installed or named, so ${version} is assumed`],
    version.isNewerThanKnown && [
      `What Slurm ${version} changed`,
      `the newest release that this affinityd knows is ${SlurmVersion.NEWEST}`,
    ],
    !nodeLine && ['The node line', 'none was found for this node'],
    nodeLine && !totalMemoryMiB(topology) && ['RealMemory', 'the source does not give the memory'],
    ...gpusNotChecked(machine),
    !files.slurm && ['The rest of slurm.conf', 'no file was given'],
    !files.slurm && !files.cgroup && ['cgroup.conf', 'no file was given'],
    files.slurm && !knowsKeysOf(version) && ['Misspelt keys', "this release's keys are not known"],
    files.slurm && [
      'Other values in slurm.conf',
      "only removed ones are known, and not the site's paths, users or installed plugins",
    ],
  ]);
}

function gpusNotChecked(machine: Machine): Gap[] {
  const { slurm, devices } = machine;
  const inForce = gresInForce(slurm);
  const inventory = takeInventory(machine, inForce ?? NO_GRES);
  const { gres, slots, promisedTotal } = inventory;
  if (promisedTotal + gres.gpus.length === 0) return [];
  if (!inForce) return [[GPUS, 'no gres.conf was given']];
  if (!devices.hasPci) return [[GPUS, 'the source lists no devices']];
  if (gres.autoDetect?.mode === 'nrt') return [[GPUS, "AutoDetect=nrt's devices are not known"]];

  const files = gres.lines.flatMap(filesOf);
  const unseen = files.filter((file) => exists(machine, inventory, file) === undefined);
  const gpuOf = (slot: Slot) => gpuOfSlot(inventory, slot);
  const isUnplaced = (gpu?: Gpu) => !gpu?.cpus || gpu.localitySource === 'gres.conf';
  return [
    unseen.length > 0 && [`Whether ${compressHosts(unseen)} exists`, 'the source does not tell'],
    slots.some((slot) => isUnplaced(gpuOf(slot))) && [
      "Some GPUs' cores",
      'the source does not give their place',
    ],
    slots.some(({ type, files, detected }) => type && !files && !detected?.isNameWhole) && [
      "The GPUs' types",
      'the source does not give the names that AutoDetect finds',
    ],
    slots.some((slot) => slot.record?.links && !gpuOf(slot)?.links) && [
      'The numbers in Links',
      "only NVIDIA's library, on the node itself, gives them",
    ],
    gres.autoDetect?.mode !== 'nvidia' &&
      gres.autoDetect && [
        `AutoDetect=${gres.autoDetect.mode}`,
        'it is not known whether Slurm was built with its library, and finds it',
      ],
  ];
}
