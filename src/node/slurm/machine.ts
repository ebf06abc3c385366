import type { Devices, DeviceReport, Gpu } from '../topology/devices.ts';
import { mergeGpus } from '../topology/merge-gpus.ts';
import type { Topology } from '../topology/topology.ts';
import { placeInSlurm } from './gpu-order.ts';
import { Numbering, type SlurmView } from './numbering.ts';

/** One node: its hardware, and how Slurm sees it. */
export interface Machine {
  readonly topology: Topology;
  readonly devices: Devices;
  readonly slurm: SlurmView;
  readonly numbering: Numbering;
  /** The ids of the GPUs that have fallen off the bus. */
  readonly lostGpus: readonly string[];
  /** The GPUs' files that are in /dev, where the source lists them. */
  readonly deviceFiles: ReadonlySet<string> | undefined;
}

export function machineOf(
  topology: Topology,
  slurm: SlurmView,
  reports: readonly DeviceReport[] = [],
): Machine {
  const numbering = new Numbering(topology, slurm);
  const { gpus, warnings } = mergeGpus(topology, reports);
  const devices = {
    gpus: slurm.whyUnknown === undefined ? placeInSlurm(gpus, slurm, topology, numbering) : gpus,
    nics: reports.flatMap((report) => report.nics ?? []),
    sources: reports.flatMap((report) => report.status ?? []),
    warnings,
    hasPci: reports.some(({ hasPci, gpus }) => hasPci ?? gpus.some(({ vendor }) => vendor)),
  };
  const lostGpus = reports.flatMap((report) => lostBy(report, gpus));
  const { deviceFiles } = reports.find((report) => report.deviceFiles) ?? {};
  return { topology, devices, slurm, numbering, lostGpus, deviceFiles };
}

/** Only NVIDIA's library knows of a lost GPU without knowing which. */
function lostBy({ offTheBus = [], hasLostGpu, gpus: seen }: DeviceReport, all: readonly Gpu[]) {
  if (!hasLostGpu) return offTheBus;
  return all
    .filter(({ vendor, pci }) => vendor === 'nvidia' && !seen.some((gpu) => gpu.pci === pci))
    .map(({ id }) => id);
}
