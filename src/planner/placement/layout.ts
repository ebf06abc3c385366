import { groupBy, rememberingEach } from '../../base/collections.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet, MachineCpu, NumaId } from '../../node/ids/ids.ts';
import type { Topology } from '../../node/topology/topology.ts';

/** Where a CPU is. Cores, caches and sockets are counted in logical order; -1 is "in none". */
export interface Seat {
  readonly core: number;
  readonly cache: number;
  readonly node: NumaId;
  readonly socket: number;
}

const NOWHERE: Seat = { core: -1, cache: -1, node: -1 as NumaId, socket: -1 };

/** The topology indexed by CPU, so that a question about a task costs only the task's size. */
export class Layout {
  readonly #seats: Seat[] = [];

  static readonly of = rememberingEach((topology: Topology) => new Layout(topology));

  private constructor({ cores, l3Caches, numaNodes, packages }: Topology) {
    const indexOf = (sets: readonly CpuSet[]) =>
      new Map(sets.flatMap((set, index) => set.ids.map((cpu) => [cpu, index] as const)));
    const [caches, sockets] = [indexOf(l3Caches), indexOf(packages)];
    const nodes = indexOf(numaNodes.map((node) => node.cpus));
    cores.forEach(({ cpus }, core) => {
      for (const cpu of cpus) {
        this.#seats[cpu] = {
          core,
          cache: caches.get(cpu) ?? -1,
          node: numaNodes[nodes.get(cpu) ?? -1]?.id ?? NOWHERE.node,
          socket: sockets.get(cpu) ?? -1,
        };
      }
    });
  }

  seatOf(cpu: MachineCpu | undefined): Seat {
    return this.#seats[cpu ?? -1] ?? NOWHERE;
  }

  /** The cores, caches, NUMA nodes or sockets that some CPUs touch. */
  touched<Level extends keyof Seat>(level: Level, cpus: Iterable<MachineCpu>): Set<Seat[Level]> {
    const found = new Set(Array.from(cpus, (cpu) => this.seatOf(cpu)[level]));
    found.delete(NOWHERE[level]);
    return found;
  }

  /** The threads in `cpus` of each core that has any, in logical order. */
  coresOf(cpus: Iterable<MachineCpu>): MachineCpu[][] {
    const cores = [...groupBy(cpus, (cpu) => this.seatOf(cpu).core)].filter(([core]) => core >= 0);
    return cores.sort(([a], [b]) => a - b).map(([, threads]) => threads);
  }

  firstThreads(cpus: CpuSet): CpuSet {
    return IdSet.of(this.coresOf(cpus).flatMap((core) => core.slice(0, 1)));
  }

  /** How many of the three boundaries (L3, NUMA node, socket) some CPUs cross. */
  crossings(cpus: Iterable<MachineCpu>): number {
    const levels = ['cache', 'node', 'socket'] as const;
    return levels.filter((level) => this.touched(level, cpus).size > 1).length;
  }
}
