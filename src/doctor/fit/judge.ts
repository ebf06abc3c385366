/** Whether a request can run on some number of nodes like this one. */
import { judgeConstraint } from '../../node/slurm/constraint.ts';
import { featuresOf } from '../../node/slurm/partitions.ts';
import { badRequest } from '../../node/slurm/sbatch.ts';
import { count, quote } from '../../base/text.ts';
import { countCpus } from './count-cpus.ts';
import { countGres } from './count-gres.ts';
import { countMemory } from './count-memory.ts';
import { cpuRefusal } from './cpu-rules.ts';
import type { Options } from './options.ts';
import type { Case, Refusal } from './refusal.ts';
import { requestFrom, type JobRequest } from './request.ts';
import type { Policy, Site } from './site.ts';

export type Verdict = ReturnType<typeof shareOn>;

export function judge(options: Options, site: Site, policy: Policy): Verdict {
  const request = withMemoryLimit(requestFrom(options, policy, site.version), policy);
  const job = { request, site, policy };
  const { least, most, refusal } = nodeRange(job);
  const refusals = [refusal, ...unmetDemands(job, options)].filter((one) => one !== undefined);
  const on = (nodes: number) => shareOn(job, nodes, refusals);
  const fitsOn = (nodes: number) => shareOn(job, nodes, []).refusals.length === 0;
  // Slurm gives a job the most nodes of its range, and otherwise the fewest that will do.
  if (request.maxNodes !== undefined || !fitsOn(most)) return on(most);
  return on(most - largestThat(most - least, (fewer) => fitsOn(most - fewer)));
}

/** The largest number up to `limit` that `holds` for, where it holds for all below that one. */
export function largestThat(limit: number, holds: (value: number) => boolean): number {
  let [low, high] = [0, limit];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (holds(middle)) low = middle;
    else high = middle - 1;
  }
  return low;
}

function shareOn(job: Case, nodes: number, others: readonly Refusal[]) {
  const { tasks: all, tasksPerNode } = job.request;
  const tasks = tasksPerNode ?? Math.ceil((all ?? nodes) / nodes);
  const gres = countGres(job, nodes, tasks);
  const cpu = countCpus(job, tasks, gres);
  const memory = countMemory(job, cpu, gres);
  return {
    nodes,
    cpus: cpu.held,
    memory,
    steps: [...cpu.steps, ...gres.steps, ...memory.steps],
    refusals: [...others, gres.refusal, cpuRefusal(job, cpu, gres), memory.refusal].filter(
      (one) => one !== undefined,
    ),
  };
}

/** Under MaxMemPerCPU, a job that asks for more is given more CPUs. */
function withMemoryLimit(request: JobRequest, { maxMemory }: Policy): JobRequest {
  const { memory, cpusPerTask = 1, minCpus = 1 } = request;
  const factor = Math.ceil((memory?.mebibytes ?? 0) / (maxMemory?.mebibytes ?? Infinity));
  if (!memory || !maxMemory?.isPerCpu || factor <= 1 || memory.option === 'mem-per-gpu') {
    return request;
  }
  if (memory.option === 'mem') return { ...request, minCpus: Math.max(minCpus, factor) };
  const each = { ...memory, mebibytes: Math.ceil(memory.mebibytes / factor) };
  return { ...request, cpusPerTask: cpusPerTask * factor, memory: each };
}

function refused(message: string, ...options: string[]): Refusal {
  return { code: 'request-refused', message, options };
}

/** From 23.11, sbatch states one node for a job that names no number. */
function rangeRefusal({ request, site, policy }: Case): Refusal | undefined {
  const { minNodes = site.version.atLeast('23.11') ? 1 : Infinity, maxNodes = 0 } = request;
  if (!policy.enforcesLimits) return undefined;
  if (minNodes < policy.minNodes) {
    return refused(`The partition wants --nodes of ${policy.minNodes} or more.`, 'nodes');
  }
  if (maxNodes <= policy.maxNodes) return undefined;
  return refused(`The partition allows ${count(policy.maxNodes, 'node')}.`, 'nodes');
}

function nodeRange(job: Case) {
  const { request, site, policy } = job;
  const { tasks, tasksPerNode, minNodes = 1, maxNodes, nodeCounts, excluded, gres } = request;
  const { partition } = policy;
  const members =
    partition?.nodes ?? (site.lines && !site.isDynamic ? new Set(site.nodes.keys()) : undefined);
  const there =
    members && !site.isDynamic
      ? members.size - excluded.filter((name) => members.has(name)).length
      : Infinity;
  const implied = tasks && tasksPerNode ? Math.ceil(tasks / tasksPerNode) : 1;
  const least = Math.max(minNodes, implied, policy.minNodes);
  // Each node needs a task, and one of any resource that the job counts as a whole.
  const useful = Math.min(
    ...gres.map(({ perJob }) => perJob || Infinity),
    tasks ?? Math.max(least, ...gres.map(({ perJob }) => perJob)),
  );
  // Where the number of nodes is not known, the question is whether the fewest will do.
  const wanted =
    maxNodes ?? (there === Infinity || request.overcommit ? least : Math.max(useful, least));
  const limit = Math.min(wanted, there, policy.maxNodes);
  const most = nodeCounts ? (nodeCounts.findLast((n) => n <= limit) ?? 0) : limit;
  if (least <= most) return { least, most, refusal: rangeRefusal(job) };

  const bound =
    wanted < least
      ? `it may have only ${wanted}`
      : there < policy.maxNodes
        ? `${partition ? 'its partition' : 'the cluster'} has ${there} for it`
        : `its partition allows ${policy.maxNodes}`;
  const message = `The job needs ${count(least, 'node')}, and ${bound}.`;
  const options = ['nodes', 'ntasks', 'gpus', 'exclude', 'nodelist', 'ntasks-per-node'];
  return { least, most: least, refusal: refused(message, ...options) };
}

function unmetDemands({ request, site, policy }: Case, options: Options): (Refusal | undefined)[] {
  const { node, nodeName } = site;
  const { minutes = 0, diskMiB, nodelist, excluded } = request;
  const { partition, maxMinutes } = policy;
  const both = nodelist.find((name) => excluded.includes(name));
  if (both !== undefined) throw badRequest(`--nodelist and --exclude both name ${quote(both)}`);
  const members = partition?.nodes ?? site.nodes;
  const stranger = site.isDynamic ? undefined : nodelist.find((name) => !members.has(name));
  const constraint = options.read('constraint', (text) =>
    judgeConstraint(text, node.features ?? new Set()),
  );
  const lacking = constraint?.features.filter((feature) => !node.features?.has(feature)) ?? [];
  const known = site.isDynamic ? undefined : [...new Set(site.nodes.values())].map(featuresOf);
  const unheardOf = known && lacking.find((name) => !known.some((some) => some.has(name)));
  return [
    minutes > maxMinutes &&
      refused(`The partition allows ${count(maxMinutes, 'minute')}.`, 'time-min', 'time'),
    diskMiB > (node.diskMiB ?? Infinity) &&
      refused(`The node's TmpDisk is ${node.diskMiB ?? 0} MiB.`, 'tmp'),
    stranger !== undefined && refused(`The partition has no node ${quote(stranger)}.`, 'nodelist'),
    excluded.includes(nodeName ?? '') && refused('The request excludes this node.', 'exclude'),
    node.features &&
      (constraint?.isMet === false || unheardOf !== undefined) &&
      refused(`The node lacks the feature ${quote(lacking.join())}.`, 'constraint'),
  ].map((one) => one || undefined);
}
