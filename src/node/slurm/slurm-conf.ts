import { rememberingEach } from '../../base/collections.ts';
import { blaming, Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';
import { recordKind, type ConfLine } from './conf-syntax.ts';
import { Hostlist } from './hostlist.ts';
import { resolveNodeLine, type NodeLine } from './node-line.ts';

/** Lines whose keys describe the thing that the line names, not the cluster. */
const RECORDS = new Set(['nodename', 'partitionname', 'downnodes', 'nodeset', 'frontendname']);

export interface ConfFile {
  readonly path: string;
  readonly lines: readonly ConfLine[];
  /** Only lines to add to a file that we have not seen. */
  readonly isFragment?: boolean;
}

/** Each is undefined where there is no such file. */
export type SlurmFiles = Partial<Record<'slurm' | 'gres' | 'cgroup', ConfFile | undefined>>;

/** A file can have a line for each node, and is asked for its settings for each node. */
const clusterLines = rememberingEach((lines: readonly ConfLine[]) =>
  lines.filter((line) => !RECORDS.has(recordKind(line) ?? '')),
);

/** Every line that sets a cluster-wide key. */
export function linesSetting(lines: readonly ConfLine[], key: string): ConfLine[] {
  const lower = key.toLowerCase();
  return clusterLines(lines).filter((line) => line.settings.has(lower));
}

/** The line that decides a cluster-wide key: the last one to set it. */
export function lineSetting(lines: readonly ConfLine[], key: string): ConfLine | undefined {
  return linesSetting(lines, key).at(-1);
}

export function setting(lines: readonly ConfLine[], key: string): string | undefined {
  return lineSetting(lines, key)?.settings.get(key.toLowerCase());
}

/** The lines of one kind, each with the DEFAULT lines above it folded in. */
export function records(
  lines: readonly ConfLine[],
  kind: 'nodename' | 'partitionname',
): ConfLine[] {
  let defaults = new Map<string, string>();
  return lines
    .filter((line) => recordKind(line) === kind)
    .flatMap((line) => {
      const settings = new Map([...defaults, ...line.settings]);
      if (settings.get(kind)?.toUpperCase() !== 'DEFAULT') return [{ ...line, settings }];
      defaults = settings;
      return [];
    });
}

/** Finds a node as slurmd does: by its name, else by its `NodeHostname`. */
export function findNode(
  lines: readonly ConfLine[],
  candidates: readonly string[],
): { name: string; line: NodeLine } | undefined {
  const nodes = records(lines, 'nodename').map((line) =>
    blaming(line.where, () => ({
      line: resolveNodeLine(line),
      nodename: new Hostlist(line.settings.get('nodename') ?? ''),
      nodehostname: new Hostlist(line.settings.get('nodehostname') ?? ''),
    })),
  );
  for (const candidate of candidates) {
    for (const key of ['nodename', 'nodehostname'] as const) {
      for (const node of nodes) {
        const index = node[key].indexOf(candidate);
        if (index === undefined) continue;
        const name = key === 'nodename' ? candidate : (node.nodename.names()[index] ?? candidate);
        const again = nodes.find((other) => other !== node && other.nodename.includes(name));
        if (!again) return { name, line: node.line };
        throw new Problem(
          'unreadable-input',
          `${again.line.where}: node ${quote(name)} is also defined at ${node.line.where}`,
        );
      }
    }
  }
  return undefined;
}
