import type { Topology } from '../topology/topology.ts';
import { Numbering, type SlurmView } from './numbering.ts';

/** One node: its hardware, and how Slurm sees it. */
export interface Machine {
  readonly topology: Topology;
  readonly slurm: SlurmView;
  readonly numbering: Numbering;
}

export function machineOf(topology: Topology, slurm: SlurmView): Machine {
  return { topology, slurm, numbering: new Numbering(topology, slurm) };
}
