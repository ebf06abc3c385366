import { allocatedCpus, tasksOf, threadCount, type ObservedJob } from '../findings/observed.ts';
import { crowdedMasks, findPile, type Pile } from '../findings/pile-up.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import { readCpuTimes, readDemand, saturatedBetween, type CpuTimes } from '../linux/sweep.ts';
import { coresWithin, type Topology } from '../topology/topology.ts';

/** An innocent job is left alone for a quarter of the time that it has been so, up to this. */
const REST_MS = 30_000;

interface Examination {
  readonly at: number;
  readonly demand: ReadonlyMap<number, number>;
  readonly pile?: Pile | undefined;
  readonly piledSince?: number | undefined;
  /** Why it was suspected. */
  readonly grounds: string;
  readonly innocentSince?: number | undefined;
}

/**
 * Finds pile-ups in three steps of rising cost: masks with more threads than CPUs; of those, the
 * ones whose CPUs are never idle; and only for their jobs, each thread's own scheduler figures.
 */
export class LoadProbe {
  #times: CpuTimes | undefined;
  #examinations = new Map<string, Examination>();
  readonly #crowding = new WeakMap<ObservedJob, CpuSet[]>();

  constructor(private readonly mustLastMs: number) {}

  /** The piles that have lasted, by job key. Call it at a steady pace. */
  async probe(topology: Topology, jobs: readonly ObservedJob[]): Promise<Map<string, Pile>> {
    const leads = jobs.flatMap((job) => {
      const cpus = cpusOf(job);
      const masks = this.#crowdedMasks(job, cpus);
      return masks.length === 0 ? [] : [{ job, cpus, masks }];
    });
    const before = this.#times;
    this.#times = leads.length === 0 ? undefined : await readCpuTimes();
    const saturated: CpuSet =
      before && this.#times ? saturatedBetween(before, this.#times) : IdSet.empty();

    const examinations = new Map<string, Examination>();
    const piles = new Map<string, Pile>();
    for (const { job, cpus, masks } of leads) {
      const full = IdSet.union(masks.filter((mask) => saturated.contains(mask)));
      if (full.isEmpty || coresWithin(topology, cpus).every((core) => core.overlaps(full))) {
        continue;
      }
      const examination = await this.#examine(topology, job, cpus, full);
      examinations.set(job.key, examination);
      const { pile, piledSince, at } = examination;
      // Audits come a little early or late; that must not cost a whole further one.
      if (pile && at - (piledSince ?? at) >= this.mustLastMs * 0.95) piles.set(job.key, pile);
    }
    this.#examinations = examinations;
    return piles;
  }

  /** The latest pile of a job, however young. */
  latest(job: ObservedJob): Pile | undefined {
    return this.#examinations.get(job.key)?.pile;
  }

  forget(job: ObservedJob): void {
    this.#examinations.delete(job.key);
  }

  #crowdedMasks(job: ObservedJob, cpus: CpuSet): CpuSet[] {
    const masks =
      this.#crowding.get(job) ??
      crowdedMasks(
        tasksOf(job).flatMap((task) => task.groups),
        cpus,
      );
    this.#crowding.set(job, masks);
    return masks;
  }

  async #examine(
    topology: Topology,
    job: ObservedJob,
    cpus: CpuSet,
    full: CpuSet,
  ): Promise<Examination> {
    const groups = tasksOf(job).flatMap((task) => task.groups);
    const grounds = `${full} ${threadCount(groups)}`;
    const last = this.#examinations.get(job.key);
    const innocentSince = last?.grounds === grounds ? last.innocentSince : undefined;
    if (last && innocentSince !== undefined) {
      const restMs = Math.min(REST_MS, (last.at - innocentSince) / 4);
      if (performance.now() - last.at < restMs) return last;
    }

    const demand = await readDemand(groups.flatMap((group) => group.tids));
    const at = performance.now();
    if (!last) return { at, demand, grounds };
    const shares = [...demand].map(([tid, ms]): [number, number] => [
      tid,
      (ms - (last.demand.get(tid) ?? ms)) / (at - last.at),
    ]);
    const pile = findPile(topology, job, cpus, new Map(shares));
    if (pile) {
      return {
        at,
        demand,
        grounds,
        pile,
        piledSince: last.piledSince ?? Math.max(last.at, at - this.mustLastMs / 2),
      };
    }
    // One quiet spell does not clear a job that was piled up a moment ago.
    if (last.pile) return { at, demand, grounds, piledSince: last.piledSince };
    return { at, demand, grounds, innocentSince: innocentSince ?? at };
  }
}

/** Where the allocation is unknown, the CPUs that its tasks were bound to are surely the job's. */
function cpusOf(job: ObservedJob): CpuSet {
  return allocatedCpus(job) ?? IdSet.union(tasksOf(job).flatMap((t) => t.intended?.cpus ?? []));
}
