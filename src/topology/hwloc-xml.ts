import { XMLParser, XMLValidator } from 'fast-xml-parser';
import { IdSet, MAX_ID } from '../ids/id-set.ts';
import type { CpuSet, MachineCpu, NumaId } from '../ids/ids.ts';
import { quote } from '../text.ts';
import { singleNumaNode, type CoreKind, type NumaNode, type Topology } from './topology.ts';

/** The parts of hwloc's XML that we read. Formats 1, 2 and 3 share them. */
interface Element {
  readonly $?: Readonly<Partial<Record<string, string>>>;
  readonly object?: readonly Element[];
  readonly info?: readonly Element[];
  readonly cpukind?: readonly Element[];
}

const CORE_KINDS = new Map<string | undefined, CoreKind>([
  ['IntelCore', 'performance'],
  ['IntelAtom', 'efficiency'],
]);

/** Reads the output of `lstopo --of xml`. Its document order is already the logical order. */
export function parseHwlocXml(text: string): Topology {
  const document = parseDocument(text);
  const objects = descendants(document);
  const ofType = (...types: string[]) => objects.filter((o) => types.includes(typeOf(o)));

  const threads = ofType('PU').map((pu) => osIndex(pu) as MachineCpu);
  const online = IdSet.of(threads);
  if (online.isEmpty) throw new Error('it describes no CPUs (no object of type PU)');
  const setsOf = (...types: string[]) =>
    ofType(...types)
      .map((object) => cpusOf(object).intersect(online))
      .filter((cpus) => !cpus.isEmpty);

  const kinds = (document.cpukind ?? []).map((element) => ({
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
    offline: cpusOf(objects[0] ?? {}, 'complete_cpuset').without(online),
    packages: packages.length > 0 ? packages : [online],
    dies: setsOf('Die'),
    l3Caches: setsOf('L3Cache'),
    cores: cores.map((cpus) => ({ cpus, kind: kinds.find((k) => k.cpus.contains(cpus))?.kind })),
    numaNodes: numaNodes(ofType('NUMANode'), online),
  };
}

function parseDocument(text: string): Element {
  const xml = text.trimStart();
  const verdict = XMLValidator.validate(xml);
  if (verdict !== true) {
    const complete = xml.trimEnd().endsWith('</topology>') || !xml.includes('<topology');
    throw new Error(
      complete
        ? `not valid XML at line ${verdict.err.line}: ${quote(verdict.err.msg)}`
        : 'the XML is cut off: it does not end with </topology>',
    );
  }
  const parser = new XMLParser({
    ignoreAttributes: false,
    attributesGroupName: '$',
    attributeNamePrefix: '',
    processEntities: false,
    isArray: (name, _path, _isLeaf, isAttribute) => !isAttribute && name !== 'topology',
  });
  const { topology } = parser.parse(xml) as { topology?: Element };
  if (!topology) throw new Error('not an hwloc topology: there is no <topology> element');
  const version = topology.$?.version ?? '1.0';
  if (!/^[123]\./.test(version)) {
    throw new Error(`hwloc XML format ${quote(version)} is not supported; formats 1 to 3 are`);
  }
  return topology;
}

/** hwloc gives memory-only nodes the CPUs near them; a CPU's own node is the smallest with it. */
function numaNodes(elements: readonly Element[], online: CpuSet): NumaNode[] {
  if (elements.length === 0) return [singleNumaNode(online)];
  const statesMemory = elements.some((element) => element.$?.local_memory !== undefined);
  const nodes = elements.map((element) => ({
    id: osIndex(element) as NumaId,
    cpus: cpusOf(element),
    memoryMiB: statesMemory
      ? Math.floor(Number(element.$?.local_memory ?? 0) / 2 ** 20)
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

function descendants(element: Element): Element[] {
  return (element.object ?? []).flatMap((child) => [child, ...descendants(child)]);
}

function typeOf({ $ = {} }: Element): string {
  // Format 1 has one type for all caches.
  return $.type === 'Cache' ? `L${$.depth ?? ''}Cache` : ($.type ?? '');
}

function cpusOf(element: Element, attribute = 'cpuset'): CpuSet {
  // "0xf...f" stands for every CPU above those listed, which says nothing about this machine.
  return IdSet.parseMask((element.$?.[attribute] ?? '0').replace(/^0xf\.\.\.f/, '0'));
}

function infoOf(element: Element, name: string): string | undefined {
  return element.info?.find((info) => info.$?.name === name)?.$?.value;
}

function osIndex(element: Element): number {
  const text = element.$?.os_index ?? '';
  if (/^\d+$/.test(text) && Number(text) <= MAX_ID) return Number(text);
  throw new Error(`a ${typeOf(element)} object has os_index ${quote(text)}`);
}
