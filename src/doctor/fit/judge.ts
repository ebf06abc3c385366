/** Whether a request can run in one partition: on one kind of its nodes, or on several together. */
import { cyclic, sum } from '../../base/collections.ts';
import { count } from '../../base/text.ts';
import type { Options } from './options.ts';
import type { Policy } from './policy.ts';
import { poolsFor, type Pool } from './pools.ts';
import { refused, type Case, type Refusal } from './refusal.ts';
import { requestFrom, type JobRequest } from './request.ts';
import { largestThat, nodeRange, shareOn, type Share } from './share.ts';
import type { Site } from './site.ts';

/** The job on nodes of one kind. */
export interface KindVerdict extends Share {
  readonly pool: Pool;
}

/** That of the kind which suits the job best, with the partition's own refusals. */
export interface Verdict extends KindVerdict {
  /** The request before Slurm added to it. */
  readonly asked: JobRequest;
  readonly kinds: readonly KindVerdict[];
  /** Whether it runs only on nodes of several kinds together. */
  readonly isMixed: boolean;
}

type Job = Omit<Case, 'node'>;

export function fits({ refusals }: Pick<Share, 'refusals'>): boolean {
  return refusals.length === 0;
}

/** The site must have a node. */
export function judge(options: Options, site: Site, policy: Policy): Verdict {
  const asked = requestFrom(options, policy, site.version);
  const job = { request: withMemoryLimit(asked, policy), policy, version: site.version };
  const { pools, refusal } = poolsFor(site, policy, asked, options);
  const required = pools.filter(({ isRequired }) => isRequired);
  const kinds = (required.length > 0 ? required : pools).map((pool) =>
    onKind(job, pool, pools.length > 1),
  );
  const failing = kinds.filter((kind) => !fits(kind)).sort(nearestFirst);
  const alone = required.length > 1 && failing.length > 0 ? undefined : kinds.find(fits);
  const mixed = alone || pools.length < 2 ? undefined : onSeveralKinds(job, pools);
  const best = alone ?? mixed ?? cyclic(failing, 0);
  const refusals = [...limitRefusals(job), refusal ?? [], ...best.refusals].flat();
  return { ...best, asked, kinds, isMixed: mixed !== undefined, refusals };
}

function onKind(job: Job, pool: Pool, hasOthers: boolean): KindVerdict {
  const { least, most, refusal } = nodeRange(job, pool.size, hasOthers);
  const on = (nodes: number) => shareOn({ ...job, node: pool.node }, nodes);
  const widest = on(most);
  // Slurm gives a job the most nodes of its range, and otherwise the fewest that will do.
  const spare =
    job.request.maxNodes === undefined && fits(widest)
      ? largestThat(most - least, (fewer) => fits(on(most - fewer)))
      : 0;
  const share = spare > 0 ? on(most - spare) : widest;
  return { ...share, pool, refusals: refusal ? [refusal, ...share.refusals] : share.refusals };
}

/** Takes the nodes with the most room until the job has all its nodes, tasks and GPUs. */
function onSeveralKinds(job: Job, pools: readonly Pool[]): KindVerdict | undefined {
  const { tasks = 1, tasksPerNode, gres } = job.request;
  const { least, most, refusal } = nodeRange(job, sum(pools.map(({ size }) => size)));
  if (refusal || most < 2) return undefined;
  const offers = pools
    .map((pool) => {
      // So many nodes leave each just one of a resource that the job counts as a whole.
      const at = (some: number) => shareOn({ ...job, node: pool.node }, Number.MAX_VALUE, some);
      const room = largestThat(tasksPerNode ?? tasks, (some) => fits(at(some)));
      return { pool, room, share: at(Math.max(room, 1)) };
    })
    .filter(({ pool, room }) => room > 0 || pool.isRequired)
    .sort((a, b) => Number(b.pool.isRequired) - Number(a.pool.isRequired) || b.room - a.room);
  const [first] = offers;
  if (!first || offers.some(({ room }) => room === 0)) return undefined;

  const gpus = sum(gres.map(({ name, perJob }) => (name === 'gpu' ? perJob : 0)));
  const lacking = { nodes: least, tasks, gpus };
  for (const { pool, room, share } of offers) {
    const { perTask = 0 } = gres.find(({ name }) => name === 'gpu') ?? {};
    const each = perTask ? room * perTask : share.gres.available;
    const wanted = Math.max(lacking.nodes, lacking.tasks / room, gpus && lacking.gpus / each);
    const taken = Math.min(Math.max(Math.ceil(wanted), Number(pool.isRequired)), pool.size);
    lacking.nodes -= taken;
    lacking.tasks -= taken * room;
    lacking.gpus -= gpus && taken && taken * each;
  }
  const nodes = least - lacking.nodes;
  if (nodes > most || Object.values(lacking).some((amount) => amount > 0)) return undefined;
  return { ...first.share, nodes, pool: first.pool };
}

/** Of the kinds that refuse a job, its owner wants to hear of the one that comes closest. */
function nearestFirst(a: KindVerdict, b: KindVerdict): number {
  return (
    b.gres.available - a.gres.available ||
    a.refusals.length - b.refusals.length ||
    (b.job.node.memoryMiB ?? 0) - (a.job.node.memoryMiB ?? 0) ||
    b.job.node.cpus - a.job.node.cpus
  );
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

function limitRefusals({ request, policy }: Job): Refusal[] {
  const { closedAs, maxMinutes } = policy;
  return [
    closedAs !== undefined && `The partition has State=${closedAs}, so no job starts in it.`,
    (request.minutes ?? 0) > maxMinutes && `The partition allows ${count(maxMinutes, 'minute')}.`,
  ].flatMap((message) => (message ? refused(message) : []));
}
