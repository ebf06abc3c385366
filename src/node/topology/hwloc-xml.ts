import { IdSet, MAX_ID } from '../ids/id-set.ts';
import type { CpuSet, MachineCpu, NumaId } from '../ids/ids.ts';
import { quote } from '../../base/text.ts';
import type { DeviceReport } from './devices.ts';
import { devicesInXml } from './hwloc-devices.ts';
import { cpusOf, infoOf, parseElements, type Element } from './hwloc-elements.ts';
import { singleNumaNode, type CoreKind, type NumaNode, type Topology } from './topology.ts';

const CORE_KINDS = new Map<string | undefined, CoreKind>([
  ['IntelCore', 'performance'],
  ['IntelAtom', 'efficiency'],
]);

/** Reads the output of `lstopo --of xml`. Its document order is already the logical order. */
export function parseHwlocXml(text: string): { topology: Topology; inXml: DeviceReport } {
  const elements = parseElements(text);
  const topology = topologyOf(elements);
  return { topology, inXml: devicesInXml(elements, topology) };
}

function topologyOf(elements: readonly Element[]): Topology {
  const named = (name: string) => elements.filter((element) => element.name === name);
  const objects = named('object');
  const ofType = (...types: string[]) => objects.filter((o) => types.includes(typeOf(o)));

  const threads = ofType('PU').map((pu) => osIndex(pu) as MachineCpu);
  const online = IdSet.of(threads);
  if (online.isEmpty) throw new Error('it describes no CPUs (no object of type PU)');
  const setsOf = (...types: string[]) =>
    ofType(...types)
      .map((object) => cpusOf(object).intersect(online))
      .filter((cpus) => !cpus.isEmpty);

  const kinds = named('cpukind').map((element) => ({
    cpus: cpusOf(element),
    kind: CORE_KINDS.get(infoOf(element, 'CoreType')),
  }));
  const cores = setsOf('Core');
  if (!IdSet.union(cores).equals(online)) {
    throw new Error('some CPUs belong to no Core object; export it again without filters');
  }
  const packages = setsOf('Package', 'Socket');
  return {
    online,
    offline: IdSet.union(ofType('Machine').map((root) => cpusOf(root, 'complete_cpuset'))).without(
      online,
    ),
    packages: packages.length > 0 ? packages : [online],
    dies: setsOf('Die'),
    l3Caches: setsOf('L3Cache'),
    cores: cores.map((cpus) => ({ cpus, kind: kinds.find((k) => k.cpus.contains(cpus))?.kind })),
    numaNodes: numaNodes(ofType('NUMANode'), online),
  };
}

/** hwloc gives memory-only nodes the CPUs near them; a CPU's own node is the smallest with it. */
function numaNodes(elements: readonly Element[], online: CpuSet): NumaNode[] {
  if (elements.length === 0) return [singleNumaNode(online)];
  const statesMemory = elements.some((element) => element.attributes.local_memory !== undefined);
  const nodes = elements.map((element) => ({
    id: osIndex(element) as NumaId,
    cpus: cpusOf(element),
    memoryMiB: statesMemory
      ? Math.floor(Number(element.attributes.local_memory ?? 0) / 2 ** 20)
      : undefined,
    distances: new Map<NumaId, number>(),
  }));
  let unclaimed = online;
  for (const node of nodes.toSorted((a, b) => a.cpus.size - b.cpus.size || a.id - b.id)) {
    node.cpus = node.cpus.intersect(unclaimed);
    unclaimed = unclaimed.without(node.cpus);
  }
  return nodes.sort((a, b) => a.id - b.id);
}

function typeOf({ attributes: { type = '', depth = '' } }: Element): string {
  // Format 1 has one type for all caches.
  return type === 'Cache' ? `L${depth}Cache` : type;
}

function osIndex(element: Element): number {
  const text = element.attributes.os_index ?? '';
  if (/^\d+$/.test(text) && Number(text) <= MAX_ID) return Number(text);
  throw new Error(`a ${typeOf(element)} object has os_index ${quote(text)}`);
}
