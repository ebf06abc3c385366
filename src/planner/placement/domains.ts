import type { CpuSet, MachineCpu } from '../../node/ids/ids.ts';
import { crosses, type Topology } from '../../node/topology/topology.ts';

/** CPUs that are near each other: an L3 cache, a NUMA node, a package or a GPU's neighbourhood. */
export interface Domain {
  readonly cpus: CpuSet;
  /** The next larger one; undefined for the whole machine. */
  readonly parent: Domain | undefined;
}

/** The machine as nested domains. A set that cuts across a more trusted one is left out. */
export class DomainTree {
  /** Children come before their parents. */
  readonly domains: readonly Domain[];
  readonly root: Domain;
  readonly #byCpu = new Map<MachineCpu, Domain>();

  constructor(topology: Topology, neighbourhoods: readonly CpuSet[] = []) {
    const { online, packages, numaNodes, l3Caches } = topology;
    const levels = [packages, numaNodes.map((node) => node.cpus), l3Caches, neighbourhoods];
    const nested: CpuSet[] = [];
    for (const cpus of distinct(levels.flat())) {
      const fits = !cpus.isEmpty && !cpus.equals(online) && !nested.some((o) => crosses(o, cpus));
      if (fits) nested.push(cpus);
    }

    this.root = { cpus: online, parent: undefined };
    const domains = [this.root];
    for (const cpus of nested.sort((a, b) => b.size - a.size)) {
      const parent = domains.find((domain) => domain.cpus.contains(cpus)) ?? this.root;
      const domain = { cpus, parent };
      domains.unshift(domain);
      for (const cpu of cpus) this.#byCpu.set(cpu, domain);
    }
    this.domains = domains;
  }

  /** The smallest domain that holds one CPU. */
  at(cpu: MachineCpu | undefined): Domain {
    return (cpu === undefined ? undefined : this.#byCpu.get(cpu)) ?? this.root;
  }
}

function distinct(sets: readonly CpuSet[]): CpuSet[] {
  return [...new Map(sets.map((set) => [set.toMask(), set])).values()];
}
