import type { CpuSet, MachineCpu } from '../../node/ids/ids.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import type { Topology } from '../../node/topology/topology.ts';
import { Layout } from './layout.ts';

/** Each part of a cost outweighs those after it. The lowest 2^12 are left to the caller. */
const WEIGHTS = {
  farness: 2 ** 37,
  partly: 2 ** 33,
  offNode: 2 ** 29,
  offSocket: 2 ** 16,
  beside: 2 ** 12,
};

/** Where a GPU is attached. */
export class GpuSite {
  static readonly #known = new WeakMap<Topology, Map<string, GpuSite>>();
  readonly nodes: ReadonlySet<number>;
  readonly socket: number;
  readonly #sockets: ReadonlySet<number>;
  readonly #beside: ReadonlySet<MachineCpu>;

  /** GPUs in one place have the same site. One whose place is unknown has none. */
  static of(topology: Topology, { cpus }: Gpu): GpuSite | undefined {
    if (!cpus) return undefined;
    const sites = GpuSite.#known.get(topology) ?? new Map<string, GpuSite>();
    const site = sites.get(String(cpus)) ?? new GpuSite(Layout.of(topology), cpus);
    GpuSite.#known.set(topology, sites.set(String(cpus), site));
    return site;
  }

  private constructor(
    private readonly layout: Layout,
    cpus: CpuSet,
  ) {
    this.nodes = layout.touched('node', cpus);
    this.socket = layout.seatOf(cpus.ids[0]).socket;
    this.#sockets = layout.touched('socket', cpus);
    this.#beside = new Set(cpus);
  }

  isBeside(cpu: MachineCpu): boolean {
    return this.#beside.has(cpu);
  }

  /** How far one CPU is, as `farness` counts. */
  gradeOf(cpu: MachineCpu): 0 | 1 | 2 {
    const { node, socket } = this.layout.seatOf(cpu);
    if (this.nodes.has(node) || this.#beside.has(cpu)) return 0;
    return this.#sockets.has(socket) ? 1 : 2;
  }

  /**
   * What placement minimises: first the farness, then whether any CPU is off the GPU's NUMA node
   * and how many are, then whether any is off its socket or outside its own neighbourhood.
   */
  costOf(cpus: readonly MachineCpu[]): number {
    let [least, most, off, beside] = [2, 0, 0, 0];
    for (const cpu of cpus) {
      const grade = this.gradeOf(cpu);
      least = Math.min(least, grade);
      most = Math.max(most, grade);
      if (grade > 0) off++;
      if (this.#beside.has(cpu)) beside++;
    }
    return (
      WEIGHTS.farness * least +
      WEIGHTS.partly * Math.sign(off) +
      Math.round((WEIGHTS.offNode * off) / cpus.length) +
      (most === 2 ? WEIGHTS.offSocket : 0) +
      WEIGHTS.beside * (Number(beside < cpus.length) + Number(beside === 0))
    );
  }
}

/** 0: the GPU's NUMA node, or unknown. 1: another node of its socket. 2: another socket. */
export function farness(topology: Topology, cpus: CpuSet, gpu: Gpu): 0 | 1 | 2 {
  const site = GpuSite.of(topology, gpu);
  const grades = new Set(cpus.ids.map((cpu) => site?.gradeOf(cpu)));
  return !site || grades.has(0) ? 0 : grades.has(1) ? 1 : 2;
}

/** A task that sees several GPUs may pick any, so it is far only from all of them. */
export function gradeOf(
  topology: Topology,
  { cpus, gpus }: { readonly cpus: CpuSet; readonly gpus: readonly Gpu[] },
): number {
  return gpus.length === 0 ? 0 : Math.min(...gpus.map((gpu) => farness(topology, cpus, gpu)));
}
