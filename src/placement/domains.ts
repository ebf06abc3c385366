import type { CpuSet, MachineCpu } from '../ids/ids.ts';
import { crosses, type Topology } from '../topology/topology.ts';

/** CPUs that are near each other: an L3 cache, a NUMA node, a package or a GPU's neighbourhood. */
export interface Domain {
  readonly cpus: CpuSet;
  /** The next larger one; undefined for the whole machine. */
  readonly parent: Domain | undefined;
  /** How many of the three boundaries (L3, NUMA node, package) a share needing it all crosses. */
  readonly crossings: number;
  /** How many caches, nodes, packages and neighbourhoods hold it. */
  readonly depth: number;
}

/** The machine as nested domains. A set that cuts across a more trusted one is left out. */
export class DomainTree {
  /** Children come before their parents. */
  readonly domains: readonly Domain[];
  readonly root: Domain;
  readonly #byCpu = new Map<MachineCpu, Domain>();

  constructor(topology: Topology, neighbourhoods: readonly CpuSet[] = []) {
    const { online, packages, numaNodes, l3Caches } = topology;
    const boundaries = [packages, numaNodes.map((node) => node.cpus), l3Caches];
    const levels = [...boundaries, distinct(neighbourhoods)];
    const nested: CpuSet[] = [];
    for (const cpus of distinct(levels.flat())) {
      const fits = !cpus.isEmpty && !cpus.equals(online) && !nested.some((o) => crosses(o, cpus));
      if (fits) nested.push(cpus);
    }

    const domainOf = (cpus: CpuSet, parent: Domain | undefined): Domain => {
      const holds = (set: CpuSet) => set.contains(cpus);
      const crossings = boundaries.filter((level) => level.length > 0 && !level.some(holds)).length;
      return { cpus, parent, crossings, depth: levels.flat().filter(holds).length };
    };
    this.root = domainOf(online, undefined);
    const domains = [this.root];
    for (const cpus of nested.sort((a, b) => b.size - a.size)) {
      const parent = domains.find((domain) => domain.cpus.contains(cpus)) ?? this.root;
      const domain = domainOf(cpus, parent);
      domains.unshift(domain);
      for (const cpu of cpus) this.#byCpu.set(cpu, domain);
    }
    this.domains = domains;
  }

  /** The smallest domain that holds one CPU. */
  at(cpu: MachineCpu | undefined): Domain {
    return (cpu === undefined ? undefined : this.#byCpu.get(cpu)) ?? this.root;
  }

  /** The smallest domain that holds all of `cpus`. */
  around(cpus: CpuSet): Domain {
    let domain = this.at(cpus.ids[0]);
    while (domain.parent && !domain.cpus.contains(cpus)) domain = domain.parent;
    return domain;
  }
}

/** How many of the domains that hold `target` do not hold `cpus`. */
export function distance(target: Domain, cpus: CpuSet): number {
  let shared = target;
  while (shared.parent && !shared.cpus.contains(cpus)) shared = shared.parent;
  return target.depth - shared.depth;
}

function distinct(sets: readonly CpuSet[]): CpuSet[] {
  return [...new Map(sets.map((set) => [set.toMask(), set])).values()];
}
