/** Whether a job's threads are piled up, and where they could go. */
import { sum } from '../../base/collections.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import { coresWithin, localMemory, type Topology } from '../../node/topology/topology.ts';
import { allocatedCpus, tasksOf } from './observed.ts';
import type { ObservedJob, ObservedStep, ObservedTask } from './observed.ts';

/** A thread is busy if it runs, or waits for a CPU, this much of the time. */
const BUSY = 0.5;
/** A pile must want this many more CPUs than it has. Two half-busy threads share one well. */
const EXCESS = 0.5;

export interface BusyThread {
  readonly tid: number;
  readonly cpus: CpuSet;
  readonly task: ObservedTask;
  readonly step: ObservedStep;
}

/** Busy threads that outnumber their CPUs while whole cores of the job have nothing to do. */
export interface Pile {
  readonly threads: readonly BusyThread[];
  readonly cpus: CpuSet;
  readonly idle: CpuSet;
}

/** `demand` is, for each thread, the part of the time that it ran or waited to run. */
export function findPile(
  topology: Topology,
  job: ObservedJob,
  jobCpus: CpuSet,
  demand: ReadonlyMap<number, number>,
): Pile | undefined {
  const demandOf = (tid: number) => Math.min(demand.get(tid) ?? 0, 1);
  const busy = job.steps.flatMap((step) =>
    step.tasks.flatMap((task) =>
      task.groups.flatMap(({ cpus, tids }) =>
        tids.filter((tid) => demandOf(tid) >= BUSY).map((tid) => ({ tid, cpus, task, step })),
      ),
    ),
  );
  const masks = new Map(busy.map(({ cpus }) => [String(cpus), cpus])).values();
  const piled = new Set(
    [...masks].flatMap((mask) => {
      const inside = busy.filter((thread) => mask.contains(thread.cpus));
      const overfull = sum(inside.map(({ tid }) => demandOf(tid))) >= mask.size + EXCESS;
      return overfull && !isDeliberate(inside) ? inside : [];
    }),
  );
  if (piled.size === 0) return undefined;

  const cpus = IdSet.union([...piled].map((thread) => thread.cpus));
  const idle = coresWithin(topology, jobCpus).filter((core) => !core.overlaps(cpus));
  // Each of the other busy threads needs a core; the most confined choose first.
  for (const thread of busy
    .filter((t) => !piled.has(t))
    .sort((a, b) => a.cpus.size - b.cpus.size)) {
    const index = idle.findIndex((core) => core.overlaps(thread.cpus));
    if (index >= 0) idle.splice(index, 1);
  }
  if (idle.length === 0) return undefined;
  return { threads: [...piled], cpus, idle: IdSet.union(idle) };
}

/** Whether its threads still want more than the CPUs that they had, whatever the others now do. */
export function isStillCrowded(
  { threads, cpus }: Pile,
  job: ObservedJob,
  demand: ReadonlyMap<number, number>,
): boolean {
  const inside = tasksOf(job).flatMap(({ groups }) =>
    groups.flatMap((group) => (cpus.contains(group.cpus) ? group.tids : [])),
  );
  const piled = new Set(threads.map(({ tid }) => tid));
  return sum(inside.map((tid) => (piled.has(tid) && demand.get(tid)) || 0)) >= cpus.size + EXCESS;
}

/** Tasks of one step, a busy thread each, exactly where they were put: someone asked for that. */
function isDeliberate(threads: readonly BusyThread[]): boolean {
  const onePerTask = new Set(threads.map((thread) => thread.task)).size === threads.length;
  const oneStep = new Set(threads.map((thread) => thread.step)).size === 1;
  const asPlaced = ({ cpus, task, step }: BusyThread) =>
    (task.intent?.cpus ?? allocatedCpus(step))?.equals(cpus) ?? false;
  return onePerTask && oneStep && threads.every(asPlaced);
}

/** The idle CPUs that the piled threads could reach without leaving their step or their memory. */
export function roomFor(topology: Topology, { threads, idle }: Pile, step: ObservedStep): CpuSet {
  const tasks = new Set(threads.filter((thread) => thread.step === step).map(({ task }) => task));
  const own = tasks.size > 0 ? allocatedCpus(step)?.intersect(idle) : undefined;
  const keepsMemoryLocal = (core: CpuSet) =>
    [...tasks].every((task) => task.intent?.memory?.contains(localMemory(topology, core)) ?? true);
  return IdSet.union(own ? coresWithin(topology, own).filter(keepsMemoryLocal) : []);
}

export function canSpread(topology: Topology, pile: Pile): boolean {
  const steps = new Set(pile.threads.map(({ step }) => step));
  return [...steps].some((step) => !roomFor(topology, pile, step).isEmpty);
}
