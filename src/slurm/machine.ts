import type { Devices, Sighting } from '../topology/devices.ts';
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
  sightings: readonly Sighting[] = [],
): Machine {
  const numbering = new Numbering(topology, slurm);
  const { gpus, warnings } = mergeGpus(topology, sightings);
  const devices = {
    gpus: slurm.gres ? placeInSlurm(gpus, slurm.gres, topology, numbering) : gpus,
    nics: sightings.flatMap((sighting) => sighting.nics ?? []),
    sources: sightings.flatMap((sighting) => sighting.status ?? []),
    warnings,
  };
  return { topology, devices, slurm, numbering };
}
