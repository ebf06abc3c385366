/** Decides who moves where, now that the driver has told each process's GPU. Pure. */
import { cyclic, groupBy, sum } from '../../base/collections.ts';
import type { TaskIntent, WorkerPlace } from '../../jobs/state/task-intent.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import type { Topology } from '../../node/topology/topology.ts';
import { exchangeShares, type PlacedRank } from '../../planner/placement/exchange.ts';
import { farness } from '../../planner/placement/gpu-distance.ts';
import { placeWorkers } from '../../planner/placement/workers.ts';

export type NewIntent = Omit<TaskIntent, 'applied'>;

export interface Move {
  readonly intent: NewIntent;
  /** The CPUs that all its threads have now, unless its owner has bound them. */
  readonly from: CpuSet;
}

/** A task or rank that `auto` placed by the GPU which it was likely to use. */
export interface Guessed extends PlacedRank {
  readonly intent: TaskIntent;
}

/** A process that is placed by nothing but its GPU. */
export interface GpuWorker {
  /** What it has, or would have. Its CPUs are its present ones. */
  readonly intent: NewIntent & { readonly worker: WorkerPlace };
  /** Undefined where it uses several. */
  readonly gpu: Gpu | undefined;
}

/** Siblings change places. Ranks that are still far then become workers, if that leaves them room. */
export function mendGuesses(topology: Topology, all: readonly Guessed[]): Move[] {
  const siblings = groupBy(all, ({ intent }) => intent.place?.launcher ?? intent.step);
  return [...siblings.values()].flatMap((ranks) => {
    const exchanged = exchangeShares(topology, ranks).map((place, index): Guessed => {
      const [rank, { intent: other }] = [cyclic(ranks, index), cyclic(ranks, place)];
      const own = rank.intent.place;
      const taken = own && { place: { ...own, share: other.place?.share ?? own.share } };
      return { ...rank, cpus: other.cpus, intent: { ...rank.intent, ...taken, cpus: other.cpus } };
    });
    const intents = asWorkers(topology, exchanged);
    return ranks.flatMap(({ cpus: from }, index) => {
      const intent = intents?.[index] ?? cyclic(exchanged, index).intent;
      return intents || !intent.cpus.equals(from) ? { intent, from } : [];
    });
  });
}

function asWorkers(topology: Topology, ranks: readonly Guessed[]): NewIntent[] | undefined {
  const { place, rank, ranks: request } = cyclic(ranks, 0).intent;
  const grades = ranks.map(({ cpus, gpu }) => farness(topology, cpus, gpu));
  if (!place || !request || rank?.size !== ranks.length || sum(grades) === 0) return undefined;

  const room = { cpus: cpusIn(place.cpus), gpus: countGpus(ranks), mayGrow: true };
  const shares = placeWorkers(
    topology,
    room,
    ranks.map(({ gpu, cpus }) => ({ gpu, share: cpus })),
  );
  const placed = ranks.flatMap(({ intent, gpu, needs }, index) => {
    const cpus = shares[index];
    if (!cpus || cpus.size < needs) return [];
    const worker = { pool: place.cpus, gpu: gpu.id, within: place.within };
    const gain = cyclic(grades, index) - farness(topology, cpus, gpu);
    return gain < 0 ? [] : { intent: { ...intent, cpus, worker }, gain };
  });
  const helps = placed.length === ranks.length && placed.some(({ gain }) => gain > 0);
  return helps ? placed.map(({ intent }) => intent) : undefined;
}

export interface Job {
  /** How many it holds. */
  readonly gpus: number;
  /** The CPUs of each bound task, rank or worker that stays where it is. */
  readonly taken: readonly CpuSet[];
  readonly mayGrow: boolean;
}

/** The workers of each pool divide it. One that gets no share has all of the pool. */
export function dividePools(topology: Topology, job: Job, all: readonly GpuWorker[]): Move[] {
  const pools = groupBy(all, ({ intent }) => intent.worker.pool);
  // Where pools overlap, the narrower one has less choice, and so comes first.
  const order = [...pools.keys()].sort(
    (a, b) => cpusIn(a).size - cpusIn(b).size || (a < b ? -1 : 1),
  );
  return [...pools].flatMap(([text, workers]) => {
    const pool = cpusIn(text);
    const earlier = order.slice(0, order.indexOf(text));
    const strangers = earlier.flatMap((other) => pools.get(other) ?? []).filter(hasShare);
    const taken = [...job.taken, ...strangers.map(({ intent }) => intent.cpus)];
    const cpus = pool.without(IdSet.union(taken.filter((held) => !held.contains(pool))));
    const placed = workers.flatMap((worker) => {
      const { gpu, intent } = worker;
      return gpu ? { worker, gpu, share: hasShare(worker) ? intent.cpus : undefined } : [];
    });
    // Where others have taken all that is near, a share would take a worker away from its GPU.
    const welcome = placed.filter(
      ({ gpu }) => farness(topology, cpus, gpu) === farness(topology, pool, gpu),
    );
    const shares = placeWorkers(topology, { ...job, cpus }, welcome);

    return workers.flatMap((worker): Move[] => {
      const share = shares[welcome.findIndex((one) => one.worker === worker)];
      const { intent } = worker;
      const placedBy = share && worker.gpu?.id;
      const isSame = hasShare(worker) ? placedBy === intent.worker.gpu : intent.cpus.equals(pool);
      if (isSame && intent.cpus.equals(share ?? pool)) return [];
      const moved = { ...intent, cpus: share ?? pool, worker: { ...intent.worker, gpu: placedBy } };
      return [{ intent: moved, from: intent.cpus }];
    });
  });
}

const hasShare = ({ intent }: GpuWorker) => intent.worker.gpu !== undefined;
const countGpus = (ranks: readonly Guessed[]) => new Set(ranks.map(({ gpu }) => gpu)).size;
const cpusIn = (list: string): CpuSet => IdSet.parse(list);
