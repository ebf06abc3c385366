import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import { count } from '../../base/text.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import type { Topology } from '../../node/topology/topology.ts';
import { farness } from './gpu-distance.ts';
import { Layout } from './layout.ts';

/** One line on why `auto` put a task where it did. */
export function explainShare(topology: Topology, cpus: CpuSet, gpus: readonly Gpu[]): string {
  const layout = Layout.of(topology);
  const cores = layout.touched('core', cpus).size;
  const size = count(cores, 'core') + (cpus.size === cores ? '' : ` (${cpus.size} threads)`);
  return [`${size} ${extent(layout, cpus)}`, ...nearness(topology, cpus, gpus)].join(', ');
}

function extent(layout: Layout, cpus: CpuSet): string {
  const nodes = IdSet.of(layout.touched('node', cpus));
  const sockets = layout.touched('socket', cpus).size;
  if (sockets > 1) return `over ${sockets} sockets, as none has that many left`;
  if (nodes.size > 1) return `over NUMA nodes ${nodes}, as none has that many left`;
  const inOneCache = layout.touched('cache', cpus).size === 1;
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
