/** The partitions of slurm.conf, and the nodes in each. */
import { blaming, Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';
import { recordKind, type ConfLine } from './conf-syntax.ts';
import { Hostlist } from './hostlist.ts';
import { records } from './slurm-conf.ts';

export interface Partition {
  readonly name: string;
  readonly line: ConfLine;
  readonly nodes: ReadonlySet<string>;
  /** The names in its list that are no node's and no set's. */
  readonly unlisted?: readonly string[];
}

/** The line of each node that slurm.conf defines, by name. Nodes that are only planned are left out. */
export function nodesIn(lines: readonly ConfLine[]): Map<string, ConfLine> {
  const nodes = new Map<string, ConfLine>();
  for (const line of records(lines, 'nodename')) {
    if (line.settings.get('state')?.toLowerCase() === 'future') continue;
    for (const name of namesIn(line, 'nodename')) {
      const earlier = nodes.get(name);
      if (earlier) {
        const cause = `node ${quote(name)} is also defined at ${earlier.where}`;
        throw new Problem('unreadable-input', `${line.where}: ${cause}`);
      }
      nodes.set(name, line);
    }
  }
  return nodes;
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
    const listed = namesIn(line, 'nodes').filter((name) => nodes.has(name));
    const members = [...listed, ...chosen.map(([name]) => name)];
    sets.set(line.settings.get('nodeset') ?? '', members);
  }
  // Many partitions have the same list, and it may be all nodes.
  const known = new Map<string | undefined, Pick<Partition, 'nodes' | 'unlisted'>>();
  return records(lines, 'partitionname').map((line) => {
    const list = line.settings.get('nodes');
    const members = known.get(list) ?? membersOf(namesIn(line, 'nodes'), nodes, sets);
    known.set(list, members);
    return { name: nameOf(line), line, ...members };
  });
}

function membersOf(
  names: readonly string[],
  listed: ReadonlyMap<string, ConfLine>,
  sets: ReadonlyMap<string, readonly string[]>,
) {
  const [nodes, unlisted] = [new Set<string>(), [] as string[]];
  for (const name of names) {
    const meant = listed.has(name) ? [name] : sets.get(name.replace(/^all$/i, 'ALL'));
    if (!meant) unlisted.push(name);
    else for (const one of meant) nodes.add(one);
  }
  return { nodes, unlisted };
}

/** Those of one node, each with that node alone. No list is expanded. */
export function partitionsHolding(lines: readonly ConfLine[], name: string, own: ConfLine) {
  const sets = lines
    .filter((line) => recordKind(line) === 'nodeset')
    .filter(
      (line) =>
        listIn(line, 'nodes').includes(name) ||
        featuresOf(own).has(line.settings.get('feature') ?? ''),
    )
    .map(({ settings }) => settings.get('nodeset') ?? '');
  return records(lines, 'partitionname')
    .filter((line) =>
      [name, 'ALL', 'all', ...sets].some((one) => listIn(line, 'nodes').includes(one)),
    )
    .map((line): Partition => ({ name: nameOf(line), line, nodes: new Set([name]) }));
}

function nameOf({ settings }: ConfLine): string {
  return settings.get('partitionname') ?? '';
}

function listIn({ settings, where }: ConfLine, key: string): Hostlist {
  return blaming(where, () => new Hostlist(settings.get(key) ?? ''));
}

function namesIn(line: ConfLine, key: string): string[] {
  return listIn(line, key).names();
}
