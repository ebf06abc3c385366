import { sum } from '../../base/collections.ts';
import type { Finding } from '../../base/finding.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { NodeLine } from '../../node/slurm/node-line.ts';
import { gpuCounts, numberIn } from '../../node/slurm/node-resources.ts';
import { totalMemoryMiB } from '../../node/topology/topology.ts';

/** Health checks know their own reasons by these words, so they must never change. */
const PREFIX = 'affinityd: node has ';

/**
 * Why a node should take no jobs, in words that hold nothing but numbers of ours. Only missing
 * hardware counts, and only if Slurm will refuse the node for it when slurmd next registers. Any
 * other finding is about files that all nodes share, and would drain them all.
 */
export function drainReason(
  { topology }: Machine,
  line: NodeLine,
  findings: readonly Finding[],
): string | undefined {
  const refusals = findings.filter(({ details }) => details?.nodeInvalid === true);
  const ofLine = refusals.filter(({ code }) => code === 'node-line-mismatch');
  const isAboutMemory = ({ details }: Finding) => typeof details?.hardware === 'number';
  const gpus = refusals.map(({ details }) => details?.gpus).find((n) => typeof n === 'number');
  const supplies = [
    {
      unit: 'CPUs',
      has: topology.online.size,
      needs: line.cpus,
      isRefused: ofLine.some((finding) => !isAboutMemory(finding)),
    },
    {
      unit: 'MiB',
      has: totalMemoryMiB(topology) ?? 0,
      needs: numberIn(line, 'RealMemory') ?? 0,
      isRefused: ofLine.some(isAboutMemory),
    },
    {
      unit: 'GPUs',
      has: gpus ?? 0,
      needs: sum([...gpuCounts(line.settings.get('gres') ?? '').values()]),
      isRefused: gpus !== undefined,
    },
  ];
  const short = supplies.filter(({ has, needs, isRefused }) => isRefused && has < needs);
  if (short.length === 0) return undefined;
  return PREFIX + short.map(({ has, needs, unit }) => `${has} of ${needs} ${unit}`).join(', ');
}
