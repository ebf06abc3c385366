/** What slurm.conf says of the jobs that may come to one node. */
import { blaming } from '../../base/problem.ts';
import { wordsOf, type ConfLine } from '../../node/slurm/conf-syntax.ts';
import { Hostlist } from '../../node/slurm/hostlist.ts';
import { numberIn } from '../../node/slurm/node-resources.ts';
import type { SlurmView } from '../../node/slurm/numbering.ts';
import { nodesIn, partitionsIn, type Partition } from '../../node/slurm/partitions.ts';
import { parseMinutes } from '../../node/slurm/sbatch-values.ts';
import { isYes } from '../../node/slurm/site-facts.ts';
import { lineSetting, setting } from '../../node/slurm/slurm-conf.ts';
import type { SlurmVersion } from '../../node/slurm/version.ts';
import type { Capacity } from './capacity.ts';

export interface Site {
  readonly version: SlurmVersion;
  readonly node: Capacity;
  readonly nodeName: string | undefined;
  /** Of slurm.conf, where there is one. */
  readonly lines: readonly ConfLine[] | undefined;
  readonly nodes: ReadonlyMap<string, ConfLine>;
  readonly partitions: readonly Partition[];
  /** Whether nodes may join that slurm.conf does not list. */
  readonly isDynamic: boolean;
}

/** A default or a limit, with the key that sets it. */
export interface MemorySetting {
  readonly key: string;
  readonly isPerCpu: boolean;
  readonly mebibytes: number;
}

/** The rules for the jobs of one partition. */
export interface Policy {
  readonly partition: Partition | undefined;
  readonly plugin: string;
  /** What a job is given whole. */
  readonly unit: 'cpu' | 'core' | 'socket';
  readonly isExclusive: boolean;
  /** Whether memory is shared out between jobs. */
  readonly countsMemory: boolean;
  readonly oneTaskPerCore: boolean;
  readonly enforcesBinding: boolean;
  readonly allowsCoreSpec: boolean;
  readonly gresTypes: ReadonlySet<string> | undefined;
  readonly defaultMemory: MemorySetting | undefined;
  readonly maxMemory: MemorySetting | undefined;
  readonly defaultMemoryPerGpu: number | undefined;
  readonly defaultCpusPerGpu: number | undefined;
  /** Whether sbatch refuses a range of nodes that is only partly within the limits. */
  readonly enforcesLimits: boolean;
  readonly minNodes: number;
  readonly maxNodes: number;
  readonly maxCpusPerNode: number;
  readonly maxCpusPerSocket: number;
  readonly maxMinutes: number;
}

export function siteOf(slurm: SlurmView, node: Capacity): Site {
  const { version, nodeLine, files } = slurm;
  const lines = files?.slurm?.lines;
  const nodes = nodesIn(lines ?? []);
  const named = blaming('NodeName', () => new Hostlist(slurm.nodeName ?? '').names())[0];
  const isListed = named !== undefined && nodes.has(named);
  const nodeName = named ?? (nodeLine && lines ? 'this node' : undefined);
  if (nodeLine && nodeName !== undefined) nodes.set(nodeName, nodeLine);
  const partitions = nodeLine ? partitionsIn(lines ?? [], nodes) : [];
  const isDynamic = !isListed || setting(lines ?? [], 'MaxNodeCount') !== undefined;
  return { version, node, nodeName, lines, nodes, partitions, isDynamic };
}

/** With no slurm.conf, the settings that most sites have. */
export function policyOf({ lines, version }: Site, partition: Partition | undefined): Policy {
  const cluster = (key: string) => setting(lines ?? [], key);
  const own = (key: string) => partition?.line.settings.get(key.toLowerCase());
  const inPartition = (key: string) => amountIn(partition?.line, key);
  const inCluster = (key: string) => amountIn(lineSetting(lines ?? [], key), key);

  const usual = lines && !version.atLeast('23.11') ? 'linear' : 'cons_tres';
  const plugin = cluster('SelectType')?.replace('select/', '') ?? usual;
  const words = wordsOf(cluster('SelectTypeParameters'));
  const units = [own('SelectTypeParameters') ?? '', ...words].flatMap(
    (word) => /^cr_(cpu|core|socket|memory)(_memory)?$/.exec(word.toLowerCase())?.[0] ?? [],
  );
  const [unit = plugin === 'linear' ? 'cr_cpu' : 'cr_core_memory'] = units;
  const sharing = own('OverSubscribe') ?? own('Shared') ?? '';
  const maxTime = () => parseMinutes(own('MaxTime') ?? 'unlimited');
  return {
    partition,
    plugin,
    unit: (['core', 'socket'] as const).find((name) => unit.includes(name)) ?? 'cpu',
    isExclusive: plugin === 'linear' || /^exclusive$/i.test(sharing),
    countsMemory: unit.endsWith('memory'),
    oneTaskPerCore: words.has('cr_one_task_per_core'),
    enforcesBinding: words.has('enforce_binding_gres'),
    allowsCoreSpec: isYes(cluster('AllowSpecResourcesUsage')),
    gresTypes: lines && new Set(cluster('GresTypes')?.split(',')),
    defaultMemory:
      memorySetting('DefMem', inPartition) ??
      memorySetting('DefMem', inCluster) ??
      unlimitedDefault(cluster),
    maxMemory: memorySetting('MaxMem', inPartition) ?? memorySetting('MaxMem', inCluster),
    defaultMemoryPerGpu: inPartition('DefMemPerGPU') ?? inCluster('DefMemPerGPU'),
    defaultCpusPerGpu: inPartition('DefCpuPerGPU') ?? inCluster('DefCpuPerGPU'),
    enforcesLimits: !/^(no|0|false)?$/i.test(cluster('EnforcePartLimits') ?? ''),
    minNodes: inPartition('MinNodes') ?? 1,
    maxNodes: inPartition('MaxNodes') ?? Infinity,
    maxCpusPerNode: inPartition('MaxCPUsPerNode') ?? Infinity,
    maxCpusPerSocket: inPartition('MaxCPUsPerSocket') ?? Infinity,
    maxMinutes: blaming(`${partition?.line.where ?? ''}: MaxTime must be`, maxTime),
  };
}

/** `scontrol show config` prints this where there is no default, but Slurm takes it at its word. */
function unlimitedDefault(cluster: (key: string) => string | undefined): MemorySetting | undefined {
  if (!/^(unlimited|infinite)$/i.test(cluster('DefMemPerNode') ?? '')) return undefined;
  return { key: 'DefMemPerNode=UNLIMITED', isPerCpu: false, mebibytes: Number.MAX_SAFE_INTEGER };
}

/** Zero and UNLIMITED both set nothing. */
function amountIn(line: ConfLine | undefined, key: string): number | undefined {
  const text = line?.settings.get(key.toLowerCase());
  if (!line || text === undefined || /^(0+|unlimited|infinite)$/i.test(text)) return undefined;
  return numberIn(line, key);
}

function memorySetting(
  prefix: string,
  amountOf: (key: string) => number | undefined,
): MemorySetting | undefined {
  return [`${prefix}PerNode`, `${prefix}PerCPU`].flatMap((key) => {
    const mebibytes = amountOf(key);
    return mebibytes ? { key, isPerCpu: key.endsWith('CPU'), mebibytes } : [];
  })[0];
}
