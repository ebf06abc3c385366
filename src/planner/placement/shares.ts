import { cyclic, groupBy, range, sum } from '../../base/collections.ts';
import type { MachineCpu } from '../../node/ids/ids.ts';
import type { Domain, DomainTree } from './domains.ts';
import type { Layout, Seat } from './layout.ts';
import { Quota, type Claim } from './quota.ts';
import type { Step } from './step.ts';

/** CPUs for one task. */
export interface Share {
  /** In logical order. */
  readonly cpus: readonly MachineCpu[];
  /** Its place in the logical order. */
  readonly position: number;
  /** How many other shares should use its core before it does. */
  readonly turn: number;
}

/** What is never split between tasks: a core, or a thread where cores are too few. */
interface Piece extends Share {
  readonly seat: Seat;
  readonly home: Domain;
}

/** The pieces in one domain. */
interface Region extends Claim {
  readonly own: readonly Piece[];
  readonly children: readonly Region[];
}

export interface Terrain {
  readonly layout: Layout;
  readonly tree: DomainTree;
}

export interface Wishes {
  /** The cores for each share, where that is less than an even part. */
  readonly cores?: number | undefined;
  /** How many tasks would like to be on each CPU. */
  readonly demand?: ((cpu: MachineCpu) => number) | undefined;
}

/**
 * Cuts a step into even shares, at least one for each task. Every domain keeps as many as fit in
 * it and passes only its remainder up, so that few shares cross a boundary.
 */
export function cutShares(terrain: Terrain, step: Step, wishes: Wishes = {}): Share[] {
  const { pieces, size, large } = piecesOf(terrain, step, wishes.cores);
  const demand = wishes.demand ?? (() => step.tasks / step.cpus.size);
  const threads = step.cpus.size / pieces.length;
  const root = regionsOf(terrain.tree, pieces, (cpu) => threads * demand(cpu));
  const cut = (reopens: boolean) => {
    const cutter = new Cutter(reopens);
    cutter.cut(root, new Quota(size, Math.floor((pieces.length - large) / size) - large, large));
    return cutter.shares;
  };
  const compact = (all: Piece[][]) =>
    Math.min(
      step.tasks,
      all.filter((share) => share.length <= 2 || byNode(share).length <= 2).length,
    );
  const plain = cut(false);
  const chained = compact(plain) < Math.min(step.tasks, plain.length) ? cut(true) : plain;
  const shares = (compact(chained) > compact(plain) ? chained : plain)
    .map((share) => joined(share, step.cpusPerTask))
    .sort(byPosition);

  if (step.tasks <= shares.length) return shares;
  // With more tasks than shares, every share is used once before any is used again.
  const turns = Math.max(...shares.map((share) => share.turn)) + 1;
  return range(Math.ceil(step.tasks / shares.length)).flatMap((round) =>
    shares.map((share) => ({ ...share, turn: share.turn + round * turns })),
  );
}

export function byPosition(a: Share, b: Share): number {
  return a.position - b.position;
}

/** The pieces, how many make a share, and how many shares have one more. */
function piecesOf({ layout, tree }: Terrain, step: Step, limit: number | undefined) {
  const { tasks, cpusPerTask, oneThreadPerCore } = step;
  const pieceOf = (cpus: MachineCpu[], position: number, turn = 0): Piece => ({
    cpus,
    position,
    turn,
    seat: layout.seatOf(cpus[0]),
    home: tree.at(cpus[0]),
  });
  const cores = layout
    .coresOf(step.cpus)
    .map((core) => (oneThreadPerCore ? core.slice(0, 1) : core));
  const even = Math.floor(cores.length / tasks);
  const asked =
    cpusPerTask && Math.ceil(cpusPerTask / Math.min(...cores.map((core) => core.length)));
  const size = limit ?? asked ?? even;
  if (size > 0 && size <= even) {
    const large = (limit ?? asked) === undefined ? cores.length % tasks : 0;
    return { pieces: cores.map((core, position) => pieceOf(core, position)), size, large };
  }
  const pieces = cores
    .flatMap((core) => [...core.entries()])
    .map(([turn, cpu], position) => pieceOf([cpu], position, turn));
  const threads = cpusPerTask ?? Math.floor(pieces.length / tasks);
  return { pieces, size: Math.min(Math.max(threads, 1), pieces.length), large: 0 };
}

