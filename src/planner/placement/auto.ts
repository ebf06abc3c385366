/** `auto`: cuts a step into even shares, then pairs shares, GPUs and tasks at the least distance. */
import { cyclic, groupBy, range } from '../../base/collections.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet, MachineCpu } from '../../node/ids/ids.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import { DomainTree } from './domains.ts';
import { GpuSite } from './gpu-distance.ts';
import { Layout } from './layout.ts';
import { groupGpus, inRankOrder, pairFreely, sharesFor, type Pair, type Sites } from './pairing.ts';
import { cutShares } from './shares.ts';
import type { Step } from './step.ts';

export interface AutoPlacement {
  readonly shares: readonly CpuSet[];
  /** Where all tasks see the step's GPUs: the order to show them in, as places in `step.gpus`. */
  readonly gpuOrder: readonly number[] | undefined;
  /**
   * There, each task's own, nearest first. That first one is `gpuOrder[task % length]`, unless
   * tasks see only their own.
   */
  readonly ownGpus: readonly (readonly number[])[] | undefined;
}

export interface AutoOptions {
  /** Whether each task will be shown only one GPU. */
  readonly oneGpu?: boolean | undefined;
  /** The cores for each task, where that is less than an even part. */
  readonly cores?: number | undefined;
}

export function placeAutomatically(
  { topology, devices }: Machine,
  step: Step,
  mayReorder: boolean,
  { oneGpu = false, cores }: AutoOptions = {},
): AutoPlacement {
  const { tasks, gpus = [], taskGpus = [] } = step;
  const layout = Layout.of(topology);
  const sitesOf = (some: readonly Gpu[] = []) => some.map((gpu) => GpuSite.of(topology, gpu));
  const sites = sitesOf(gpus);
  const pairsFreely = sites.length > 0 && mayReorder;
  const byTask = pairsFreely
    ? []
    : range(tasks).map((task) =>
        sites.length > 0 ? [sites[task % sites.length]] : sitesOf(taskGpus[task]),
      );
  const demand = demandOf(layout, step, pairsFreely ? sites : byTask.flat());
  const neighbourhoods = devices.gpus.flatMap((gpu) => gpu.cpus ?? []);
  const tree = new DomainTree(topology, neighbourhoods);
  const shares = cutShares({ layout, tree }, step, { cores, demand });

  if (!pairsFreely) {
    const dealt = sharesFor(layout, shares, byTask).map(({ cpus }) => IdSet.of(cpus));
    if (sites.length === 0) return { shares: dealt, gpuOrder: undefined, ownGpus: undefined };
    const ownGpus = dealt.map((_, task) => [task % sites.length]);
    return { shares: dealt, gpuOrder: range(sites.length), ownGpus };
  }
  const paired = pairFreely(layout, shares, sites, tasks);
  if (tasks > sites.length && !oneGpu) return inTurn(layout, paired, sites);
  const chosen = paired.map(({ share }) => share);
  const pairs = inRankOrder(
    layout,
    tasks < sites.length && !oneGpu ? groupGpus(chosen, sites) : paired,
  );
  return {
    shares: pairs.map(({ share }) => IdSet.of(share.cpus)),
    gpuOrder: [...new Set([...pairs.map(({ places }) => cyclic(places, 0)), ...sites.keys()])],
    ownGpus: pairs.map(({ places }) => places),
  };
}

/** Each task's GPUs under a placement. */
export function gpusOfTasks(step: Step, { ownGpus }: AutoPlacement): (readonly Gpu[])[] {
  return range(step.tasks).map((task) => gpusOfTask(step, ownGpus, task));
}

/** Where nobody has paired them, programs pick their device by local rank. */
export function gpusOfTask(
  step: Step,
  ownGpus: AutoPlacement['ownGpus'],
  task: number,
): readonly Gpu[] {
  const { gpus = [], taskGpus = [] } = step;
  if (gpus.length === 0) return taskGpus[task] ?? [];
  return (ownGpus?.[task] ?? [task]).map((place) => cyclic(gpus, place));
}

/** Tasks that all see one list of GPUs take them in turn, by their local rank. */
function inTurn(layout: Layout, pairs: readonly Pair[], sites: Sites): AutoPlacement {
  const users = groupBy(pairs, ({ places }) => cyclic(places, 0));
  const firsts = [...users.values()].map((own) => cyclic(own, 0));
  const busy = (place: number) => users.get(place)?.length ?? 0;
  const gpuOrder = inRankOrder(layout, firsts)
    .map(({ places }) => cyclic(places, 0))
    .sort((a, b) => busy(b) - busy(a));
  const left = groupBy(pairs.toReversed(), ({ places }) => sites[cyclic(places, 0)]);
  const lists = gpuOrder.map((place) => [place]);
  const ownGpus = pairs.map((_, task) => cyclic(lists, task));
  const shares = ownGpus.map((own) =>
    IdSet.of(left.get(sites[cyclic(own, 0)])?.pop()?.share.cpus ?? []),
  );
  return { shares, gpuOrder, ownGpus };
}

/** Each GPU draws its part of the tasks to the nearest CPUs that the step has. */
function demandOf(layout: Layout, { cpus, tasks }: Step, sites: Sites) {
  if (!sites.some(Boolean)) return undefined;
  const nodes = [...groupBy(cpus.ids, (cpu) => layout.seatOf(cpu).node)];
  const demand = new Map<number, number>();
  for (const [site, { length }] of groupBy(sites, (each) => each)) {
    const grades = nodes.map(([, own]) => site?.gradeOf(cyclic(own, 0)) ?? 0);
    const least = Math.min(...grades);
    const nearest = nodes.filter((_, index) => grades[index] === least);
    const room = nearest.reduce((count, [, own]) => count + own.length, 0);
    for (const [node] of nearest) {
      demand.set(node, (demand.get(node) ?? 0) + (tasks * length) / sites.length / room);
    }
  }
  return (cpu: MachineCpu) => demand.get(layout.seatOf(cpu).node) ?? 0;
}
