// Which task gets which share and which GPUs. A GPU is known by its place in the step's list.
import { cyclic, groupBy, range } from '../../base/collections.ts';
import { dealShares, MAX_OPTIONAL_COST } from './deal.ts';
import type { GpuSite } from './gpu-distance.ts';
import type { Layout } from './layout.ts';
import { byPosition, type Share } from './shares.ts';
import { transport } from './transport.ts';

/** Of each GPU, where that is known. */
export type Sites = readonly (GpuSite | undefined)[];

/** One task's share, and its GPUs with the nearest first. */
export interface Pair {
  readonly share: Share;
  readonly places: readonly number[];
}

/** Makes a task's first GPU count a little more, so that every task has a near one if it can. */
const FIRST_GPU = 17 / 16;

/** A share for each task, near the GPUs that it has. Tasks that have the same follow each other. */
export function sharesFor(
  layout: Layout,
  shares: readonly Share[],
  tasks: readonly Sites[],
): Share[] {
  const numbers = new Map([...new Set(tasks.flat())].map((site, index) => [site, index]));
  const nameOf = (task: number) => String(tasks[task]?.map((site) => numbers.get(site)));
  const alike = [...groupBy(tasks.keys(), nameOf).values()];
  const takers = alike.map((own) => ({
    least: own.length,
    optional: [],
    sites: cyclic(tasks, cyclic(own, 0)).flatMap((site) => site ?? []),
  }));
  const dealt: Share[] = [];
  dealShares(layout, shares, takers, tasks.length).forEach((own, row) => {
    cyclic(alike, row).forEach((task, index) => (dealt[task] = cyclic(own, index)));
  });
  return dealt;
}

/** A share and one GPU for each task. No GPU gets two tasks more than another. */
export function pairFreely(
  layout: Layout,
  shares: readonly Share[],
  sites: Sites,
  tasks: number,
): Pair[] {
  const each = Math.floor(tasks / sites.length);
  const alike = [...groupBy(sites.keys(), (place) => sites[place])];
  // The tasks that are left over go to GPUs at even distances, or else round the sites.
  const bySocket = [...groupBy(sites, (site) => site?.socket).values()];
  const lined = bySocket.flatMap((own) => [...groupBy(own, (site) => site).values()].flat());
  const extra = tasks % sites.length;
  const due = groupBy(range(extra), (pick) => lined[Math.floor((pick * sites.length) / extra)]);
  const takers = alike.map(([site, { length }]) => ({
    least: each * length,
    optional: range(length).map((taken) =>
      taken < (due.get(site)?.length ?? 0)
        ? 0
        : Math.ceil((MAX_OPTIONAL_COST * (taken + 1)) / length),
    ),
    sites: site ? [site] : [],
  }));
  return dealShares(layout, shares, takers, tasks).flatMap((own, row) => {
    const [, places] = cyclic(alike, row);
    const busier = own.length - each * places.length;
    const lists = places.map((place) => [place]);
    const turn = (index: number) =>
      index < busier * (each + 1) ? index / (each + 1) : (index - busier) / each;
    return own.map((share, index) => ({ share, places: cyclic(lists, Math.floor(turn(index))) }));
  });
}

/** Divides all of the GPUs evenly among fewer shares. */
export function groupGpus(shares: readonly Share[], sites: Sites): Pair[] {
  const alike = [...groupBy(sites.keys(), (place) => sites[place])];
  const each = Math.floor(sites.length / shares.length);
  const costOf = (site: GpuSite | undefined, { cpus }: Share) => site?.costOf(cpus) ?? 0;
  const firsts = shares.map(() => ({ least: 1, optional: [] }));
  const others = shares.map(() => ({ least: each - 1, optional: [0] }));
  const amounts = transport(
    alike.map(([, { length }]) => ({ least: length, optional: [] })),
    [...firsts, ...others],
    (row, column) => {
      const cost = costOf(cyclic(alike, row)[0], cyclic(shares, column));
      return column < shares.length ? Math.round(cost * FIRST_GPU) : cost;
    },
    sites.length,
  );
  return shares.toSorted(byPosition).map((share) => {
    const column = shares.indexOf(share);
    const places = alike.flatMap(([, left], row) => {
      const sent = cyclic(amounts, row);
      return left.splice(0, cyclic(sent, column) + cyclic(sent, shares.length + column));
    });
    places.sort((a, b) => costOf(sites[a], share) - costOf(sites[b], share) || a - b);
    return { share, places };
  });
}

/**
 * Keeps neighbouring ranks on one socket and NUMA node, in the order of their CPUs. The nodes
 * come in the order of their GPUs, which then seldom has to change.
 */
export function inRankOrder(layout: Layout, pairs: readonly Pair[]): Pair[] {
  const homeOf = ({ cpus }: Share) => {
    const nodes = [...groupBy(cpus, (cpu) => layout.seatOf(cpu).node).values()];
    return layout.seatOf(nodes.reduce((a, b) => (b.length > a.length ? b : a))[0]);
  };
  const seated = pairs
    .map((pair) => ({ pair, home: homeOf(pair.share), gpu: cyclic(pair.places, 0) }))
    .sort((a, b) => a.gpu - b.gpu || byPosition(a.pair.share, b.pair.share));
  return [...groupBy(seated, ({ home }) => home.socket).values()]
    .flatMap((socket) => [...groupBy(socket, ({ home }) => home.node).values()])
    .flatMap((node) => node.map(({ pair }) => pair).sort((a, b) => byPosition(a.share, b.share)));
}
