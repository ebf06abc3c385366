import { cyclic, groupBy, range } from '../../base/collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { AbstractCore, AbstractCpu, CpuSet, MachineCpu } from '../ids/ids.ts';
import { Problem } from '../../base/problem.ts';
import type { Topology } from '../topology/topology.ts';
import { buildCpuMap, type CpuMap } from './cpu-map.ts';
import type { GresConf } from './gres-conf.ts';
import { coreCount, type Geometry, type NodeLine } from './node-line.ts';
import type { SlurmFiles } from './slurm-conf.ts';
import type { SlurmVersion } from './version.ts';

/** What Slurm's installation and configuration say of a node. */
export interface SlurmView {
  readonly version: SlurmVersion;
  /** The words of `SlurmdParameters`. */
  readonly parameters: ReadonlySet<string>;
  /** Absent where Slurm takes the hardware as it is. */
  readonly nodeLine?: NodeLine | undefined;
  readonly nodeName?: string | undefined;
  readonly files?: SlurmFiles;
  readonly gres?: GresConf | undefined;
  /** Those of gres.conf's device files that do not exist. Only the node itself can tell. */
  readonly absentFiles?: ReadonlySet<string> | undefined;
  /** Whether a job can open only its own GPUs. */
  readonly constrainsDevices?: boolean;
  /** Why the version or the node line is only assumed. Abstract ids then mean nothing. */
  readonly whyUnknown?: string | undefined;
}

/** Slurm's abstract ids on one node, and the machine CPUs that it confines them to. */
export class Numbering {
  readonly hardware: CpuMap;
  /** The counts that slurmd works with: usually the node line's. */
  readonly geometry: Geometry;
  /** The machine CPU behind each `CPU_IDs` number. */
  readonly abstractToMachine: readonly MachineCpu[];
  readonly #machineToAbstract: ReadonlyMap<MachineCpu, readonly AbstractCpu[]>;
  readonly #whyUnknown: string | undefined;

  constructor(topology: Topology, view: SlurmView) {
    this.#whyUnknown = view.whyUnknown;
    this.hardware = buildCpuMap(topology, view.version, view.parameters);
    this.geometry = geometryInUse(this.hardware, view);
    const { threadsPerCore } = this.geometry;
    const stride = strideOf(this.hardware, this.geometry, view.version);
    const ids = range(coreCount(this.geometry) * threadsPerCore) as AbstractCpu[];
    this.abstractToMachine = ids.map((id) => {
      const slot = Math.floor(id / threadsPerCore) * stride + (id % threadsPerCore);
      return cyclic(this.hardware.abstractToMachine, slot);
    });
    const known = view.whyUnknown === undefined ? ids : [];
    this.#machineToAbstract = groupBy(known, (id) => cyclic(this.abstractToMachine, id));
  }

  requireKnown(): void {
    if (this.#whyUnknown === undefined) return;
    throw new Problem(
      'numbering-unknown',
      `Slurm's numbering of this node is not known (${this.#whyUnknown})`,
    );
  }

  toMachine(ids: IdSet<AbstractCpu>): CpuSet {
    this.requireKnown();
    requireBelow(ids, this.abstractToMachine.length, 'abstract CPU');
    return IdSet.of(ids.ids.map((id) => cyclic(this.abstractToMachine, id)));
  }

  /** CPUs that Slurm has no number for are left out. */
  toAbstract(cpus: CpuSet): IdSet<AbstractCpu> {
    return IdSet.of(cpus.ids.flatMap((cpu) => this.#machineToAbstract.get(cpu) ?? []));
  }

  /** A core counts if any of its threads is present. */
  coresOf(ids: IdSet<AbstractCpu>): IdSet<AbstractCore> {
    this.requireKnown();
    requireBelow(ids, this.abstractToMachine.length, 'abstract CPU');
    const { threadsPerCore } = this.geometry;
    return IdSet.of(ids.ids.map((id) => Math.floor(id / threadsPerCore) as AbstractCore));
  }

  threadsOf(cores: IdSet<AbstractCore>): IdSet<AbstractCpu> {
    requireBelow(cores, coreCount(this.geometry), 'abstract core');
    const { threadsPerCore } = this.geometry;
    const threads = (core: number) => range(threadsPerCore).map((t) => core * threadsPerCore + t);
    return IdSet.of(cores.ids.flatMap(threads) as AbstractCpu[]);
  }

  /** The cpuset that Slurm writes for these cores. */
  cpusOfCores(cores: IdSet<AbstractCore>): CpuSet {
    return this.toMachine(this.threadsOf(cores));
  }
}

/** Slurm's sockets, which are runs of abstract cores and need not be the real packages. */
export function socketCores({ sockets, coresPerSocket }: Geometry): IdSet<AbstractCore>[] {
  return range(sockets).map((socket) =>
    IdSet.of(range(coresPerSocket).map((core) => (socket * coresPerSocket + core) as AbstractCore)),
  );
}

function geometryInUse(hardware: CpuMap, { nodeLine, version, parameters }: SlurmView): Geometry {
  if (!nodeLine) return hardware;
  if (parameters.has('config_overrides') || isFlat(hardware, nodeLine, version)) return nodeLine;
  if (hardware.cpus < nodeLine.cpus) return hardware;
  const reshaped =
    nodeLine.sockets !== hardware.sockets && coreCount(nodeLine) === coreCount(hardware);
  if (!reshaped || version.atLeast('26.05')) return nodeLine;
  return { ...nodeLine, sockets: hardware.sockets, coresPerSocket: hardware.coresPerSocket };
}

/** How far apart in slurmd's map two neighbouring cores lie. */
function strideOf(hardware: CpuMap, geometry: Geometry, version: SlurmVersion): number {
  if (isFlat(hardware, geometry, version)) return 1;
  return version.atLeast('23.11') ? hardware.threadsPerCore : geometry.threadsPerCore;
}

/** `CPUs=N` alone makes every hardware thread a core of its own. */
function isFlat(hardware: CpuMap, geometry: Geometry, version: SlurmVersion): boolean {
  const { sockets, coresPerSocket, threadsPerCore } = geometry;
  const flat = sockets === hardware.cpus && coresPerSocket === 1 && threadsPerCore === 1;
  return flat && version.atLeast('23.11.7');
}

function requireBelow<Id extends number>(ids: IdSet<Id>, limit: number, noun: string): void {
  const missing = ids.filter((id) => id >= limit);
  if (missing.isEmpty) return;
  throw new Problem('no-such-id', `no ${noun} ${missing}: this node's are 0 to ${limit - 1}`);
}
