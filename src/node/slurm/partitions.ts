/** The partitions of slurm.conf, and the nodes in each. */
import { blaming } from '../../base/problem.ts';
import { recordKind, type ConfLine } from './conf-syntax.ts';
import { Hostlist } from './hostlist.ts';
import { records } from './slurm-conf.ts';

export interface Partition {
  readonly name: string;
  readonly line: ConfLine;
  readonly nodes: ReadonlySet<string>;
}

/** The line of each node that slurm.conf defines, by name. */
export function nodesIn(lines: readonly ConfLine[]): Map<string, ConfLine> {
  return new Map(
    records(lines, 'nodename').flatMap((line) =>
      namesIn(line, 'nodename').map((name) => [name, line] as const),
    ),
  );
}

export function featuresOf({ settings }: ConfLine): Set<string> {
  return new Set((settings.get('features') ?? settings.get('feature'))?.split(','));
}

/** `nodes` may hold dynamic ones too, which join by `ALL` or by a node set's feature. */
export function partitionsIn(
  lines: readonly ConfLine[],
  nodes: ReadonlyMap<string, ConfLine>,
): Partition[] {
  const sets = new Map([['ALL', [...nodes.keys()]]]);
  for (const line of lines.filter((each) => recordKind(each) === 'nodeset')) {
    const feature = line.settings.get('feature');
    const chosen = [...nodes].filter(([, node]) => feature && featuresOf(node).has(feature));
    const members = [...namesIn(line, 'nodes'), ...chosen.map(([name]) => name)];
    sets.set(line.settings.get('nodeset') ?? '', members);
  }
  return records(lines, 'partitionname').map((line) => ({
    name: line.settings.get('partitionname') ?? '',
    line,
    nodes: new Set(
      namesIn(line, 'nodes').flatMap((name) => sets.get(name.replace(/^all$/i, 'ALL')) ?? name),
    ),
  }));
}

function namesIn({ settings, where }: ConfLine, key: string): string[] {
  return blaming(where, () => new Hostlist(settings.get(key) ?? '').names());
}
