import { range } from '../../base/collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet, MachineCpu } from '../ids/ids.ts';
import { crosses, type Topology } from '../topology/topology.ts';
import type { Geometry } from './node-line.ts';
import type { SlurmVersion } from './version.ts';

/** What slurmd makes of the hardware, before it looks at the node line. */
export interface CpuMap extends Geometry {
  /** The CPUs of each thing that counts as a socket: a package, an L3 cache or a NUMA node. */
  readonly socketCpus: readonly CpuSet[];
  readonly abstractToMachine: readonly MachineCpu[];
  /** False where the map is not one-to-one onto the online CPUs, or the counts do not divide. */
  readonly regular: boolean;
}

/**
 * Builds slurmd's map with its faults, since that map is what confines jobs: an id past the CPU
 * count is left out, and its slot keeps its own number.
 */
export function buildCpuMap(
  topology: Topology,
  version: SlurmVersion,
  parameters: ReadonlySet<string>,
): CpuMap {
  const dropsEfficiencyCores =
    version.atLeast('23.02') &&
    !parameters.has('allow_ecores') &&
    topology.cores.some((core) => core.kind === 'performance');
  const cores = topology.cores
    .filter((core) => !(dropsEfficiencyCores && core.kind === 'efficiency'))
    .map((core) => core.cpus);
  const socketCpus = socketsOf(topology, version, parameters);
  const coresBySocket = socketCpus
    .map((socket) => cores.filter((core) => socket.contains(core)))
    .filter((socketCores) => socketCores.length > 0);

  const cpus = IdSet.union(cores).size;
  const sockets = Math.max(coresBySocket.length, 1);
  const coresPerSocket = Math.floor(cores.length / sockets);
  const threadsPerCore = Math.floor(cpus / cores.length);

  const abstractToMachine = range(cpus) as MachineCpu[];
  coresBySocket.flat().forEach((core, coreIndex) => {
    core.ids.slice(0, threadsPerCore).forEach((cpu, thread) => {
      if (cpu < cpus) abstractToMachine[coreIndex * threadsPerCore + thread] = cpu;
    });
  });
  const regular =
    sockets * coresPerSocket * threadsPerCore === cpus &&
    IdSet.of(abstractToMachine).equals(topology.online);
  return { cpus, sockets, coresPerSocket, threadsPerCore, socketCpus, abstractToMachine, regular };
}

function socketsOf(
  topology: Topology,
  version: SlurmVersion,
  parameters: ReadonlySet<string>,
): readonly CpuSet[] {
  if (parameters.has('l3cache_as_socket')) return topology.l3Caches;
  if (parameters.has('numa_node_as_socket') && version.atLeast('22.05')) return numaLevel(topology);
  return topology.packages;
}

/** Slurm takes all objects of the type that the first NUMA node hangs from in hwloc's tree. */
function numaLevel(topology: Topology): readonly CpuSet[] {
  const { online, packages, dies, l3Caches, cores, numaNodes } = topology;
  const nodes = [
    ...new Set(
      cores.flatMap((core) => numaNodes.find((n) => n.cpus.contains(core.cpus))?.cpus ?? []),
    ),
  ];
  const first = nodes[0] ?? online;
  const levels = [packages, dies, l3Caches];
  const sameSize = levels.find((level) => level.some((cpus) => cpus.equals(first)));
  if (sameSize) return sameSize;
  if (!levels.flat().some((cpus) => crosses(cpus, first))) return nodes;
  // A node that cuts across the tree hangs from the smallest object that holds it.
  return levels.findLast((level) => level.some((cpus) => cpus.contains(first))) ?? [online];
}
