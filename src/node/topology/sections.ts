import { groupBy } from '../../base/collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import type { Core, NumaNode, Topology } from './topology.ts';

/** Cores that share their package, die, NUMA node and L3 cache: one block of a picture. */
export interface Section {
  readonly package: number;
  readonly die: number | undefined;
  readonly numaNode: NumaNode | undefined;
  readonly l3: number | undefined;
  readonly cores: readonly Core[];
  readonly cpus: CpuSet;
}

export function sectionsOf(topology: Topology): Section[] {
  // A cache that belongs to one core would give every core a block of its own.
  const sharedCaches = topology.l3Caches.length < topology.cores.length ? topology.l3Caches : [];
  const placeOf = ({ cpus }: Core) => ({
    package: indexOf(topology.packages, cpus) ?? 0,
    die: indexOf(topology.dies, cpus),
    numaNode: topology.numaNodes.find((node) => node.cpus.contains(cpus)),
    l3: indexOf(sharedCaches, cpus),
  });
  const groups = groupBy(topology.cores, (core) => {
    const place = placeOf(core);
    return [place.package, place.die, place.numaNode?.id, place.l3].join();
  });
  return [...groups.values()].flatMap((cores) =>
    cores.slice(0, 1).map((first) => ({
      ...placeOf(first),
      cores,
      cpus: IdSet.union(cores.map((core) => core.cpus)),
    })),
  );
}

export function sectionTitle({ package: socket, die, numaNode, l3 }: Section): string {
  const parts = [`Package ${socket}`];
  if (die !== undefined) parts.push(`die ${die}`);
  if (numaNode) parts.push(numaTitle(numaNode));
  if (l3 !== undefined) parts.push(`L3 ${l3}`);
  return parts.join(', ');
}

export function numaTitle({ id, memoryMiB }: NumaNode): string {
  return memoryMiB === undefined ? `NUMA ${id}` : `NUMA ${id} (${formatMemory(memoryMiB)})`;
}

export function formatMemory(mebibytes: number): string {
  if (mebibytes === 0) return 'no memory';
  return mebibytes < 10_240 ? `${mebibytes} MiB` : `${Math.round(mebibytes / 1024)} GiB`;
}

function indexOf(domains: readonly CpuSet[], cpus: CpuSet): number | undefined {
  const index = domains.findIndex((domain) => domain.contains(cpus));
  return index < 0 ? undefined : index;
}
