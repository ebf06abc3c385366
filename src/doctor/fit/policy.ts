/** The rules that slurm.conf sets for the jobs of a partition. */
import { blaming } from '../../base/problem.ts';
import { wordsOf, type ConfLine } from '../../node/slurm/conf-syntax.ts';
import { numberIn } from '../../node/slurm/node-resources.ts';
import type { Partition } from '../../node/slurm/partitions.ts';
import { parseMinutes } from '../../node/slurm/sbatch-values.ts';
import { exclusiveSetting, isYes } from '../../node/slurm/site-facts.ts';
import { lineSetting, setting } from '../../node/slurm/slurm-conf.ts';
import type { SlurmVersion } from '../../node/slurm/version.ts';

/** What `OverSubscribe=FORCE` and `YES` mean without a count. */
const USUAL_SHARES = 4;
const RESTRICTIONS = ['AllowGroups', 'AllowAccounts', 'AllowQos', 'AllocNodes'];

/** A default or a limit, with the key and the line that set it. */
export interface MemorySetting {
  readonly key: string;
  readonly line: ConfLine;
  readonly isPerCpu: boolean;
  readonly mebibytes: number;
}

export interface Policy {
  readonly partition: Partition | undefined;
  readonly isDefault: boolean;
  /** Its `State`, where that keeps every job from starting. */
  readonly closedAs: string | undefined;
  /** Whether only some users or jobs may use it. */
  readonly isRestricted: boolean;
  /** Without a slurm.conf, no default is known. */
  readonly isKnown: boolean;
  readonly plugin: string;
  /** What a job is given whole. */
  readonly unit: 'cpu' | 'core' | 'socket';
  /** The setting under which every job gets whole nodes. */
  readonly exclusiveBy: string | undefined;
  /** How many jobs may hold one CPU, and how many if each says `--oversubscribe`. */
  readonly jobsPerCpu: number;
  readonly willingJobsPerCpu: number;
  /** Whether memory is shared out between jobs. */
  readonly countsMemory: boolean;
  readonly oneTaskPerCore: boolean;
  readonly enforcesBinding: boolean;
  readonly allowsCoreSpec: boolean;
  readonly defaultMemory: MemorySetting | undefined;
  readonly maxMemory: MemorySetting | undefined;
  readonly defaultMemoryPerGpu: number | undefined;
  readonly defaultCpusPerGpu: number | undefined;
  /** Whether sbatch refuses a range of nodes that is only partly within the limits. */
  readonly enforcesLimits: boolean;
  /** Whether a job that names several partitions must be within the limits of each. */
  readonly enforcesEach: boolean;
  readonly minNodes: number;
  readonly maxNodes: number;
  readonly maxCpusPerNode: number;
  readonly maxCpusPerSocket: number;
  readonly maxMinutes: number;
}