function regionsOf(
  tree: DomainTree,
  pieces: readonly Piece[],
  demandAt: (cpu: MachineCpu) => number,
): Region {
  const owned = groupBy(pieces, (piece) => piece.home);
  const children = groupBy(tree.domains, (domain) => domain.parent);
  const regionOf = (domain: Domain): Region & { position: number } => {
    const own = owned.get(domain) ?? [];
    const below = (children.get(domain) ?? []).map(regionOf).filter((child) => child.pieces > 0);
    below.sort((a, b) => a.position - b.position);
    return {
      own,
      children: below,
      position: Math.min(own[0]?.position ?? Infinity, below[0]?.position ?? Infinity),
      pieces: own.length + sum(below.map((child) => child.pieces)),
      demand:
        sum(own.map(({ cpus }) => demandAt(cyclic(cpus, 0)))) +
        sum(below.map((child) => child.demand)),
    };
  };
  return regionOf(tree.root);
}

class Cutter {
  readonly shares: Piece[][] = [];

  /** With `reopens`, a share inside one NUMA node is given up so that none spans three. */
  constructor(private readonly reopens: boolean) {}

  /** Cuts what it can of a region, and gives the pieces that are left. */
  cut(region: Region, quota: Quota): Piece[] {
    const before = this.shares.length;
    const exact = region.children.length > 0 ? quota.split(region.children) : undefined;
    const scraps = region.children.flatMap((child) => this.cut(child, exact?.get(child) ?? quota));
    if (region.own.length + scraps.length === 0) return [];
    const nodes = byNode([...region.own, ...scraps].sort(byPosition));
    const rest = {
      pieces: sum(nodes.map((node) => node.length)),
      demand: region.demand - (this.shares.length - before),
    };
    const own = quota.split([rest]).get(rest) ?? quota;
    for (let left = rest.pieces; ;) {
      const sizes = own.sizes.filter((size) => size <= left);
      if (sizes.length === 0) return nodes.flat();
      const share = this.#take(nodes, sizes, own);
      this.shares.push(share);
      own.spend(share.length);
      left = nodes.reduce((count, node) => count + node.length, 0);
    }
  }

  /** Takes one share from the scraps of as few NUMA nodes as can be. */
  #take(nodes: Piece[][], sizes: readonly number[], quota: Quota): Piece[] {
    const [only] = nodes;
    if (only && nodes.length === 1) return only.splice(0, sizes[0]);
    const longest = () => nodes.reduce((a, b) => (b.length > a.length ? b : a));
    const first = longest();
    const completes = (size: number) =>
      nodes.some((node) => node !== first && first.length + node.length === size);
    const size = sizes.find(completes) ?? cyclic(sizes, 0);
    const share = first.splice(0, size);
    while (share.length < size) {
      const need = size - share.length;
      const enough = nodes.filter((node) => node.length >= need);
      const partner =
        enough.sort((a, b) => a.length - b.length)[0] ??
        this.#reopen(nodes, cyclic(share, 0).seat, quota) ??
        longest();
      share.push(...partner.splice(0, need));
    }
    return share;
  }

  /** Undoes a share of a node that has scraps anyway, on this socket if there is one. */
  #reopen(nodes: readonly Piece[][], { socket }: Seat, quota: Quota): Piece[] | undefined {
    if (!this.reopens) return undefined;
    const away = (node: readonly Piece[]) => Number(node[0]?.seat.socket !== socket);
    for (const node of nodes.toSorted((a, b) => away(a) - away(b))) {
      const id = node[0]?.seat.node;
      const index = this.shares.findLastIndex((all) => all.every(({ seat }) => seat.node === id));
      if (index < 0) continue;
      const share = this.shares.splice(index, 1).flat();
      quota.spend(share.length, -1);
      node.push(...share);
      return node.sort(byPosition);
    }
    return undefined;
  }
}

function byNode(pieces: readonly Piece[]): Piece[][] {
  return [...groupBy(pieces, ({ seat }) => seat.node).values()];
}

function joined(pieces: Piece[], size: number | undefined): Share {
  const { position, turn } = cyclic(pieces.sort(byPosition), 0);
  const cores = pieces.map((piece) => piece.cpus);
  return { cpus: trimmed(cores, size), position, turn };
}

/** Drops second threads, from the last core back, until only `size` CPUs are left. */
export function trimmed(cores: readonly (readonly MachineCpu[])[], size = Infinity): MachineCpu[] {
  const threads = cores.flatMap((core) => [...core.entries()]).sort(([a], [b]) => a - b);
  const kept = new Set(threads.slice(0, size).map(([, cpu]) => cpu));
  return cores.flat().filter((cpu) => kept.has(cpu));
}
