import { groupBy } from '../../base/collections.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { faultsOfNode, subjectOf } from './mend.ts';

/** Health checks know their own reasons by these words, so they must never change. */
const PREFIX = 'affinityd: node has ';

/**
 * Why a node should take no jobs, in words that hold nothing but numbers of ours. Only missing
 * hardware counts. Any other fault is in files that all nodes share, and would drain them all.
 */
export function drainReason(machine: Machine): string | undefined {
  const shortfalls = faultsOfNode(subjectOf(machine))
    .flatMap(({ shortfall }) => shortfall ?? [])
    .filter(({ has, needs }) => has < needs);
  const parts = [...groupBy(shortfalls, ({ unit }) => unit).values()].map((same) => {
    const { has, needs, unit } = same.reduce((a, b) => (b.has < a.has ? b : a));
    return `${has} of ${needs} ${unit}`;
  });
  return parts.length === 0 ? undefined : PREFIX + parts.join(', ');
}
