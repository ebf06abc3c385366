import type { CpuSet } from '../ids/ids.ts';
import type { Gpu } from '../topology/devices.ts';
import type { Topology } from '../topology/topology.ts';

/** 0: the GPU's NUMA node, or unknown. 1: another node of its socket. 2: another socket. */
export function farness(topology: Topology, cpus: CpuSet, { cpus: near }: Gpu): 0 | 1 | 2 {
  if (!near || near.overlaps(cpus)) return 0;
  const holdsBoth = (domain: CpuSet) => domain.overlaps(near) && domain.overlaps(cpus);
  if (topology.numaNodes.some((node) => holdsBoth(node.cpus))) return 0;
  return topology.packages.some(holdsBoth) ? 1 : 2;
}

/** A task that sees several GPUs may pick any, so it is far only from all of them. */
export function gradeOf(
  topology: Topology,
  { cpus, gpus }: { readonly cpus: CpuSet; readonly gpus: readonly Gpu[] },
): number {
  return gpus.length === 0 ? 0 : Math.min(...gpus.map((gpu) => farness(topology, cpus, gpu)));
}
