/** Places running processes beside the GPUs that they were seen to use. */
import { cyclic, groupBy, range } from '../../base/collections.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import { coresWithin, type Topology } from '../../node/topology/topology.ts';
import { farness, GpuSite } from './gpu-distance.ts';

/** A job whose cores beside a GPU are under this part of its cores for each GPU has only scraps there. */
const SCRAPS = 1 / 4;

export interface Worker {
  readonly gpu: Gpu;
  /** The CPUs that are its own now, if any. */
  readonly share: CpuSet | undefined;
}

export interface Room {
  /** Those that the workers may divide. */
  readonly cpus: CpuSet;
  /** How many GPUs these CPUs serve, also those whose workers have not come yet. */
  readonly gpus: number;
  /** Whether to hand out the cores of workers that have left. A successor may be on its way. */
  readonly mayGrow: boolean;
}

interface Home {
  readonly cpus: CpuSet;
  readonly workers: Worker[];
}

/**
 * Each worker's share, or undefined for one that is better off without. The workers of one NUMA
 * node divide its cores evenly, and each keeps as much of its present share as it can.
 */
export function placeWorkers(
  topology: Topology,
  room: Room,
  workers: readonly Worker[],
): (CpuSet | undefined)[] {
  // Workers share a core only where the whole room has too few.
  const mayShareCores = workers.length > coresWithin(topology, room.cpus).length;
  const shares = new Map<Worker, CpuSet>();
  for (const home of homesOf(topology, room, workers)) {
    const cores = coresWithin(topology, home.cpus);
    const threads = cores.flatMap((core) => core.ids.map((cpu): CpuSet => IdSet.of([cpu])));
    const units = mayShareCores && home.workers.length > cores.length ? threads : cores;
    const isHere = ({ share }: Worker) => share !== undefined && home.cpus.contains(share);
    const admitted = home.workers
      .toSorted((a, b) => Number(isHere(b)) - Number(isHere(a)))
      .slice(0, units.length);
    const present = admitted.flatMap(({ share }) => share ?? []);
    const isApart = IdSet.union(present).size === present.reduce((n, { size }) => n + size, 0);
    const isSettled = !room.mayGrow && admitted.every(isHere) && isApart;
    const divided = isSettled ? present : divide(units, admitted);
    admitted.forEach((worker, index) => shares.set(worker, cyclic(divided, index)));
  }
  return workers.map((worker) => shares.get(worker));
}

/** A GPU with no CPU on its own NUMA node takes the nearest that are free, or else moves in. */
function homesOf(topology: Topology, room: Room, workers: readonly Worker[]): Home[] {
  const wishes = [...groupBy(workers, ({ gpu }) => GpuSite.of(topology, gpu))].flatMap(
    ([site, own]) => {
      const { gpu } = cyclic(own, 0);
      const grade = farness(topology, room.cpus, gpu);
      const nearest = site && room.cpus.filter((cpu) => site.gradeOf(cpu) === grade);
      const isWorthIt = nearest && !nearest.isEmpty && !isScraps(room, nearest, gpu);
      return isWorthIt ? { grade, nearest, own } : [];
    },
  );
  // The order is the hardware's, so that it does not change as workers come and go.
  const first = ({ nearest }: (typeof wishes)[number]) => nearest.ids[0] ?? 0;
  wishes.sort(
    (a, b) => a.grade - b.grade || a.nearest.size - b.nearest.size || first(a) - first(b),
  );

  const homes: Home[] = [];
  for (const { nearest, own } of wishes) {
    const free = nearest.without(IdSet.union(homes.map(({ cpus }) => cpus)));
    const roomFor = (home: Home) => home.cpus.size / (home.workers.length + own.length);
    const [host] = homes
      .filter(({ cpus }) => nearest.contains(cpus))
      .sort((a, b) => roomFor(b) - roomFor(a));
    if (host && roomFor(host) > free.size / own.length) host.workers.push(...own);
    else if (!free.isEmpty) homes.push({ cpus: free, workers: own });
  }
  // Those that moved in must not get ahead of the others on a later call.
  return homes.map(({ cpus, workers: own }) => ({
    cpus,
    workers: workers.filter((one) => own.includes(one)),
  }));
}

/** A corner of a NUMA node would starve a worker and its loaders, which is worse than distance. */
function isScraps(room: Room, nearest: CpuSet, gpu: Gpu): boolean {
  const isCorner = 2 * nearest.size < (gpu.cpus?.size ?? 0);
  return isCorner && nearest.size < (SCRAPS * room.cpus.size) / room.gpus;
}

/** Even parts. As few workers as possible change, and those only lose or only gain. */
function divide(units: readonly CpuSet[], workers: readonly Worker[]): CpuSet[] {
  const free = new Set(units);
  const owned = workers.map(({ share }) => {
    const own = [...free].filter((unit) => share?.contains(unit));
    for (const unit of own) free.delete(unit);
    return own;
  });
  const small = Math.floor(units.length / workers.length);
  // A larger part goes first to whoever has one, and last to whoever is content without.
  const claim = (index: number) => {
    const { length } = cyclic(owned, index);
    return length === small + 1 ? Infinity : length === small ? -1 : length;
  };
  const byClaim = range(workers.length).sort((a, b) => Math.sign(claim(b) - claim(a)) || a - b);
  const larger = new Set(byClaim.slice(0, units.length % workers.length));
  const sizeOf = (index: number) => small + Number(larger.has(index));

  // On some nodes a GPU is nearest to one L3 cache of its NUMA node.
  const beside = (index: number, some: readonly CpuSet[]) =>
    some.filter((unit) => cyclic(workers, index).gpu.cpus?.contains(unit));
  const left = new Set(units);
  const parts = workers.map((): CpuSet[] => []);
  const fillFrom = (choices: (index: number) => readonly CpuSet[]) => {
    for (const [index, part] of parts.entries()) {
      for (const unit of choices(index)) {
        if (part.length < sizeOf(index) && left.delete(unit)) part.push(unit);
      }
    }
  };
  fillFrom((index) => beside(index, cyclic(owned, index)));
  fillFrom((index) => cyclic(owned, index));
  fillFrom((index) => beside(index, units));
  fillFrom(() => units);
  return parts.map((part) => IdSet.union(part));
}
