import { cyclic, groupBy, range, sum } from '../../base/collections.ts';
import type { MachineCpu } from '../../node/ids/ids.ts';
import type { GpuSite } from './gpu-distance.ts';
import type { Layout } from './layout.ts';
import { byPosition, type Share } from './shares.ts';
import { transport, type Depot } from './transport.ts';

/** Less than any difference in distance, and more than the optional units of a `Taker` may cost. */
const CROSSING = 2 ** 9;
export const MAX_OPTIONAL_COST = CROSSING / 4;

/** Tasks that want the same: to be near these GPUs. */
export interface Taker extends Depot {
  readonly sites: readonly GpuSite[];
}

/**
 * Gives out `total` shares so that the sum of the distances to GPUs is least, and then the sum of
 * the boundaries crossed. Shares that are alike are dealt as one kind, which keeps the search small.
 */
export function dealShares(
  layout: Layout,
  shares: readonly Share[],
  takers: readonly Taker[],
  total: number,
): Share[][] {
  const lastTurn = lastTurnOf(shares, total);
  const zoneOf = zones(layout, [...new Set(takers.flatMap(({ sites }) => sites))]);
  const nameOf = ({ cpus }: Share) => `${layout.crossings(cpus)} ${zoneOf(cpus)}`;
  const kindsOf = (some: readonly Share[]) => groupBy(some, nameOf).values();
  const kinds = [
    ...kindsOf(shares.filter(({ turn }) => turn < lastTurn)),
    ...kindsOf(shares.filter(({ turn }) => turn === lastTurn)),
  ].map((all) => {
    const { cpus, turn } = cyclic(all, 0);
    const least = turn === lastTurn ? 0 : all.length;
    const optional = all.slice(least).map(() => 0);
    return { all, cpus, least, optional, crossings: layout.crossings(cpus) };
  });
  const amounts = transport(
    takers,
    kinds,
    (row, column) => {
      const { sites } = cyclic(takers, row);
      const { cpus, crossings } = cyclic(kinds, column);
      const far = sum(sites.map((site) => site.costOf(cpus))) / Math.max(sites.length, 1);
      return Math.round(far) + CROSSING * crossings;
    },
    total,
  );
  const taken = takers.map((): Share[] => []);
  const load = new Load(layout);
  kinds.forEach(({ all }, column) => {
    const wanted = amounts.map((row) => cyclic(row, column));
    const chosen = (total === shares.length ? all : load.spread(all, sum(wanted))).sort(byPosition);
    wanted.forEach((amount, row) => taken[row]?.push(...chosen.splice(0, amount)));
  });
  return taken.map((own) => own.sort(byPosition));
}

/** No core gets a second task while another has none. */
function lastTurnOf(shares: readonly Share[], total: number): number {
  return cyclic(
    shares.map(({ turn }) => turn).sort((a, b) => a - b),
    total - 1,
  );
}

/** Names some CPUs by all that their distance to any of the sites depends on. */
function zones(layout: Layout, sites: readonly GpuSite[]): (cpus: readonly MachineCpu[]) => string {
  if (sites.length === 0) return () => '';
  const sitesOn = groupBy(
    sites.flatMap((site) => [...site.nodes].map((node) => ({ node, site }))),
    ({ node }) => node,
  );
  const zoneOf = (cpu: MachineCpu) => {
    const { node, socket } = layout.seatOf(cpu);
    const beside = sitesOn.get(node)?.map(({ site }) => Number(site.isBeside(cpu)));
    return `${socket}/${node}/${beside?.join('') ?? ''}`;
  };
  return (cpus) => {
    const parts = [...groupBy(cpus, zoneOf)];
    return parts.map(([zone, own]) => `${zone}:${own.length / cpus.length}`).join();
  };
}

const LEVELS = ['node', 'cache'] as const;

/** How many of the shares chosen so far start in each NUMA node, socket and cache. */
class Load {
  readonly #counts = new Map<string, number>();

  constructor(private readonly layout: Layout) {}

  /** Picks some of the shares: evenly over the NUMA nodes, for bandwidth, and then the caches. */
  spread(shares: readonly Share[], wanted: number, depth = 0): Share[] {
    if (wanted === 0) return [];
    const level = LEVELS[depth];
    if (!level) {
      return range(wanted).map((pick) =>
        cyclic(shares, Math.floor((pick * shares.length) / wanted)),
      );
    }
    const groups = [...groupBy(shares, ({ cpus }) => this.layout.seatOf(cpus[0])[level])].map(
      ([id, own]) => ({
        own,
        picks: 0,
        keys: [`${level} ${id}`, `${level}s of ${this.layout.seatOf(own[0]?.cpus[0]).socket}`],
      }),
    );
    for (let left = wanted; left > 0;) {
      // All of the least loaded get one more; where they are too many, the sockets take turns.
      const open = groups.filter(({ own, picks }) => picks < own.length);
      const least = Math.min(...open.map(({ keys }) => this.#count(keys[0])));
      const next = open.filter(({ keys }) => this.#count(keys[0]) === least);
      const lighter = (a: (typeof next)[number], b: typeof a) =>
        this.#count(b.keys[1]) < this.#count(a.keys[1]) ? b : a;
      for (const group of next.length <= left ? next : [next.reduce(lighter)]) {
        for (const key of group.keys) this.#counts.set(key, this.#count(key) + 1);
        group.picks++;
        left--;
      }
    }
    return groups.flatMap(({ own, picks }) => this.spread(own, picks, depth + 1));
  }

  #count(key = ''): number {
    return this.#counts.get(key) ?? 0;
  }
}
