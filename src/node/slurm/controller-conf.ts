/** Turns what scontrol shows into the lines of a slurm.conf, for a host that has no such file. */
import { quote } from '../../base/text.ts';
import type { ConfLine } from './conf-syntax.ts';

/** What scontrol prints for a setting that is not made. */
const UNSET = /^(\(null\)|n\/a|none|unlimited|)$/i;
/** The controller derives it from its nodes where slurm.conf does not set it. */
const DERIVED = 'MaxNodeCount';
/** scontrol's name for each key of a node line. Free text, such as Reason, follows these. */
const NODE_KEYS = {
  NodeName: 'NodeName',
  CPUTot: 'CPUs',
  Sockets: 'Sockets',
  CoresPerSocket: 'CoresPerSocket',
  ThreadsPerCore: 'ThreadsPerCore',
  RealMemory: 'RealMemory',
  MemSpecLimit: 'MemSpecLimit',
  CoreSpecCount: 'CoreSpecCount',
  CPUSpecList: 'CpuSpecList',
  TmpDisk: 'TmpDisk',
  Gres: 'Gres',
  AvailableFeatures: 'Features',
};

type Pair = readonly [key: string, value: string];

/** The output of `scontrol show config`, and of `show nodes` and `show partitions` with `--oneliner`. */
export function controllerLines(config: string, nodes: string, partitions: string): ConfLine[] {
  const [ofSlurmConf = ''] = config.split(/\n\s*\n/);
  const settings = [...ofSlurmConf.matchAll(/^(\w+) *= (.*)$/gm)]
    .filter(([, key]) => key !== DERIVED)
    .map(([, key = '', value = '']) =>
      lineOf("the controller's configuration", [[key, value.trim()]]),
    );
  return [
    ...settings.filter((line) => line.settings.size > 0),
    ...recordsIn(nodes, 'NodeName').map((pairs) => {
      const own = Object.entries(NODE_KEYS).map(([shown, key]): Pair => [
        key,
        pairs.get(shown) ?? '',
      ]);
      // A node line without RealMemory is shown with 1.
      const stated = own.filter(([key, value]) => key !== 'RealMemory' || value !== '1');
      return lineOf(`the line of node ${quote(pairs.get('NodeName') ?? '')}`, stated);
    }),
    ...recordsIn(partitions, 'PartitionName').map((pairs) => {
      const defaults = pairsIn(pairs.get('JobDefaults')?.replaceAll(',', ' ') ?? '');
      const where = `the line of partition ${quote(pairs.get('PartitionName') ?? '')}`;
      return lineOf(where, [...pairs, ...defaults]);
    }),
  ];
}

function recordsIn(text: string, kind: string): Map<string, string>[] {
  return text
    .split('\n')
    .filter((line) => line.startsWith(`${kind}=`))
    .map(pairsIn);
}

/** The first of each key. */
function pairsIn(line: string): Map<string, string> {
  const pairs = new Map<string, string>();
  for (const [, key = '', value = ''] of line.matchAll(/(?<!\S)(\w+)=(\S*)/g)) {
    if (!pairs.has(key)) pairs.set(key, value);
  }
  return pairs;
}

function lineOf(where: string, pairs: readonly Pair[]): ConfLine {
  const set = pairs.filter(
    ([key, value]) => /^(Node|Partition)Name$/.test(key) || !UNSET.test(value),
  );
  return {
    where,
    text: set.map((pair) => pair.join('=')).join(' '),
    settings: new Map(set.map(([key, value]) => [key.toLowerCase(), value])),
  };
}
