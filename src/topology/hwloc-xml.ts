import { SaxesParser } from 'saxes';
import { IdSet, MAX_ID } from '../ids/id-set.ts';
import type { CpuSet, MachineCpu, NumaId } from '../ids/ids.ts';
import { messageOf } from '../problem.ts';
import { quote } from '../text.ts';
import { singleNumaNode, type CoreKind, type NumaNode, type Topology } from './topology.ts';

interface Element {
  readonly name: string;
  readonly attributes: Readonly<Partial<Record<string, string>>>;
  readonly parent: Element | undefined;
  readonly children: Element[];
}

const CORE_KINDS = new Map<string | undefined, CoreKind>([
  ['IntelCore', 'performance'],
  ['IntelAtom', 'efficiency'],
]);

/** Reads the output of `lstopo --of xml`. Its document order is already the logical order. */
export function parseHwlocXml(text: string): Topology {
  const elements = parseElements(text);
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

/** Every element, in document order. */
function parseElements(text: string): Element[] {
  const elements: Element[] = [];
  let open: Element | undefined;
  const parser = new SaxesParser();
  parser.on('opentag', ({ name, attributes }) => {
    const element = { name, attributes, parent: open, children: [] };
    open?.children.push(element);
    elements.push((open = element));
  });
  parser.on('closetag', () => (open = open?.parent));
  try {
    parser.write(text.trimStart()).close();
  } catch (error) {
    const cutOff = elements.length > 0 && !text.includes('</topology>');
    const cause = cutOff ? 'it is cut off before </topology>' : messageOf(error);
    throw new Error(`not valid XML: ${cause}`, { cause: error });
  }

  const [root] = elements;
  if (root?.name !== 'topology') throw new Error('not from hwloc: it has no <topology> element');
  const version = root.attributes.version ?? '1.0';
  if (!/^[123]\./.test(version)) {
    throw new Error(`hwloc XML format ${quote(version)} is not supported; formats 1 to 3 are`);
  }
  return elements;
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

function cpusOf(element: Element, attribute = 'cpuset'): CpuSet {
  // "0xf...f" stands for every CPU above those listed, which says nothing about this machine.
  return IdSet.parseMask((element.attributes[attribute] ?? '0').replace(/^0xf\.\.\.f/, '0'));
}

function infoOf(element: Element, name: string): string | undefined {
  return element.children.find((child) => child.name === 'info' && child.attributes.name === name)
    ?.attributes.value;
}

function osIndex(element: Element): number {
  const text = element.attributes.os_index ?? '';
  if (/^\d+$/.test(text) && Number(text) <= MAX_ID) return Number(text);
  throw new Error(`a ${typeOf(element)} object has os_index ${quote(text)}`);
}
