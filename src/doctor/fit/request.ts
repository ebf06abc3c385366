/** The job that sbatch makes of its options, before any node is looked at. */
import { quote } from '../../base/text.ts';
import { Hostlist } from '../../node/slurm/hostlist.ts';
import { parseAtLeast, parseMebibytes, parseMinutes } from '../../node/slurm/sbatch-values.ts';
import { parseNodeCounts, parsePositive, parseWhole } from '../../node/slurm/sbatch-values.ts';
import type { SlurmVersion } from '../../node/slurm/version.ts';
import { cpusInTres, gresIn, reconcile, type GresRequest, type Shape } from './gres-request.ts';
import { MEMORY_OPTIONS, type Options } from './options.ts';
import type { Policy } from './policy.ts';

const PER_TASK = ['cpus-per-task', 'gpus-per-task', 'tres-per-task'];

/** What is undefined is left to Slurm. */
export interface JobRequest extends Readonly<Shape> {
  /** On each node: that of --mincpus, or more where MaxMemPerCPU raises it. */
  readonly minCpus: number | undefined;
  readonly statedMinCpus: number | undefined;
  readonly cpusPerGpu: number | undefined;
  readonly nodeCounts: readonly number[] | undefined;
  readonly tasksPerCore: number | undefined;
  readonly coresPerSocket: number | undefined;
  readonly threadsPerCore: number | undefined;
  readonly gres: readonly GresRequest[];
  readonly isGpuTotal: boolean;
  readonly enforcesBinding: boolean;
  readonly memory:
    { readonly option: (typeof MEMORY_OPTIONS)[number]; readonly mebibytes: number } | undefined;
  readonly diskMiB: number;
  readonly minutes: number | undefined;
  readonly coreSpec: number | undefined;
  readonly exclusive: boolean;
  /** Slurm wants room for one node's, socket's or core's tasks, even where the job has fewer. */
  readonly fewestTasks: number;
  readonly overcommit: boolean;
  readonly oversubscribe: boolean;
  /** Whether each task needs CPUs of its own even so. */
  readonly countsEachTask: boolean;
  readonly nodelist: readonly string[];
  readonly excluded: readonly string[];
}

export function requestFrom(options: Options, policy: Policy, version: SlurmVersion): JobRequest {
  const count = (name: string) => options.read(name, parsePositive);
  const layout = layoutIn(options, version);
  const nodelist = options.read('nodelist', parseHosts) ?? [];
  const excluded = options.read('exclude', parseHosts) ?? [];
  const shunned = new Set(excluded);
  const both = nodelist.find((name) => shunned.has(name));
  if (both !== undefined) {
    throw options.fault(`--nodelist and --exclude both name ${quote(both)}`, 'exclude', 'nodelist');
  }
  const nodes = nodesIn(options, nodelist, version);
  const tasksPerNode = count('ntasks-per-node');
  const isFixed = nodes?.max === undefined || nodes.min === nodes.max;
  const leastNodes = nodes?.min ?? 1;

  let tasks = count('ntasks');
  const { socketsPerNode, coresPerSocket, threadsPerCore } = layout;
  const factors = [socketsPerNode, coresPerSocket, threadsPerCore].filter((n) => n !== undefined);
  if (tasks === undefined && isFixed) {
    if (tasksPerNode !== undefined) {
      if (!version.atLeast('23.11')) tasks = leastNodes * tasksPerNode;
    } else if ((nodes || options.has('extra-node-info')) && factors.length > 0) {
      tasks = factors.reduce((product, factor) => product * factor, leastNodes);
    }
  }
  const impliedNodes =
    tasks && tasksPerNode && version.atLeast('23.11') ? Math.ceil(tasks / tasksPerNode) : undefined;
  const shape: Shape = {
    tasks,
    // sbatch gives up the nodes that it has no task for.
    minNodes: nodes ? Math.min(nodes.min, tasks ?? Infinity) : impliedNodes,
    maxNodes: nodes?.max && Math.min(nodes.max, tasks ?? Infinity),
    cpusPerTask: count('cpus-per-task') ?? cpusInTres(options),
    tasksPerNode,
    tasksPerSocket: count('ntasks-per-socket'),
    tasksPerGpu: count('ntasks-per-gpu'),
    socketsPerNode,
  };
  const overcommit = options.has('overcommit');
  const cpusPerGpu = count('cpus-per-gpu');
  const gres = reconcile(gresIn(options, version), shape, options, version);
  const coreSpec = options.read('core-spec', parseWhole);
  const usesCoreSpec = policy.allowsCoreSpec && coreSpec !== undefined;
  const sharing = options.read('exclusive', (text) => parseSharing(text, version));
  const binding = options.read('gres-flags', parseBinding);
  options.read('distribution', parseDistribution);
  return {
    ...layout,
    ...shape,
    statedMinCpus: count('mincpus'),
    minCpus: count('mincpus'),
    cpusPerGpu,
    // A list that the tasks cut short is taken as a range.
    nodeCounts: shape.maxNodes === nodes?.max ? nodes?.listed : undefined,
    gres,
    isGpuTotal: options.has('gpus') && gres.every(({ perNode }) => perNode === 0),
    enforcesBinding: binding ?? policy.enforcesBinding,
    memory: memoryIn(options),
    diskMiB: options.read('tmp', parseMebibytes) ?? 0,
    minutes: minutesIn(options),
    coreSpec: usesCoreSpec ? coreSpec : undefined,
    exclusive: policy.exclusiveBy !== undefined || usesCoreSpec || sharing === 'exclusive',
    fewestTasks:
      shape.tasksPerNode ?? (overcommit ? 1 : (shape.tasksPerSocket ?? layout.tasksPerCore ?? 1)),
    overcommit,
    oversubscribe: options.has('oversubscribe'),
    countsEachTask: version.atLeast('23.11') && PER_TASK.some((name) => options.has(name)),
    nodelist,
    excluded,
  };
}

