import type { Finding } from '../findings/finding.ts';
import { allocatedCpus, tasksOf, threadCount, type ObservedJob } from '../findings/observed.ts';
import { crowdedMasks, findPile, pileUpFinding, type Pile } from '../findings/pile-up.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import type { Kernel } from '../linux/kernel.ts';
import { readCpuTimes, readDemand, saturatedBetween, type CpuTimes } from '../linux/sweep.ts';
import { coresWithin, type Topology } from '../topology/topology.ts';
import { PerSnapshot, type Detector, type Round } from './detector.ts';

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
export class PileUpDetector implements Detector {
  /** Read only in audits in which some job has a crowded mask. */
  #before: CpuTimes | undefined;
  #now: CpuTimes | undefined;
  #previous = new Map<string, Examination>();
  #examinations = new Map<string, Examination>();
  readonly #crowding = new PerSnapshot<CpuSet[]>();

  constructor(private readonly kernel: Kernel) {}

  begin(): void {
    [this.#before, this.#now] = [this.#now, undefined];
    [this.#previous, this.#examinations] = [this.#examinations, new Map<string, Examination>()];
  }

  async detect(round: Round, job: ObservedJob): Promise<Finding[]> {
    const { topology } = round.node;
    const masks = this.#crowding.derive(round, job.key, () =>
      crowdedMasks(groupsOf(job), cpusOf(job)),
    );
    if (masks.length === 0) return [];
    this.#now ??= await readCpuTimes(this.kernel);
    const saturated = saturatedBetween(this.#before ?? this.#now, this.#now);
    const full = IdSet.union(masks.filter((mask) => saturated.contains(mask)));
    const isAllFull = () => coresWithin(topology, cpusOf(job)).every((core) => core.overlaps(full));
    if (full.isEmpty || isAllFull()) return [];

    const mustLastMs = round.settings.pile_up_after * 1000;
    const examination = await this.#examine(topology, job, full, mustLastMs);
    this.#examinations.set(job.key, examination);
    const { pile, piledSince, at } = examination;
    // Audits come a little early or late; that must not cost a whole further one.
    const hasLasted = at - (piledSince ?? at) >= mustLastMs * 0.95;
    return pile && hasLasted ? [pileUpFinding(round.node, job, pile)] : [];
  }

  /** The latest pile of a job, however young. */
  latest(job: ObservedJob): Pile | undefined {
    return this.#examinations.get(job.key)?.pile;
  }

  forget(job: ObservedJob): void {
    this.#examinations.delete(job.key);
  }

  async #examine(
    topology: Topology,
    job: ObservedJob,
    full: CpuSet,
    mustLastMs: number,
  ): Promise<Examination> {
    const { clock } = this.kernel;
    const groups = groupsOf(job);
    const grounds = `${full} ${threadCount(groups)}`;
    const last = this.#previous.get(job.key);
    const innocentSince = last?.grounds === grounds ? last.innocentSince : undefined;
    if (last && innocentSince !== undefined) {
      const restMs = Math.min(REST_MS, (last.at - innocentSince) / 4);
      if (clock.now() - last.at < restMs) return last;
    }

    const demand = await readDemand(
      this.kernel,
      groups.flatMap((group) => group.tids),
    );
    const at = clock.now();
    if (!last) return { at, demand, grounds };
    const shares = [...demand].map(([tid, ms]): [number, number] => [
      tid,
      (ms - (last.demand.get(tid) ?? ms)) / (at - last.at),
    ]);
    const pile = findPile(topology, job, cpusOf(job), new Map(shares));
    if (pile) {
      return {
        at,
        demand,
        grounds,
        pile,
        piledSince: last.piledSince ?? Math.max(last.at, at - mustLastMs / 2),
      };
    }
    // One quiet spell does not clear a job that was piled up a moment ago.
    if (last.pile) return { at, demand, grounds, piledSince: last.piledSince };
    return { at, demand, grounds, innocentSince: innocentSince ?? at };
  }
}

function groupsOf(job: ObservedJob) {
  return tasksOf(job).flatMap((task) => task.groups);
}

/** Where the allocation is unknown, the CPUs that its tasks were bound to are surely the job's. */
function cpusOf(job: ObservedJob): CpuSet {
  return allocatedCpus(job) ?? IdSet.union(tasksOf(job).flatMap((t) => t.intent?.cpus ?? []));
}
