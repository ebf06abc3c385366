/** The same work, laid out on another number of nodes, or with its memory stated in another way. */
import { range } from '../../../base/collections.ts';
import type { Verdict } from '../judge.ts';
import type { Options } from '../options.ts';
import { changes, joined, NO_CHANGES, type Changes } from './changes.ts';
import { gresEntries, spellGres } from './gres-text.ts';
import type { Work } from './work.ts';

const GPUS_BY_NODE = ['gres', 'gpus-per-node'];
const TASK_OPTIONS = ['ntasks', 'ntasks-per-node', 'ntasks-per-gpu'];
/** A count of nodes that shares the work out evenly is worth up to this many times the nodes. */
const WORTH_OF_EVEN = 2;

export interface Layout {
  readonly nodes: number;
  readonly changes: Changes;
}

/** The request as it stands, and then on each number of nodes that makes a difference, nearest first. */
export function layoutsOf(options: Options, work: Work, least: number, most: number): Layout[] {
  const { tasks, gpus } = work;
  const hasGpusByNode = gpus > 0 && GPUS_BY_NODE.some((name) => options.has(name));
  const differs = (total: number, nodes: number) =>
    Math.ceil(total / nodes) < Math.ceil(total / (nodes - 1));
  const isEven = (nodes: number) =>
    !(options.has('ntasks-per-node') && tasks % nodes) && !(hasGpusByNode && gpus % nodes);
  const cost = (nodes: number) =>
    Math.max(nodes / work.nodes, work.nodes / nodes) * (isEven(nodes) ? 1 : WORTH_OF_EVEN);
  const top = Math.min(most, Math.max(tasks, gpus, least));
  const counts = range(Math.max(top - least + 1, 0))
    .map((more) => least + more)
    .filter((n) => [least, top, work.nodes].includes(n) || differs(tasks, n) || differs(gpus, n))
    .sort((a, b) => cost(a) - cost(b));
  return [
    { nodes: work.nodes, changes: NO_CHANGES },
    ...counts.map((nodes) => ({ nodes, changes: onNodes(options, work, nodes) })),
  ];
}

/** Nodes of several kinds hold the most if each takes as many tasks as it has room for. */
export function unevenLayouts(layouts: readonly Layout[], options: Options, work: Work): Layout[] {
  if (!options.has('ntasks-per-node')) return [];
  const free = changes({ 'ntasks-per-node': undefined, ntasks: work.tasks });
  return layouts.map((layout) => ({ ...layout, changes: joined(layout.changes, free) }));
}

function onNodes(options: Options, work: Work, nodes: number): Changes {
  const gpus = GPUS_BY_NODE.flatMap((name) => {
    const text = options.text(name);
    if (text === undefined || work.gpus === 0 || nodes === work.nodes) return [];
    const entries = gresEntries(name, text).map((entry) =>
      entry.isGpu ? { ...entry, count: Math.ceil((entry.count * work.nodes) / nodes) } : entry,
    );
    return changes({ [name]: spellGres(entries) });
  });
  const isByNode = options.has('ntasks-per-node');
  const needsTotal = isByNode && work.tasks % nodes !== 0 && nodes < work.tasks;
  // A job that asks for whole nodes would lose their CPUs by sharing them between its tasks.
  const isPacked = nodes < work.tasks && !options.has('exclusive');
  const followsNodes = !TASK_OPTIONS.some((name) => options.has(name));
  return joined(
    changes({
      nodes,
      ...(isByNode && { 'ntasks-per-node': Math.ceil(work.tasks / nodes) }),
      ...((needsTotal || (followsNodes && (work.tasks > work.nodes || isPacked))) && {
        ntasks: work.tasks,
      }),
    }),
    ...gpus,
  );
}

/**
 * Ways to state the memory on that many nodes. What was asked for is shared out by the task. In
 * place of a default that is too high, the job takes the part of the node's that its CPUs are.
 */
export function restatedMemory(work: Work, nodes: number, verdict: Verdict): Changes[] {
  const none = { mem: undefined, 'mem-per-cpu': undefined, 'mem-per-gpu': undefined };
  if (work.memoryMiB > 0) {
    const part = nodes > work.tasks ? 1 / nodes : Math.ceil(work.tasks / nodes) / work.tasks;
    const mem = Math.ceil(work.memoryMiB * part - 1e-6);
    const perGpu = work.gpus > 0 ? Math.ceil(work.memoryMiB / work.gpus) : undefined;
    return [
      changes({ ...none, mem }),
      ...(perGpu ? [changes({ ...none, 'mem-per-gpu': perGpu })] : []),
    ];
  }
  const { job, asked, cpu, gres, memory } = verdict;
  if (asked.memory || !memory.refusal) return [];
  const { maxMemory } = job.policy;
  const cpus = Math.min(
    nodes === work.nodes ? cpu.held : Math.ceil(work.cpus / nodes),
    job.node.cpus,
  );
  const limit = maxMemory ? maxMemory.mebibytes * (maxMemory.isPerCpu ? cpus : 1) : Infinity;
  const mem = Math.min(Math.floor(((job.node.memoryMiB ?? 0) * cpus) / job.node.cpus), limit);
  const perGpu = Math.floor((job.node.memoryMiB ?? 0) / (gres.available || Infinity));
  return [
    ...(mem > 0 ? [changes({ mem })] : []),
    ...(perGpu > 0 ? [changes({ 'mem-per-gpu': perGpu })] : []),
  ];
}
