/** Mends a placement that took ranks to use other GPUs than they do. */
import { cyclic, range } from '../../base/collections.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import type { Topology } from '../../node/topology/topology.ts';
import { farness } from './gpu-distance.ts';
import { transport } from './transport.ts';

/** The work grows with the square of this. Any others have their turn next time. */
const MAX_MOVERS = 128;
/** One grade of distance outweighs all moves, and nothing outweighs harm. */
const [GRADE, HARM] = [2 * MAX_MOVERS, 2 ** 24];

export interface PlacedRank {
  readonly cpus: CpuSet;
  readonly gpu: Gpu;
  /** The fewest CPUs that will do, as it has sized its thread pools by now. */
  readonly needs: number;
}

/**
 * For each rank, the index of the one whose CPUs it takes. They come as near to their GPUs as
 * those shares allow, with the fewest moves. Nobody gets farther, and whoever is near stays.
 */
export function exchangeShares(topology: Topology, ranks: readonly PlacedRank[]): number[] {
  const places = range(ranks.length);
  const movers = ranks
    .map((rank, index) => ({ ...rank, index, grade: farness(topology, rank.cpus, rank.gpu) }))
    .filter(({ grade }) => grade > 0)
    .filter((_, index, far) => index % Math.ceil(far.length / MAX_MOVERS) === 0);
  const costOf = (row: number, column: number) => {
    const [{ gpu, needs, grade }, { cpus }] = [cyclic(movers, row), cyclic(movers, column)];
    if (row === column) return GRADE * grade;
    const there = farness(topology, cpus, gpu);
    return there > grade || cpus.size < needs ? HARM : GRADE * there + 1;
  };
  const depots = movers.map(() => ({ least: 1, optional: [] }));
  transport(depots, depots, costOf, movers.length).forEach((taken, row) => {
    places[cyclic(movers, row).index] = cyclic(movers, taken.indexOf(1)).index;
  });
  return places;
}
