import { allocatedCpus, tasksOf, type ObservedJob } from '../../jobs/model/observed.ts';
import { findPile, isStillCrowded, type Pile } from '../../jobs/model/pile.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { Topology } from '../../node/topology/topology.ts';
import type { ThreadSample } from './threads.ts';

/** A step that starts, as one from a login node does, may use the idle cores for so many samples. */
const MAX_HIDDEN = 4;

export interface SeenPile extends Pile {
  /** For how many samples its threads have been as crowded as before, but no core has been idle. */
  readonly hiddenFor: number;
}

/** The job's threads that are piled up, for however short a time. */
export function followPile(
  last: SeenPile | undefined,
  topology: Topology,
  job: ObservedJob,
  { demand }: ThreadSample,
): SeenPile | undefined {
  // Where the allocation is unknown, the CPUs that its tasks were bound to are surely the job's.
  const cpus = allocatedCpus(job) ?? IdSet.union(tasksOf(job).flatMap((t) => t.intent?.cpus ?? []));
  const pile = findPile(topology, job, cpus, demand);
  if (pile) return { ...pile, hiddenFor: 0 };
  const isHidden = last && last.hiddenFor < MAX_HIDDEN && isStillCrowded(last, job, demand);
  return isHidden ? { ...last, hiddenFor: last.hiddenFor + 1 } : undefined;
}
