import { sum } from '../../base/collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet, MachineCpu, NumaId, NumaSet } from '../ids/ids.ts';

export type CoreKind = 'performance' | 'efficiency';

export interface Core {
  readonly cpus: CpuSet;
  /** Set only where the source states it. */
  readonly kind: CoreKind | undefined;
}

export interface NumaNode {
  readonly id: NumaId;
  /** Empty for a node that is only memory: a GPU's, HBM or CXL. */
  readonly cpus: CpuSet;
  /** Undefined where the source does not say. */
  readonly memoryMiB: number | undefined;
  /** The firmware's relative distance to each node, where it gives any. */
  readonly distances: ReadonlyMap<NumaId, number>;
}

/** The hardware. All sets hold online CPUs only, and all lists of them are in logical order. */
export interface Topology {
  readonly online: CpuSet;
  readonly offline: CpuSet;
  readonly packages: readonly CpuSet[];
  /** Empty unless packages hold several dies. */
  readonly dies: readonly CpuSet[];
  readonly l3Caches: readonly CpuSet[];
  readonly cores: readonly Core[];
  /** By id. */
  readonly numaNodes: readonly NumaNode[];
}

/** The cores that `cpus` touches, each cut down to its threads in `cpus`. */
export function coresWithin(topology: Topology, cpus: CpuSet): CpuSet[] {
  return partsWithin(
    topology.cores.map((core) => core.cpus),
    cpus,
  );
}

export function partsWithin(domains: readonly CpuSet[], cpus: CpuSet): CpuSet[] {
  return domains.map((domain) => domain.intersect(cpus)).filter((part) => !part.isEmpty);
}

export function inLogicalOrder(topology: Topology, cpus: CpuSet): MachineCpu[] {
  return coresWithin(topology, cpus).flatMap((core) => core.ids);
}

export function numaNodesOf(topology: Topology, cpus: CpuSet): NumaNode[] {
  return topology.numaNodes.filter((node) => node.cpus.overlaps(cpus));
}

export function numaIdsOf(topology: Topology, cpus: CpuSet): NumaSet {
  return IdSet.of(numaNodesOf(topology, cpus).map((node) => node.id));
}

/** The memory that is local to `cpus`. A node without memory borrows from its nearest ones. */
export function localMemory(topology: Topology, cpus: CpuSet): NumaSet {
  const lenders = topology.numaNodes.filter((node) => node.memoryMiB !== 0 && !node.cpus.isEmpty);
  const nodes = numaNodesOf(topology, cpus).flatMap((node) => {
    if (node.memoryMiB !== 0) return [node];
    const distanceTo = (other: NumaNode) => node.distances.get(other.id) ?? Infinity;
    const least = Math.min(...lenders.map(distanceTo));
    return lenders.filter((other) => distanceTo(other) === least);
  });
  return IdSet.of(nodes.map((node) => node.id));
}

/** Nodes that are only memory. A GPU's own memory is one, so no binding may shut them out. */
export function deviceMemory(topology: Topology): NumaSet {
  const nodes = topology.numaNodes.filter((node) => node.cpus.isEmpty && node.memoryMiB !== 0);
  return IdSet.of(nodes.map((node) => node.id));
}

/** What a machine without (believable) NUMA information amounts to. */
export function singleNumaNode(online: CpuSet): NumaNode {
  return { id: 0 as NumaId, cpus: online, memoryMiB: undefined, distances: new Map() };
}

/** True where two sets overlap and neither holds the other, which no tree can express. */
export function crosses(a: CpuSet, b: CpuSet): boolean {
  return a.overlaps(b) && !a.contains(b) && !b.contains(a);
}

/** Undefined where the source does not say. */
export function totalMemoryMiB({ numaNodes }: Topology): number | undefined {
  return sum(numaNodes.map(({ memoryMiB = 0 }) => memoryMiB)) || undefined;
}

/** That of GPUs, in NUMA nodes without CPUs, comes and goes with their driver and is left out. */
export function hostMemoryMiB({ numaNodes }: Topology): number {
  return sum(numaNodes.map(({ cpus, memoryMiB = 0 }) => (cpus.isEmpty ? 0 : memoryMiB)));
}
