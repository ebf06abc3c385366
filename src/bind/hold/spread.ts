import { cyclic, groupBy } from '../../base/collections.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import { placeAutomatically } from '../../planner/placement/auto.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { coresWithin } from '../../node/topology/topology.ts';
import { allocatedCpus, type ObservedStep, type ObservedTask } from '../../jobs/model/observed.ts';
import { roomFor, type BusyThread, type Pile } from '../../jobs/model/pile.ts';

export interface SpreadProcess {
  readonly pid: number;
  readonly task: ObservedTask;
  readonly step: ObservedStep;
  readonly cpus: CpuSet;
}

/** Where each piled-up process should go. `processOf` gives a thread's, if it may be moved. */
export function planSpread(
  machine: Machine,
  pile: Pile,
  processOf: (thread: BusyThread) => number | undefined,
): SpreadProcess[] {
  const { topology } = machine;
  let { idle } = pile;
  return [...groupBy(pile.threads, (thread) => thread.step)].flatMap(([step, threads]) => {
    const room = roomFor(topology, { ...pile, idle }, step);
    const processes = [...groupBy(threads, processOf)]
      .flatMap(([pid, [first]]) => (pid && first ? [{ pid, task: first.task, step }] : []))
      .sort((a, b) => a.pid - b.pid);
    if (room.isEmpty || processes.length === 0) return [];

    const own = coresWithin(topology, allocatedCpus(step) ?? room);
    const piledOn = own.filter((core) => threads.some(({ cpus }) => cpus.overlaps(core)));
    const all = IdSet.union([room, ...piledOn]);
    const taskGpus = processes.map(({ task }) => task.gpus);
    // A core by the GPU is worth more than a larger share away from it.
    const near = all.intersect(IdSet.union(taskGpus.flat().map((gpu) => gpu.cpus ?? all)));
    const cpus = coresWithin(topology, near).length >= threads.length ? near : all;
    const { shares } = placeAutomatically(
      machine,
      { cpus, tasks: processes.length, taskGpus },
      false,
    );
    idle = idle.without(IdSet.union(shares));
    return processes.map((process, index) => ({ ...process, cpus: cyclic(shares, index) }));
  });
}
