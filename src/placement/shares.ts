import { cyclic, groupBy, range } from '../collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import { coresWithin, type Topology } from '../topology/topology.ts';
import type { Domain, DomainTree } from './domains.ts';
import type { Step } from './step.ts';

/** CPUs for one task. */
export interface Share {
  readonly cpus: CpuSet;
  /** The smallest domain that holds it. */
  readonly home: Domain;
  /** Its place in the logical order. */
  readonly position: number;
  /** How many other shares should use its core before it does. */
  readonly turn: number;
}

/** What is never split between tasks: a core, or a thread where cores are too few. */
type Piece = Omit<Share, 'home'>;

/**
 * Cuts a step into equal shares, at least one for each task. Every domain keeps as many as fit
 * in it and passes only its remainder up, so no other cut has more shares inside any domain.
 */
export function cutShares(topology: Topology, tree: DomainTree, step: Step): Share[] {
  const { pieces, perShare } = piecesOf(topology, step);
  const waiting = groupBy(pieces, (piece) => tree.around(piece.cpus));
  const shares: Share[] = [];
  for (const home of tree.domains) {
    const here = (waiting.get(home) ?? []).sort(byPosition);
    const whole = here.length - (here.length % perShare);
    for (let start = 0; start < whole; start += perShare) {
      const { position, turn } = cyclic(here, start);
      const all = IdSet.union(here.slice(start, start + perShare).map((piece) => piece.cpus));
      shares.push({ cpus: trim(topology, all, step.cpusPerTask), home, position, turn });
    }
    passUp(waiting, home, here.slice(whole));
  }
  // With more tasks than shares, every share is used once before any is used again.
  const lastTurn = Math.max(...shares.map((share) => share.turn));
  return range(Math.ceil(step.tasks / shares.length)).flatMap((round) =>
    shares.map((share) => ({ ...share, turn: share.turn + round * (lastTurn + 1) })),
  );
}

/**
 * Gives each task a share, as near to its target as can be. Domains serve their own tasks
 * first, smallest first, which on a tree minimises the sum of the distances.
 */
export function dealShares(
  tree: DomainTree,
  shares: readonly Share[],
  targets: readonly Domain[],
): Share[] {
  const free = groupBy(shares, (share) => share.home);
  const waiting = groupBy(targets.keys(), (task) => cyclic(targets, task));
  const dealt: Share[] = [];
  for (const domain of tree.domains) {
    const tasks = (waiting.get(domain) ?? []).sort((a, b) => a - b);
    const offered = free.get(domain) ?? [];
    const taken = bestOf(offered, tasks.length);
    [...taken].sort(byPosition).forEach((share, index) => (dealt[cyclic(tasks, index)] = share));
    passUp(waiting, domain, tasks.slice(taken.size));
    passUp(
      free,
      domain,
      offered.filter((share) => !taken.has(share)),
    );
  }
  return dealt;
}

function piecesOf(topology: Topology, step: Step): { pieces: Piece[]; perShare: number } {
  const { tasks, cpusPerTask, oneThreadPerCore } = step;
  const cores = coresWithin(topology, step.cpus).map((core) =>
    oneThreadPerCore ? IdSet.of(core.ids.slice(0, 1)) : core,
  );
  const coresEach =
    cpusPerTask === undefined
      ? Math.floor(cores.length / tasks)
      : Math.ceil(cpusPerTask / Math.min(...cores.map((core) => core.size)));
  if (coresEach > 0 && coresEach * tasks <= cores.length) {
    const pieces = cores.map((cpus, position) => ({ cpus, position, turn: 0 }));
    return { pieces, perShare: coresEach };
  }
  const pieces = cores
    .flatMap((core) => core.ids.map((cpu, turn) => ({ cpus: IdSet.of([cpu]), turn })))
    .map((piece, position) => ({ ...piece, position }));
  const wanted = cpusPerTask ?? Math.floor(pieces.length / tasks);
  return { pieces, perShare: Math.min(Math.max(wanted, 1), pieces.length) };
}

/** Drops second threads, from the last core back, until only `size` CPUs are left. */
function trim(topology: Topology, cpus: CpuSet, size: number | undefined): CpuSet {
  if (size === undefined || cpus.size <= size) return cpus;
  const threads = coresWithin(topology, cpus).flatMap((core) => [...core.ids.entries()]);
  return IdSet.of(
    threads
      .sort(([a], [b]) => a - b)
      .slice(0, size)
      .map(([, cpu]) => cpu),
  );
}

/** The fewest crossings, then cores of their own, then spread out for cache and bandwidth. */
function bestOf(shares: readonly Share[], wanted: number): Set<Share> {
  if (wanted >= shares.length) return new Set(shares);
  const best = new Set<Share>();
  if (wanted === 0) return best;
  const ranked = shares.toSorted(
    (a, b) => a.home.crossings - b.home.crossings || a.turn - b.turn || byPosition(a, b),
  );
  for (const equals of groupBy(ranked, ({ home, turn }) => `${home.crossings} ${turn}`).values()) {
    const picks = Math.min(wanted - best.size, equals.length);
    for (const pick of range(picks)) {
      best.add(cyclic(equals, Math.floor((pick * equals.length) / picks)));
    }
  }
  return best;
}

function passUp<T>(lists: Map<Domain, T[]>, { parent }: Domain, items: readonly T[]): void {
  if (parent && items.length > 0) lists.set(parent, [...(lists.get(parent) ?? []), ...items]);
}

function byPosition(a: Piece, b: Piece): number {
  return a.position - b.position;
}