/** The fewest nodes that the options allow. */
export function fewestNodes({ minNodes = 1, tasks, tasksPerNode }: JobRequest): number {
  return Math.max(minNodes, tasks && tasksPerNode ? Math.ceil(tasks / tasksPerNode) : 1);
}

function nodesIn(options: Options, nodelist: readonly string[], version: SlurmVersion) {
  const nodes = options.read('nodes', parseNodeCounts);
  if (nodes?.listed && !version.atLeast('23.02')) {
    throw options.fault('a list of counts in --nodes needs Slurm 23.02 or later', 'nodes');
  }
  const named = nodelist.length;
  if (named === 0 || (nodes && version.atLeast('23.02'))) return nodes;
  if (nodes && named > nodes.max) {
    throw options.fault('--nodelist names more nodes than --nodes', 'nodelist', 'nodes');
  }
  return { min: Math.max(named, nodes?.min ?? 1), max: nodes?.max, listed: undefined };
}

/** Of `-B` and the options for its three parts, the later wins. */
function layoutIn(options: Options, version: SlurmVersion) {
  let socketsPerNode, coresPerSocket, threadsPerCore;
  for (const { name } of options.all) {
    if (name === 'extra-node-info') {
      const parts = options.read(name, (text) => text.split(':').map(parseAtLeast));
      [socketsPerNode, coresPerSocket, threadsPerCore] = parts ?? [];
    } else if (name === 'sockets-per-node') socketsPerNode = options.read(name, parseAtLeast);
    else if (name === 'cores-per-socket') coresPerSocket = options.read(name, parseAtLeast);
    else if (name === 'threads-per-core') threadsPerCore = options.read(name, parsePositive);
  }
  let tasksPerCore = options.read('ntasks-per-core', parsePositive);
  for (const hint of options.read('hint', parseHints) ?? []) {
    threadsPerCore = hint === 'multithread' ? undefined : 1;
    if (hint === 'multithread') tasksPerCore = undefined;
    if (hint === 'memory_bound') coresPerSocket = 1;
    if (hint === 'compute_bound') socketsPerNode = coresPerSocket = undefined;
  }
  if ((tasksPerCore ?? 1) > (threadsPerCore ?? Infinity) && version.atLeast('23.02')) {
    throw options.fault(
      '--ntasks-per-core may not be more than --threads-per-core',
      'ntasks-per-core',
      'threads-per-core',
    );
  }
  return { socketsPerNode, coresPerSocket, threadsPerCore, tasksPerCore };
}

function memoryIn(options: Options): JobRequest['memory'] {
  const option = MEMORY_OPTIONS.find((name) => options.has(name));
  return option && { option, mebibytes: options.read(option, parseMebibytes) ?? 0 };
}

/** The least time that the job will take. Zero asks for no limit. */
function minutesIn(options: Options): number | undefined {
  const read = (name: string) => options.read(name, (text) => parseMinutes(text) || Infinity);
  const [most, least] = [read('time'), read('time-min')];
  if ((least ?? 0) > (most ?? Infinity)) {
    throw options.fault('--time-min is more than --time', 'time-min', 'time');
  }
  return least ?? most;
}

/** A value with a slash names a file, which is not read. */
function parseHosts(text: string): string[] {
  try {
    return text.includes('/') ? [] : [...new Set(new Hostlist(text).names())];
  } catch {
    throw new Error('a list of nodes such as n[01-04]');
  }
}

function parseHints(text: string): string[] {
  const hints = text.toLowerCase().split(',');
  if (hints.every((hint) => /^((no)?multithread|(compute|memory)_bound)$/.test(hint))) return hints;
  throw new Error('compute_bound, memory_bound, multithread or nomultithread');
}

function parseSharing(text: string, version: SlurmVersion): string {
  const choices = ['user', 'mcs', ...(version.atLeast('24.05') ? ['topo'] : [])];
  const word = text.toLowerCase() || 'exclusive';
  if (['exclusive', 'oversubscribe', ...choices].includes(word)) return word;
  throw new Error(`alone, or one of ${choices.join(', ')}`);
}

function parseBinding(text: string): boolean | undefined {
  const flags = text.toLowerCase().split(',');
  const [enforces, disables] = ['enforce', 'disable'].map((v) => flags.includes(`${v}-binding`));
  const known = /^((enforce|disable)-binding|(one-task|multiple-tasks)-per-sharing)$/;
  if ((enforces && disables) || !flags.every((flag) => known.test(flag))) {
    throw new Error('enforce-binding or disable-binding');
  }
  return enforces === disables ? undefined : enforces;
}

function parseDistribution(text: string): void {
  const word = /^(\*|block|f?cyclic|arbitrary|hostfile|plane(=\d+)?|(no)?pack|)$/i;
  if (!text.split(/[:,]/).every((part) => word.test(part))) {
    throw new Error('a layout such as block:cyclic');
  }
}
