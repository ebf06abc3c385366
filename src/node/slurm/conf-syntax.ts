import { dirname, resolve } from 'node:path';
import { blaming, messageOf, Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';

/** Bounds what files that include each other many times over can cost. */
const MAX_INCLUDES = 1000;
const MAX_INCLUDED_MIB = 64;

/** Values by lower-cased key, in the order written. */
export type Settings = ReadonlyMap<string, string>;

/** One logical line of slurm.conf, gres.conf or cgroup.conf. */
export interface ConfLine {
  /** `file:line`, for messages. */
  readonly where: string;
  /** As written, without its comment. */
  readonly text: string;
  readonly settings: Settings;
}

export type ReadText = (path: string) => Promise<string>;

/** Reads a file in Slurm's configuration syntax, with what it includes. */
export async function readConf(path: string, read: ReadText, cluster = ''): Promise<ConfLine[]> {
  const lines: ConfLine[] = [];
  let includes = 0;
  let characters = 0;

  async function add(file: string, content: string, parents: readonly string[]): Promise<void> {
    for (const { number, text } of logicalLines(content)) {
      const where = `${file}:${number}`;
      const target = /^include\s+(\S+)/i.exec(text)?.[1];
      if (target === undefined) {
        const settings = blaming(where, () => parseSettings(text));
        cluster = settings.get('clustername') ?? cluster;
        if (settings.size > 0) lines.push({ where, text, settings });
        continue;
      }
      const refuse = (cause: string) => new Problem('unreadable-input', `${where}: ${cause}`);
      const included = resolve(dirname(path), target.replaceAll('%c', cluster.toLowerCase()));
      if (parents.includes(included)) throw refuse(`${quote(target)} includes itself`);
      if (++includes > MAX_INCLUDES) throw refuse(`more than ${MAX_INCLUDES} files are included`);
      const body = await read(included).catch((error: unknown) => {
        throw refuse(messageOf(error));
      });
      if ((characters += body.length) > MAX_INCLUDED_MIB * 2 ** 20) {
        throw refuse(`more than ${MAX_INCLUDED_MIB} MiB are included`);
      }
      await add(included, body, [...parents, included]);
    }
  }

  await add(path, await read(path), [resolve(path)]);
  return lines;
}

/** Reads the `Key=Value` pairs of one line. */
export function parseSettings(text: string): Settings {
  const settings = new Map<string, string>();
  const pair = /\s*([\w.]+)\s*[-+*/]?=\s*(?:"([^"]*)"(?!\S)|(\S*))\s*/y;
  const line = text.trim();
  for (let at = 0; at < line.length; at = pair.lastIndex) {
    const [, key, quoted, bare] = pair.exec(line) ?? [];
    if (key === undefined) throw new Error(`expected Key=Value, found ${quote(line.slice(at))}`);
    if (/^(node)?name$/i.test(key) && quoted?.includes('=')) {
      throw new Error(`the quotes of ${key} take in other keys: ${quote(quoted)}`);
    }
    settings.set(key.toLowerCase(), quoted ?? bare ?? '');
  }
  return settings;
}

/** Cuts comments, then joins continued lines, then drops escapes: Slurm's order. */
export function* logicalLines(content: string) {
  let pending: string[] = [];
  const physicalLines = [...content.split(/\r\n?|\n/), ''];
  for (const [index, physical] of physicalLines.entries()) {
    const code = physical
      .replace(/\\.|#.*/gs, (token) => (token.startsWith('#') ? '' : token))
      .trimEnd();
    const continues = code.replace(/\\./g, '').endsWith('\\');
    pending.push(continues ? code.slice(0, -1) : code);
    if (continues) continue;
    const text = pending.join('').replace(/\\(.)/g, '$1');
    yield { number: index + 2 - pending.length, length: pending.length, text };
    pending = [];
  }
}

/** The kind of record that a line is, which its first key decides. */
export function recordKind(line: ConfLine): string | undefined {
  const [first] = line.settings.keys();
  return first;
}

/** The words of a comma-separated value, in lower case. */
export function wordsOf(value = ''): Set<string> {
  const words = value
    .toLowerCase()
    .split(',')
    .map((word) => word.trim());
  return new Set(words.filter((word) => word !== ''));
}
