/** The nodes and partitions of slurm.conf, as far as they decide whether a job fits. */
import { groupBy } from '../../base/collections.ts';
import { blaming } from '../../base/problem.ts';
import type { ConfLine } from '../../node/slurm/conf-syntax.ts';
import { gresOfNode } from '../../node/slurm/gres-conf.ts';
import { Hostlist } from '../../node/slurm/hostlist.ts';
import { resolveNodeLine } from '../../node/slurm/node-line.ts';
import { numberIn } from '../../node/slurm/node-resources.ts';
import type { SlurmView } from '../../node/slurm/numbering.ts';
import { nodesIn, partitionsHolding, partitionsIn } from '../../node/slurm/partitions.ts';
import type { Partition } from '../../node/slurm/partitions.ts';
import { setting } from '../../node/slurm/slurm-conf.ts';
import type { SlurmVersion } from '../../node/slurm/version.ts';
import { capacityOf, type Capacity } from './capacity.ts';
import { policyOf, type Policy } from './policy.ts';

/** Lines that agree in these, and nearly in their memory, describe one kind of node. */
const KIND_KEYS = `cpus procs boards socketsperboard sockets corespersocket threadspercore
  corespeccount cpuspeclist memspeclimit tmpdisk gres`.split(/\s+/);
/** Sites that paste `slurmd -C` for each node have thousands of amounts within this. */
const MEMORY_TOLERANCE = 0.01;
const UNNAMED = 'this node';

export interface Site {
  readonly version: SlurmVersion;
  /** Of slurm.conf, where there is one. */
  readonly lines: readonly ConfLine[] | undefined;
  /** The line of each node. */
  readonly nodes: ReadonlyMap<string, ConfLine>;
  /** Nodes of one kind have the very same capacity. */
  readonly capacities: ReadonlyMap<ConfLine, Capacity>;
  /** One for each partition, or just the cluster's where there is none. */
  readonly policies: readonly Policy[];
  /** Whether there may be more nodes of each kind than `nodes` lists. */
  readonly isDynamic: boolean;
  /** The one node that is asked about, if any. */
  readonly focus: string | undefined;
}

type Conf = Pick<SlurmView, 'version' | 'files'>;

export function siteOf(conf: Conf): Site {
  const lines = conf.files?.slurm?.lines;
  const nodes = nodesIn(lines ?? []);
  return {
    version: conf.version,
    lines,
    nodes,
    capacities: capacitiesOf(nodes, conf),
    policies: policiesOf(conf, partitionsIn(lines ?? [], nodes)),
    isDynamic: setting(lines ?? [], 'MaxNodeCount') !== undefined,
    focus: undefined,
  };
}

/** The whole site, with the question put to one node, which slurm.conf need not list. */
export function siteAround(slurm: SlurmView, capacity: Capacity): Site {
  const site = siteOf(slurm);
  const [focus, line] = ownEntry(slurm);
  const listed = site.nodes.get(focus);
  const isAsListed = listed?.where === line.where;
  const nodes = isAsListed ? site.nodes : new Map([...site.nodes, [focus, line]]);
  // The node stands for all of its kind.
  const kind = isAsListed ? site.capacities.get(listed) : undefined;
  const capacities = new Map(
    [...site.capacities].map(([other, own]) => [other, own === kind ? capacity : own]),
  );
  const partitions = partitionsIn(site.lines ?? [], nodes);
  return {
    ...site,
    nodes,
    capacities: capacities.set(line, capacity),
    policies: policiesOf(slurm, partitions.some((one) => one.nodes.has(focus)) ? partitions : []),
    isDynamic: site.isDynamic || !listed,
    focus,
  };
}

/** Only one node and its own partitions. No list of nodes is expanded, so a daemon may ask for it. */
export function siteOfNode(slurm: SlurmView, capacity: Capacity): Site {
  const lines = slurm.files?.slurm?.lines;
  const [focus, line] = ownEntry(slurm);
  return {
    version: slurm.version,
    lines,
    nodes: new Map([[focus, line]]),
    capacities: new Map([[line, capacity]]),
    policies: policiesOf(slurm, partitionsHolding(lines ?? [], focus, line)),
    isDynamic: true,
    focus,
  };
}

export function kindsOf({ capacities }: Site): Capacity[] {
  return [...new Set(capacities.values())];
}

function ownEntry({ nodeName = '', nodeLine }: SlurmView): [string, ConfLine] {
  const [name = UNNAMED] = blaming('NodeName', () => new Hostlist(nodeName).names());
  return [name, nodeLine ?? { where: UNNAMED, text: '', settings: new Map() }];
}

function policiesOf({ files, version }: Conf, partitions: readonly Partition[]): Policy[] {
  const lines = files?.slurm?.lines;
  if (partitions.length === 0) return [policyOf(lines, version)];
  return partitions.map((partition) => policyOf(lines, version, partition));
}

/** A kind is judged by its node with the most memory. */
function capacitiesOf(nodes: ReadonlyMap<string, ConfLine>, { files }: Conf) {
  const samples = new Map<ConfLine, string>();
  nodes.forEach((line, name) => samples.set(line, name));
  const families = groupBy(samples.keys(), ({ settings }) =>
    KIND_KEYS.map((key) => settings.get(key)).join(' '),
  );
  const capacities = new Map<ConfLine, Capacity>();
  for (const family of families.values()) {
    const members = family.map((line) => ({ line, memory: numberIn(line, 'RealMemory') ?? 0 }));
    let kind: { least: number; capacity: Capacity } | undefined;
    for (const { line, memory } of members.sort((a, b) => b.memory - a.memory)) {
      if (!kind || memory < kind.least) {
        const gres = files?.gres && gresOfNode(files.gres.lines, samples.get(line));
        const resolved = blaming(line.where, () => resolveNodeLine(line));
        const capacity = capacityOf(resolved, { gres, ...(files && { files }) });
        kind = { least: memory * (1 - MEMORY_TOLERANCE), capacity };
      }
      capacities.set(line, kind.capacity);
    }
  }
  return capacities;
}
