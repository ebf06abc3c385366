/** Shards and MPS, which are shares of the node's GPUs. */
import { sum } from '../../../base/collections.ts';
import { blaming } from '../../../base/problem.ts';
import { linesNaming, parseCount } from '../../../node/slurm/gres-conf.ts';
import { gresCounts } from '../../../node/slurm/node-resources.ts';
import { FATAL, faultAt, type ConfFault, type Subject } from '../conf-fault.ts';
import type { Inventory } from './inventory.ts';
import { withGres } from './lines.ts';

export function checkShares({ slurm }: Subject, { gres, promisedTotal }: Inventory): ConfFault[] {
  const line = slurm.nodeLine;
  if (!line) return [];
  return ['shard', 'mps'].flatMap((name) => {
    const entries = gresCounts(line.settings.get('gres')).filter((entry) => entry.name === name);
    const promised = sum(entries.map(({ count }) => count));
    const counts = linesNaming(gres.lines, name).map(({ settings, where }) =>
      blaming(where, () => parseCount(settings.get('count') ?? '1')),
    );
    const offered = promisedTotal === 0 ? 0 : counts.length === 0 ? promised : sum(counts);
    if (offered >= promised) return [];
    const cause = promisedTotal === 0 ? 'no GPU to share' : `gres.conf yields ${offered}`;
    return faultAt(line, 'gres-count-mismatch', {
      message: `The node line has ${name}:${promised}, but ${cause}. ${FATAL}`,
      nodeInvalid: true,
      edits: [withGres(line, name, offered > 0 ? `${name}:${offered}` : '')],
    });
  });
}
