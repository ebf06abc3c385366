import type { Suspicion } from './findings/finding-ledger.ts';
import { allocatedCpus, tasksOf, threadCount, type ObservedJob } from '../jobs/model/observed.ts';
import { pileUpFinding } from './findings/pile-up.ts';
import { crowdedMasks, findPile, type Pile } from './findings/pile.ts';
import { IdSet } from '../node/ids/id-set.ts';
import type { CpuSet } from '../node/ids/ids.ts';
import type { Clock } from '../base/clock.ts';
import { coresWithin, type Topology } from '../node/topology/topology.ts';
import { isResting, PerSnapshot, type Detector, type Round } from './detector.ts';
import type { LoadProbe } from './load-probe.ts';

interface Examination {
  readonly at: number;
  readonly pile?: Pile | undefined;
  readonly episode?: { readonly startedAt: number; readonly lostCpuSeconds: number } | undefined;
  /** Why it was suspected. */
  readonly grounds: string;
  readonly innocentSince?: number | undefined;
}

/**
 * Finds pile-ups in three steps of rising cost: masks with more threads than CPUs; of those, the
 * ones whose CPUs are never idle; and only for their jobs, each thread's own scheduler figures.
 */
export class PileUpDetector implements Detector {
  #previous = new Map<string, Examination>();
  #examinations = new Map<string, Examination>();
  readonly #crowding = new PerSnapshot<CpuSet[]>();

  constructor(
    private readonly clock: Clock,
    private readonly load: LoadProbe,
  ) {}

  begin(): void {
    [this.#previous, this.#examinations] = [this.#examinations, new Map<string, Examination>()];
  }

  async detect(round: Round, job: ObservedJob): Promise<Suspicion[]> {
    const { topology } = round.node;
    const masks = this.#crowding.derive(round, job.key, () =>
      crowdedMasks(groupsOf(job), cpusOf(job)),
    );
    if (masks.length === 0) return [];
    const saturated = await this.load.saturated();
    const full = IdSet.union(masks.filter((mask) => saturated.contains(mask)));
    const isAllFull = () => coresWithin(topology, cpusOf(job)).every((core) => core.overlaps(full));
    if (full.isEmpty || isAllFull()) return [];

    const mustLastMs = round.settings.pile_up_after * 1000;
    const examination = await this.#examine(topology, job, full, mustLastMs);
    this.#examinations.set(job.key, examination);
    const { pile, episode, at } = examination;
    // Audits come a little early or late; that must not cost a whole further one.
    if (!pile || !episode || at - episode.startedAt < mustLastMs * 0.95) return [];
    return [{ ...pileUpFinding(round.node, job, pile), episode }];
  }

  isTiming({ key }: ObservedJob): boolean {
    const examination = this.#examinations.get(key);
    return examination !== undefined && examination.innocentSince === undefined;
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
    const grounds = `${full} ${threadCount(groupsOf(job))}`;
    const last = this.#previous.get(job.key);
    const innocentSince = last?.grounds === grounds ? last.innocentSince : undefined;
    if (last && isResting(innocentSince, last.at, this.clock.now())) return last;

    const demand = await this.load.demand(job);
    const at = this.clock.now();
    if (!last || !demand) return { at, grounds };
    const pile = findPile(topology, job, cpusOf(job), demand.shares);
    // One quiet spell does not clear a job that was piled up a moment ago.
    if (!pile && last.pile) return { at, grounds, episode: last.episode };
    if (!pile) return { at, grounds, innocentSince: innocentSince ?? at };
    // The CPUs were full for as long again before the first look.
    const lead = last.episode || last.innocentSince !== undefined ? 0 : at - last.at;
    const from = last.episode ? last.at : Math.max(last.at, at - mustLastMs / 2);
    const lostCpuSeconds =
      (last.episode?.lostCpuSeconds ?? 0) + (pile.lostCpus * (at - from + lead)) / 1000;
    return {
      at,
      grounds,
      pile,
      episode: { startedAt: last.episode?.startedAt ?? from, lostCpuSeconds },
    };
  }
}

function groupsOf(job: ObservedJob) {
  return tasksOf(job).flatMap((task) => task.groups);
}

/** Where the allocation is unknown, the CPUs that its tasks were bound to are surely the job's. */
function cpusOf(job: ObservedJob): CpuSet {
  return allocatedCpus(job) ?? IdSet.union(tasksOf(job).flatMap((t) => t.intent?.cpus ?? []));
}