/** With no slurm.conf, the settings that most sites have. */
export function policyOf(
  lines: readonly ConfLine[] | undefined,
  version: SlurmVersion,
  partition?: Partition,
): Policy {
  const cluster = (key: string) => setting(lines ?? [], key);
  const own = (key: string) => partition?.line.settings.get(key.toLowerCase());
  const inPartition = (key: string) => amountIn(partition?.line, key);
  const clusterLine = (key: string) => lineSetting(lines ?? [], key);
  const inCluster = (key: string) => amountIn(clusterLine(key), key);
  const memory = (prefix: string) =>
    memorySetting(prefix, () => partition?.line) ?? memorySetting(prefix, clusterLine);

  const usual = lines && !version.atLeast('23.11') ? 'linear' : 'cons_tres';
  const plugin = cluster('SelectType')?.replace('select/', '') ?? usual;
  const words = wordsOf(cluster('SelectTypeParameters'));
  const units = [own('SelectTypeParameters') ?? '', ...words].flatMap(
    (word) => /^cr_(cpu|core|socket|memory)(_memory)?$/.exec(word.toLowerCase())?.[0] ?? [],
  );
  const [unit = plugin === 'linear' ? 'cr_cpu' : 'cr_core_memory'] = units;
  const exclusive = partition && exclusiveSetting(partition.line, version);
  const sharing = exclusive ? '' : (own('OverSubscribe') ?? own('Shared') ?? '');
  const [, mode = '', shares = USUAL_SHARES] = /^(force|yes)(?::(\d+))?$/i.exec(sharing) ?? [];
  const willing = unit === 'cr_memory' ? Infinity : mode ? Number(shares) : 1;
  const maxTime = () => parseMinutes(own('MaxTime') ?? 'unlimited');
  return {
    partition,
    isDefault: isYes(own('Default')),
    closedAs: /^(down|drain|inactive)$/i.exec(own('State') ?? '')?.[0],
    isRestricted:
      RESTRICTIONS.some((key) => !/^all$/i.test(own(key) ?? 'all')) ||
      ['RootOnly', 'ReqResv', 'Hidden'].some((key) => isYes(own(key))),
    isKnown: lines !== undefined,
    plugin,
    unit: (['core', 'socket'] as const).find((name) => unit.includes(name)) ?? 'cpu',
    exclusiveBy: plugin === 'linear' ? 'SelectType=select/linear' : exclusive,
    jobsPerCpu: /^yes$/i.test(mode) && willing < Infinity ? 1 : willing,
    willingJobsPerCpu: willing,
    countsMemory: unit.endsWith('memory'),
    oneTaskPerCore: words.has('cr_one_task_per_core'),
    enforcesBinding: words.has('enforce_binding_gres'),
    allowsCoreSpec: isYes(cluster('AllowSpecResourcesUsage')),
    defaultMemory: memory('DefMem') ?? unlimitedDefault(clusterLine('DefMemPerNode')),
    maxMemory: memory('MaxMem'),
    defaultMemoryPerGpu: inPartition('DefMemPerGPU') ?? inCluster('DefMemPerGPU'),
    defaultCpusPerGpu: inPartition('DefCpuPerGPU') ?? inCluster('DefCpuPerGPU'),
    enforcesLimits: !/^(no|0|false)?$/i.test(cluster('EnforcePartLimits') ?? ''),
    enforcesEach: /^all$/i.test(cluster('EnforcePartLimits') ?? ''),
    minNodes: inPartition('MinNodes') ?? 1,
    maxNodes: inPartition('MaxNodes') ?? Infinity,
    maxCpusPerNode: inPartition('MaxCPUsPerNode') ?? Infinity,
    maxCpusPerSocket: inPartition('MaxCPUsPerSocket') ?? Infinity,
    maxMinutes: blaming(`${partition?.line.where ?? ''}: MaxTime must be`, maxTime),
  };
}

/** `scontrol show config` prints this where there is no default, but Slurm takes it at its word. */
function unlimitedDefault(line: ConfLine | undefined): MemorySetting | undefined {
  if (!line || !/^(unlimited|infinite)$/i.test(line.settings.get('defmempernode') ?? '')) {
    return undefined;
  }
  return { key: 'DefMemPerNode', line, isPerCpu: false, mebibytes: Number.MAX_SAFE_INTEGER };
}

/** Zero and UNLIMITED both set nothing. */
function amountIn(line: ConfLine | undefined, key: string): number | undefined {
  const text = line?.settings.get(key.toLowerCase());
  if (!line || text === undefined || /^(0+|unlimited|infinite)$/i.test(text)) return undefined;
  return numberIn(line, key);
}

function memorySetting(
  prefix: string,
  lineOf: (key: string) => ConfLine | undefined,
): MemorySetting | undefined {
  return [`${prefix}PerNode`, `${prefix}PerCPU`].flatMap((key) => {
    const line = lineOf(key);
    const mebibytes = amountIn(line, key);
    return line && mebibytes ? { key, line, isPerCpu: key.endsWith('CPU'), mebibytes } : [];
  })[0];
}
