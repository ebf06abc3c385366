import type { CpuSet } from '../ids/ids.ts';
import { count } from '../text.ts';
import type { Gpu } from '../topology/devices.ts';
import { coresWithin, numaIdsOf, partsWithin, type Topology } from '../topology/topology.ts';
import { farness } from './gpu-distance.ts';

/** One line on why `auto` put a task where it did. */
export function explainShare(topology: Topology, cpus: CpuSet, gpus: readonly Gpu[]): string {
  const cores = coresWithin(topology, cpus).length;
  const size = count(cores, 'core') + (cpus.size === cores ? '' : ` (${cpus.size} threads)`);
  return [`${size} ${extent(topology, cpus)}`, ...nearness(topology, cpus, gpus)].join(', ');
}

function extent(topology: Topology, cpus: CpuSet): string {
  const nodes = numaIdsOf(topology, cpus);
  const packages = partsWithin(topology.packages, cpus).length;
  if (packages > 1) return `over ${packages} sockets, as none has that many left`;
  if (nodes.size > 1) return `over NUMA nodes ${nodes}, as none has that many left`;
  const inOneCache = topology.l3Caches.some((cache) => cache.contains(cpus));
  return `in ${inOneCache ? 'one L3 cache of ' : ''}NUMA node ${nodes}`;
}

function nearness(topology: Topology, cpus: CpuSet, gpus: readonly Gpu[]): string[] {
  return gpus.map((gpu) => {
    if (!gpu.cpus) return `with GPU ${gpu.id}, whose place is unknown`;
    if (gpu.cpus.overlaps(cpus)) return `beside GPU ${gpu.id}`;
    const where = farness(topology, cpus, gpu) === 0 ? 'on the NUMA node of' : 'away from';
    return `${where} GPU ${gpu.id}, as no nearer CPUs are left`;
  });
}
