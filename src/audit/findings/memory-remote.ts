import { sum } from '../../base/collections.ts';
import { named } from '../../base/text.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { NumaSet } from '../../node/ids/ids.ts';
import { deviceMemory, localMemory } from '../../node/topology/topology.ts';
import { adviseOnMemory } from '../advice/memory.ts';
import { NOTABLE_MIB, type MemoryMap } from '../sample/memory-maps.ts';
import { placeOf, type Detector } from './detector.ts';

const MOSTLY = 0.5;

interface RemoteMemory extends MemoryMap {
  readonly local: NumaSet;
  readonly remote: NumaSet;
  readonly remoteMiB: number;
  readonly totalMiB: number;
}

export const memoryRemote: Detector<RemoteMemory> = {
  code: 'memory-remote',

  detect: ({ node: { topology }, memory }) =>
    memory.flatMap((map) => {
      const local = localMemory(topology, map.cpus);
      const fine = local.union(deviceMemory(topology));
      const far = [...map.mebibytes].filter(([node]) => !fine.has(node));
      const remoteMiB = Math.round(sum(far.map(([, size]) => size)));
      const totalMiB = Math.round(sum([...map.mebibytes.values()]));
      if (local.isEmpty || remoteMiB < NOTABLE_MIB || remoteMiB <= totalMiB * MOSTLY) return [];
      const remote = IdSet.of(far.map(([node]) => node));
      const facts = { ...map, local, remote, remoteMiB, totalMiB };
      return { ...placeOf(map.step, map.task), subject: String(map.pid), facts };
    }),

  describe(
    { pid, startedBy, use, local, remote, remoteMiB, totalMiB },
    { node: { topology }, memory },
  ) {
    const sizes = topology.numaNodes.flatMap(({ id, memoryMiB }) =>
      local.has(id) ? [memoryMiB] : [],
    );
    const neighbours = memory.filter(({ cpus }) => local.contains(localMemory(topology, cpus)));
    const { cause, why, fix } = adviseOnMemory({
      startedBy,
      local,
      localMiB: sizes.includes(undefined) ? undefined : sum(sizes.map(Number)),
      use,
      ownMiB: totalMiB,
      jobMiB: sum(neighbours.flatMap(({ mebibytes }) => [...mebibytes.values()])),
      remoteMiB,
    });
    return {
      severity: 'warning',
      cause,
      message: `Process ${pid} runs on ${named('NUMA node', local)}, but ${remoteMiB} of its ${totalMiB} MiB are on ${named('NUMA node', remote)}. ${why}`,
      fix: cause === 'larger-than-node' ? fix : `migratepages ${pid} ${remote} ${local}`,
      nextTime: fix,
      details: { pid, local: String(local), remote: String(remote), remoteMiB, totalMiB },
    };
  },
};
