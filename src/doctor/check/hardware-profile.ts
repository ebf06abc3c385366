import { groupBy, sum } from '../../base/collections.ts';
import { shapeOf } from '../../node/live/node-findings.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { hostMemoryMiB } from '../../node/topology/topology.ts';

/** Equal nodes differ by less than this from boot to boot. One lost module of 48 is twice as much. */
const MEMORY_TOLERANCE = 0.01;

/** What is compared between nodes that should be alike. It is plain data, to cross processes. */
export interface HardwareProfile {
  readonly counts: Readonly<Record<string, number>>;
  /** 0 where the source does not say. */
  readonly memoryMiB: number;
  /** The names that the driver gives the GPUs, each once. */
  readonly gpuModels: string;
  /** Equal where the CPUs are numbered and grouped alike. */
  readonly fingerprint: string;
  /** The CPUs near each GPU. */
  readonly gpuPlaces: string;
}

export function profileOf({ topology, devices }: Machine): HardwareProfile {
  const gpus = devices.gpus.filter(({ pci }) => pci !== undefined);
  return {
    counts: {
      CPUs: topology.online.size,
      cores: topology.cores.length,
      packages: topology.packages.length,
      'NUMA nodes': topology.numaNodes.filter(({ cpus }) => !cpus.isEmpty).length,
      'L3 caches': topology.l3Caches.length,
      GPUs: gpus.length,
      'GPUs without a driver': gpus.filter(({ file }) => file === undefined).length,
      'GPU partitions': sum(gpus.map(({ parts = [] }) => parts.length)),
      'fabric adapters with a link': devices.nics.filter(({ kind }) => kind !== 'ethernet').length,
    },
    memoryMiB: hostMemoryMiB(topology),
    gpuModels: [...new Set(gpus.flatMap(({ model }) => model ?? []))].sort().join(' and '),
    fingerprint: shapeOf(topology).fingerprint,
    gpuPlaces: gpus.map(({ cpus }) => String(cpus)).join(' '),
  };
}

export function haveSameMemory(a: number, b: number): boolean {
  return Math.abs(a - b) <= Math.max(a, b) * MEMORY_TOLERANCE;
}

/** Splits items where their memory leaps. Each group starts with the one that has least. */
export function groupByMemory<T>(items: readonly T[], memoryOf: (item: T) => number): T[][] {
  let [group, previous] = [0, NaN];
  const groups = groupBy(
    items.toSorted((a, b) => memoryOf(a) - memoryOf(b)),
    (item) => {
      if (!haveSameMemory(memoryOf(item), previous)) group++;
      previous = memoryOf(item);
      return group;
    },
  );
  return [...groups.values()];
}
