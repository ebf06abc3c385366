import { cyclic, range, sum } from '../../base/collections.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { gpusOfTasks, type AutoPlacement } from './auto.ts';
import { gradeOf } from './gpu-distance.ts';
import { Layout } from './layout.ts';
import type { Step } from './step.ts';

/**
 * Keeps Slurm's masks and its order of GPUs, unless `ours` is plainly better: nearer to the GPUs
 * or across fewer boundaries, with cores of their own for all tasks, and none fewer than before.
 */
export function unlessBetter(
  { topology }: Machine,
  step: Step,
  masks: readonly CpuSet[],
  ours: AutoPlacement | undefined,
): AutoPlacement {
  const { tasks, gpus = [] } = step;
  const places = range(gpus.length);
  const ownOf = (task: number) =>
    tasks < gpus.length ? places.filter((place) => place % tasks === task) : [task % gpus.length];
  const slurms = {
    shares: masks,
    gpuOrder: gpus.length > 0 ? places : undefined,
    ownGpus: gpus.length > 0 ? range(tasks).map(ownOf) : undefined,
  };
  const layout = Layout.of(topology);
  const coresOf = (cpus: CpuSet) => layout.touched('core', cpus).size;
  if (!ours || tasks === 1 || tasks > coresOf(step.cpus)) return slurms;
  if (ours.shares.some((cpus, task) => coresOf(cpus) < coresOf(cyclic(masks, task)))) return slurms;

  const distance = (placement: AutoPlacement) =>
    sum(
      gpusOfTasks(step, placement).map((own, task) =>
        gradeOf(topology, {
          cpus: cyclic(placement.shares, task),
          gpus: placement.ownGpus ? own.slice(0, 1) : own,
        }),
      ),
    );
  const crossings = ({ shares }: AutoPlacement) =>
    sum(shares.map((cpus) => layout.crossings(cpus)));
  const gain = distance(slurms) - distance(ours) || crossings(slurms) - crossings(ours);
  return gain > 0 ? ours : slurms;
}
