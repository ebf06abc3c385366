import { sum } from '../../base/collections.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { NumaSet } from '../../node/ids/ids.ts';
import { deviceMemory, localMemory } from '../../node/topology/topology.ts';
import { NOTABLE_MIB, type MemoryMap } from '../sample/memory-maps.ts';
import { placeOf, type Detector } from './detector.ts';

const MOSTLY = 0.5;

/** Only srun's tasks take a spec by themselves. */
const KEEP_LOCAL = {
  srun: () => 'add mem_local to the spec',
  launcher: () => 'affinity-rank --bind auto,mem_local ...',
  script: (local: NumaSet) => `numactl --preferred=${local.ids[0] ?? 0} ...`,
};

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

  describe: ({ pid, startedBy, local, remote, remoteMiB, totalMiB }) => ({
    severity: 'warning',
    message: `Process ${pid} runs on NUMA node ${local}, but ${remoteMiB} of its ${totalMiB} MiB are on node ${remote}.`,
    fix: `migratepages ${pid} ${remote} ${local}   # next time: ${KEEP_LOCAL[startedBy](local)}`,
    nextTime: KEEP_LOCAL[startedBy](local),
    details: { pid, local: String(local), remote: String(remote), remoteMiB, totalMiB },
  }),
};
