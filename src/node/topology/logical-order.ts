import { sum } from '../../base/collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet, MachineCpu } from '../ids/ids.ts';
import { crosses, type NumaNode, type Topology } from './topology.ts';

/**
 * Puts a topology into hwloc's logical order, which is the order Slurm counts in: depth first
 * through the tree of everything that groups CPUs, siblings by their lowest CPU number.
 * `otherGroups` are levels that only affect the order: clusters, books and drawers.
 */
export function sortLogically(topology: Topology, otherGroups: readonly CpuSet[]): Topology {
  const nodes = topology.numaNodes.filter((node) => !node.cpus.isEmpty);
  const candidates = [
    ...topology.packages,
    ...topology.dies,
    ...otherGroups,
    ...topology.l3Caches,
    ...nodes.map((node) => node.cpus),
    ...groupsByDistance(nodes.map((node) => [node])),
  ];
  // Where firmware contradicts itself, the earlier level wins.
  const tree: CpuSet[] = [];
  for (const group of candidates) {
    if (!tree.some((other) => other.equals(group) || crosses(other, group))) tree.push(group);
  }
  tree.sort((a, b) => b.size - a.size);

  // A core's path names each group above it by its lowest CPU, largest group first.
  const paths = topology.cores.map((core) => {
    const above = tree.filter((group) => group.contains(core.cpus));
    return { core, path: [...above, core.cpus].map(lowest) };
  });
  const cores = paths.sort((a, b) => comparePaths(a.path, b.path)).map(({ core }) => core);

  const positions = new Map(cores.map((core, position) => [lowest(core.cpus), position]));
  const positionOf = (set: CpuSet) => positions.get(lowest(set)) ?? 0;
  const sorted = (sets: readonly CpuSet[]) =>
    sets.toSorted((a, b) => positionOf(a) - positionOf(b));
  return {
    ...topology,
    cores,
    packages: sorted(topology.packages),
    dies: sorted(topology.dies),
    l3Caches: sorted(topology.l3Caches),
  };
}

function lowest(cpus: CpuSet): MachineCpu {
  return cpus.ids[0] ?? (0 as MachineCpu);
}

function comparePaths(a: readonly number[], b: readonly number[]): number {
  const fork = a.findIndex((step, depth) => step !== b[depth]);
  return (a[fork] ?? 0) - (b[fork] ?? 0);
}

type Cluster = readonly NumaNode[];

/** Joins the NUMA nodes that are nearest to each other, then those groups, and so on. */
function groupsByDistance(clusters: readonly Cluster[]): CpuSet[] {
  if (clusters.length <= 2) return [];
  const pairs = clusters.flatMap((a) => clusters.filter((b) => b !== a).map((b) => ({ a, b })));
  const believable = pairs.every(
    ({ a, b }) => distance(a, b) === distance(b, a) && distance(a, b) > distance(a, a),
  );
  if (!believable) return [];

  const least = pairs.reduce((min, { a, b }) => Math.min(min, distance(a, b)), Infinity);
  const ungrouped = new Set(clusters);
  const groups: Cluster[] = [];
  for (const seed of ungrouped) {
    ungrouped.delete(seed);
    const members = [seed];
    for (const member of members) {
      for (const other of ungrouped) {
        if (distance(member, other) === least && ungrouped.delete(other)) members.push(other);
      }
    }
    if (members.length > 1) groups.push(members.flat());
  }
  const sets = groups.map((group) => IdSet.union(group.map((node) => node.cpus)));
  return [...sets, ...groupsByDistance(groups)];
}

/** The mean distance between two clusters; NaN where the firmware gives none. */
function distance(a: Cluster, b: Cluster): number {
  const distances = a.flatMap((from) => b.map((to) => from.distances.get(to.id) ?? NaN));
  return Math.floor(sum(distances) / distances.length);
}
