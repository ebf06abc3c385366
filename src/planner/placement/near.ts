/** `near`: as `auto`, but shares shrink until they fit on the NUMA nodes of their GPUs. */
import { cyclic, groupBy, range } from '../../base/collections.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import { gpusOfTasks, placeAutomatically, type AutoOptions, type AutoPlacement } from './auto.ts';
import { farness, GpuSite } from './gpu-distance.ts';
import { Layout } from './layout.ts';
import { trimmed } from './shares.ts';
import type { Step } from './step.ts';

export function placeNear(
  machine: Machine,
  step: Step,
  mayReorder: boolean,
  options: AutoOptions = {},
): AutoPlacement {
  const layout = Layout.of(machine.topology);
  const even = placeAutomatically(machine, step, mayReorder, options);
  if (step.tasks > layout.touched('core', step.cpus).size) return even;
  const gpus = gpusOfTasks(step, even);
  const isGood = (cpus: CpuSet, task: number) => isAround(machine, cpus, cyclic(gpus, task));
  if (even.shares.every(isGood)) return even;

  const sizes = even.shares.map((cpus) => layout.touched('core', cpus).size);
  const most = Math.min(...sizes);
  const place = (cores: number) =>
    placeAutomatically(machine, step, mayReorder, { ...options, cores });
  if (gpus.every(({ length }) => length <= 1)) return largestNear(machine, step, most, place, even);
  const tightest = place(1);
  return { ...tightest, shares: aroundGroups(machine, step, gpusOfTasks(step, tightest), most) };
}

/** Whether all of the CPUs are on the GPUs' NUMA nodes, and each of those has some. */
function isAround({ topology }: Machine, cpus: CpuSet, gpus: readonly Gpu[]): boolean {
  const sites = gpus.flatMap((gpu) => GpuSite.of(topology, gpu) ?? []);
  return (
    sites.length === 0 ||
    (cpus.ids.every((cpu) => sites.some((site) => site.gradeOf(cpu) === 0)) &&
      gpus.every((gpu) => farness(topology, cpus, gpu) === 0))
  );
}

/** The largest equal shares with which as many tasks are by their GPUs as with one core each. */
function largestNear(
  machine: Machine,
  step: Step,
  most: number,
  place: (cores: number) => AutoPlacement,
  even?: AutoPlacement,
): AutoPlacement {
  const countNear = (placement: AutoPlacement) => {
    const gpus = gpusOfTasks(step, placement);
    return placement.shares.filter((cpus, task) => isAround(machine, cpus, cyclic(gpus, task)))
      .length;
  };
  let best = place(1);
  const possible = countNear(best);
  if (even && countNear(even) >= possible) return even;
  for (let [fits, tooLarge] = [1, most + 1]; tooLarge - fits > 1;) {
    const cores = Math.floor((fits + tooLarge) / 2);
    const placement = place(cores);
    if (countNear(placement) >= possible) [fits, best] = [cores, placement];
    else tooLarge = cores;
  }
  return best;
}

/** A task with several GPUs gets a part of its share beside each, if there are cores for that. */
function aroundGroups(
  machine: Machine,
  step: Step,
  groups: readonly (readonly Gpu[])[],
  most: number,
): CpuSet[] {
  const { topology } = machine;
  const layout = Layout.of(topology);
  const reachable = groups.map((own) => {
    const near = own.filter((gpu) => farness(topology, step.cpus, gpu) === 0);
    return near.length > 0 ? near : own.slice(0, 1);
  });
  const byNode = reachable.map((own) =>
    [...groupBy(own, (gpu) => String([...(GpuSite.of(topology, gpu)?.nodes ?? [])])).values()].map(
      (gpus) => cyclic(gpus, 0),
    ),
  );
  const each = Math.max(1, ...byNode.map(({ length }) => length));
  const divided = (slots: number, gpusOf: (task: number, slot: number) => readonly Gpu[]) => {
    const taskGpus = range(step.tasks * slots).map((index) =>
      gpusOf(Math.floor(index / slots), index % slots),
    );
    const parts = { ...step, tasks: taskGpus.length, cpusPerTask: undefined, gpus: [], taskGpus };
    const place = (cores: number) => placeAutomatically(machine, parts, false, { cores });
    const { shares } = largestNear(machine, parts, Math.floor(most / slots), place);
    return range(step.tasks).map((task) =>
      IdSet.union(shares.slice(task * slots, (task + 1) * slots)),
    );
  };
  const oneOf = (task: number, slot: number) => {
    const own = cyclic(byNode, task);
    return own.length === 0 ? [] : [cyclic(own, slot)];
  };
  const isOnNodes = (cpus: CpuSet, task: number) => {
    const own = cyclic(reachable, task);
    return own.some((gpu) => farness(topology, step.cpus, gpu) > 0) || isAround(machine, cpus, own);
  };
  const split = each <= most ? divided(each, oneOf) : undefined;
  const shares = split?.every(isOnNodes) ? split : divided(1, (task) => cyclic(byNode, task));
  return shares.map((cpus) => IdSet.of(trimmed(layout.coresOf(cpus), step.cpusPerTask)));
}
