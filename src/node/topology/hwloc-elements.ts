import { SaxesParser } from 'saxes';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import { messageOf } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';

export interface Element {
  readonly name: string;
  readonly attributes: Readonly<Partial<Record<string, string>>>;
  readonly parent: Element | undefined;
  readonly children: Element[];
}

/** Every element, in document order. */
export function parseElements(text: string): Element[] {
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

export function cpusOf(element: Element, attribute = 'cpuset'): CpuSet {
  // "0xf...f" stands for every CPU above those listed, which says nothing about this machine.
  return IdSet.parseMask((element.attributes[attribute] ?? '0').replace(/^0xf\.\.\.f/, '0'));
}

export function infoOf(element: Element, name: string): string | undefined {
  return element.children.find((child) => child.name === 'info' && child.attributes.name === name)
    ?.attributes.value;
}
