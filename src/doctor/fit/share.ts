/** What a job needs of one node, and how many nodes it may have. */
import { count } from '../../base/text.ts';
import { countCpus } from './count-cpus.ts';
import { countGres } from './count-gres.ts';
import { countMemory } from './count-memory.ts';
import { cpuRefusal } from './cpu-rules.ts';
import { refused, type Case, type Refusal } from './refusal.ts';
import { fewestNodes } from './request.ts';

export type Share = ReturnType<typeof shareOn>;

/** The share of the fullest of `nodes` nodes. Its tasks are an even part, unless they are given. */
export function shareOn(job: Case, nodes: number, given?: number) {
  const { request, node } = job;
  const tasks = request.tasksPerNode ?? given ?? Math.ceil((request.tasks ?? nodes) / nodes);
  const gres = countGres(job, nodes, tasks);
  const cpu = countCpus(job, tasks, gres);
  const memory = countMemory(job, cpu, gres);
  const tooLittleDisk =
    request.diskMiB > (node.diskMiB ?? Infinity)
      ? refused(`The node's TmpDisk is ${node.diskMiB ?? 0} MiB.`)
      : undefined;
  const refusals = [tooLittleDisk, gres.refusal, cpuRefusal(job, cpu, gres), memory.refusal];
  const share = {
    job,
    nodes,
    cpu,
    gres,
    memory,
    refusals: refusals.filter((one) => one !== undefined),
  };
  // MaxMemPerCPU also brings CPUs with the memory that a job takes for lack of a default.
  const { maxMemory } = job.policy;
  if (!memory.isUnstated || !maxMemory?.isPerCpu) return share;
  const minCpus = Math.min(Math.ceil(memory.mebibytes / maxMemory.mebibytes), node.cpus);
  if (minCpus <= cpu.asked) return share;
  const raised = { ...job, request: { ...request, minCpus } };
  return { ...share, job: raised, cpu: countCpus(raised, tasks, gres) };
}

/** How many of the `there` nodes that are open to the job it may be given. */
export function nodeRange(job: Omit<Case, 'node'>, there: number, isOneKindOfMany = false) {
  const { request, policy } = job;
  const { tasks, maxNodes, nodeCounts, gres } = request;
  const least = Math.max(fewestNodes(request), policy.minNodes);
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

  const holder = policy.partition ? 'its partition' : 'the cluster';
  const needs = `The job needs ${count(least, 'node')}, and`;
  const refusal = refused(
    wanted < policy.minNodes
      ? `The partition takes only jobs of ${policy.minNodes} nodes or more.`
      : wanted < least
        ? `${needs} its own options allow ${wanted}.`
        : there < policy.maxNodes
          ? `${needs} ${holder} has ${there}${isOneKindOfMany ? ' of this kind' : ''} for it.`
          : `${needs} its partition allows ${policy.maxNodes}.`,
  );
  return { least, most: least, refusal };
}

/** From 23.11, sbatch states one node for a job that names no number. */
function rangeRefusal({ request, version, policy }: Omit<Case, 'node'>): Refusal | undefined {
  const { minNodes = version.atLeast('23.11') ? 1 : Infinity, maxNodes = 0 } = request;
  if (!policy.enforcesLimits) return undefined;
  if (minNodes < policy.minNodes) {
    return refused(`The partition wants --nodes of ${policy.minNodes} or more.`);
  }
  if (maxNodes <= policy.maxNodes) return undefined;
  return refused(`The partition allows ${count(policy.maxNodes, 'node')}.`);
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
