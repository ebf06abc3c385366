import type { SharedFinding } from '../doctor/check/siblings.ts';
import { cyclic, groupBy } from '../base/collections.ts';
import { gravestFirst } from '../base/finding.ts';
import { compressHosts } from '../node/slurm/hostlist.ts';
import { count, printable } from '../base/text.ts';
import { describeFindings } from './findings.ts';

/** Where each node has a line of its own, one fault can be on thousands. */
const LINES_SHOWN = 3;

/** Each set of nodes once, the largest first, with the findings that they share. */
export function describeSharedFindings(
  shared: readonly SharedFinding[],
  checkedNodes: number,
  width: number,
): string[] {
  const same = groupBy(shared, ({ finding }) => JSON.stringify([finding.code, finding.message]));
  const faults = [...same.values()].map((places) => {
    const names = new Set(places.flatMap(({ nodes }) => nodes));
    return { places, size: names.size, hosts: compressHosts([...names]) };
  });
  faults.sort((a, b) => b.size - a.size);
  return [...groupBy(faults, ({ hosts }) => hosts)].flatMap(([hosts, own]) => {
    const { size } = cyclic(own, 0);
    const amount = size > 1 && size === checkedNodes ? `all ${size} checked` : count(size, 'node');
    const shown = own.flatMap(({ places }) => {
      const findings = places.slice(0, LINES_SHOWN).map(({ finding }) => finding);
      const more = places.length - findings.length;
      const rest = `\n# and the same on ${count(more, 'more line')}; --json has the fix for each`;
      return findings.map((one, index) =>
        more > 0 && index === LINES_SHOWN - 1 ? { ...one, fix: one.fix + rest } : one,
      );
    });
    const heading = `== ${printable(hosts)} (${amount})`;
    return ['', heading, ...describeFindings(gravestFirst(shown), width)];
  });
}
