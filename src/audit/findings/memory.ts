import { sum } from '../../base/collections.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet, NumaId, NumaSet } from '../../node/ids/ids.ts';
import { deviceMemory, localMemory, type Topology } from '../../node/topology/topology.ts';
import type { Finding } from '../../base/finding.ts';

/** Less than this mostly fits in the caches. */
export const NOTABLE_MIB = 64;
const MOSTLY = 0.5;

/** Only srun's tasks take a spec by themselves. */
const KEEP_LOCAL = {
  srun: () => 'add mem_local to the spec',
  launcher: () => 'affinity-rank --bind auto,mem_local ...',
  script: (local: NumaSet) => `numactl --preferred=${local.ids[0] ?? 0} ...`,
};

/**
 * MiB on each node, from /proc/PID/numa_maps. Files are left out, as their pages are shared and
 * stay where they were first read; so is memory that was interleaved on purpose.
 */
export function parseNumaMaps(text: string): Map<NumaId, number> {
  const mebibytes = new Map<NumaId, number>();
  for (const line of text.split('\n')) {
    if (!line.includes(' anon=') || /^\S+ (weighted )?interleave/.test(line)) continue;
    const pageKiB = Number(/ kernelpagesize_kB=(\d+)/.exec(line)?.[1] ?? 4);
    for (const [, node, pages] of line.matchAll(/ N(\d+)=(\d+)/g)) {
      const id = Number(node) as NumaId;
      mebibytes.set(id, (mebibytes.get(id) ?? 0) + (Number(pages) * pageKiB) / 1024);
    }
  }
  return mebibytes;
}

export function remoteMemoryFinding(
  topology: Topology,
  {
    pid,
    cpus,
    startedBy = 'srun',
  }: { pid: number; cpus: CpuSet; startedBy?: keyof typeof KEEP_LOCAL },
  mebibytes: ReadonlyMap<NumaId, number>,
): Finding | undefined {
  const local = localMemory(topology, cpus);
  const fine = local.union(deviceMemory(topology));
  const remote = [...mebibytes].filter(([node]) => !fine.has(node));
  const remoteMiB = Math.round(sum(remote.map(([, size]) => size)));
  const totalMiB = Math.round(sum([...mebibytes.values()]));
  if (local.isEmpty || remoteMiB < NOTABLE_MIB || remoteMiB <= totalMiB * MOSTLY) return undefined;
  const nodes = IdSet.of(remote.map(([node]) => node));
  return {
    code: 'memory-remote',
    severity: 'warning',
    message: `Process ${pid} runs on NUMA node ${local}, but ${remoteMiB} of its ${totalMiB} MiB are on node ${nodes}.`,
    fix: `migratepages ${pid} ${nodes} ${local}   # next time: ${KEEP_LOCAL[startedBy](local)}`,
    nextTime: KEEP_LOCAL[startedBy](local),
    details: { pid, local: String(local), remote: String(nodes), remoteMiB, totalMiB },
  };
}
