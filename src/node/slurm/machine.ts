import type { Devices, DeviceReport } from '../topology/devices.ts';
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
  return { topology, devices, slurm, numbering };
}
