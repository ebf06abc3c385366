/** Slurm's files with edits made in memory, for one node or for some. No file is ever changed. */
import { groupBy } from '../../base/collections.ts';
import { placeOf, withSettings, type Changes } from './conf-edit.ts';
import { parseSettings, recordKind, wordsOf, type ConfLine } from './conf-syntax.ts';
import { gresOfNode } from './gres-conf.ts';
import { compressHosts, Hostlist } from './hostlist.ts';
import { resolveNodeLine, type NodeLine } from './node-line.ts';
import type { SlurmView } from './numbering.ts';
import { records, setting, type SlurmFiles } from './slurm-conf.ts';

export type FileKind = keyof SlurmFiles;
const FILE_KINDS = ['slurm', 'gres', 'cgroup'] as const;
/** These have an entry for each node of their line. */
const LISTS = ['NodeHostname', 'NodeAddr', 'BcastAddr', 'Port'];

export interface LineEdit {
  readonly line: ConfLine;
  readonly into: (text: string) => readonly string[];
  /** Without it, other nodes that share the line keep it as it is. */
  readonly forAll?: boolean;
}

export type Edit = LineEdit | { readonly file: FileKind; readonly add: readonly string[] };

export interface LineChange {
  /** Undefined for a node line that is in no file. */
  readonly file: string | undefined;
  /** Undefined for lines that go at the file's end. */
  readonly line: number | undefined;
  readonly before: string | undefined;
  readonly after: readonly string[];
}

/** The edit that sets these keys of a line, and drops a line that has no key left. */
export function change(line: ConfLine, changes: Changes, forAll = false): LineEdit {
  return { line, forAll, into: (text) => [withSettings(text, changes) || []].flat() };
}

export function removal(line: ConfLine, forAll = false): LineEdit {
  return { line, forAll, into: () => [] };
}

export class Draft {
  /** `nodes` is the host list that the edits are for. */
  constructor(
    readonly slurm: SlurmView,
    readonly nodes = slurm.nodeName,
  ) {}

  /** The nodes besides ours that a line of slurm.conf or gres.conf holds for. */
  othersOn(line?: ConfLine): string[] {
    if (this.nodes === undefined) return [];
    const own = new Set(namesIn(this.nodes));
    const lines = line?.settings.has('nodename')
      ? [line]
      : records(this.slurm.files?.slurm?.lines ?? [], 'nodename');
    return lines
      .flatMap(({ settings }) => namesIn(settings.get('nodename')))
      .filter((name) => !own.has(name));
  }

  /** Makes a line that is added to gres.conf hold for our nodes alone. */
  ownLine(text: string): string {
    return this.nodes === undefined ? text : `NodeName=${this.nodes} ${text}`;
  }

  /** No two of the edits may be of one line. */
  with(edits: readonly Edit[]): Draft {
    const { slurm } = this;
    const replaced = new Map(
      edits.flatMap((edit) => ('line' in edit ? [[keyOf(edit.line), this.#apply(edit)]] : [])),
    );
    this.#keepGpuOrder(edits, replaced);
    const files = { ...slurm.files };
    for (const kind of FILE_KINDS) {
      const added = edits.flatMap((edit) => ('add' in edit && edit.file === kind ? edit.add : []));
      const file = files[kind];
      if (!file && added.length === 0) continue;
      const beside = files.slurm?.path.replace(/[^/]*$/, '') ?? '';
      const old = file ?? { path: `${beside}${kind}.conf`, lines: [], isFragment: true };
      const { path, lines } = old;
      const kept = lines.flatMap((line) => replaced.get(keyOf(line)) ?? line);
      files[kind] = { ...old, lines: [...kept, ...added.map((text) => lineOf(path, text))] };
    }
    const nodeLine = this.#nodeLineAfter(replaced);
    const gres = files.gres ? gresOfNode(files.gres.lines, this.#name) : slurm.gres;
    const edited = { ...slurm, files, nodeLine, gres };
    const [before, after] = [parametersIn(slurm), parametersIn(edited)];
    const parameters = before === after ? slurm.parameters : wordsOf(after);
    return new Draft({ ...edited, parameters }, this.nodes);
  }

  /** By the lines of the earlier draft. */
  changesSince({ slurm: earlier }: Draft): LineChange[] {
    const changes = FILE_KINDS.flatMap((kind) => {
      const [was, is] = [earlier, this.slurm].map(({ files }) =>
        groupBy(files?.[kind]?.lines ?? [], ({ where }) => where),
      );
      return [...new Set([...(was?.keys() ?? []), ...(is?.keys() ?? [])])].flatMap((where) => {
        const [before, after] = [was, is].map((lines) => (lines?.get(where) ?? []).map(textOf));
        return changeAt(where, before ?? [], after ?? []);
      });
    });
    const [was, is] = [earlier.nodeLine, this.slurm.nodeLine];
    const isListed = earlier.files?.slurm?.lines.some(({ where }) => where === was?.where);
    if (!was || !is || isListed || was.text === is.text) return changes;
    const { file, line } = placeOf(was);
    return [{ file, line, before: textOf(was), after: [textOf(is)] }, ...changes];
  }

  /** One node that stands for all of ours. */
  get #name(): string | undefined {
    return namesIn(this.slurm.nodeName)[0];
  }

  #apply({ line, into, forAll }: LineEdit): ConfLine[] {
    const isGiven = line.where === this.slurm.nodeLine?.where && !placeOf(line).file;
    const others = forAll || isGiven ? [] : this.othersOn(line);
    const texts = others.length === 0 ? into(line.text) : this.#split(line, others, into);
    return texts.map((text) => lineOf(line.where, text));
  }

  #split(line: ConfLine, others: readonly string[], into: LineEdit['into']): string[] {
    const listed = namesIn(line.settings.get('nodename'));
    const theirs = new Set(others);
    const own = listed.length > 0 ? listed.filter((n) => !theirs.has(n)) : namesIn(this.nodes);
    return [onlyFor(line, others), ...into(onlyFor(line, own))];
  }

  /** Slurm numbers the GPUs of lines without a NodeName first. If one gets a name, all need one. */
  #keepGpuOrder(edits: readonly Edit[], replaced: Map<string, ConfLine[]>): void {
    const nameless = (this.slurm.gres?.gpus ?? [])
      .map(({ line }) => line)
      .filter((line) => recordKind(line) === 'name');
    const isOwn = (edit: Edit) => 'line' in edit && !edit.forAll && nameless.includes(edit.line);
    const others = edits.some(isOwn) ? this.othersOn() : [];
    if (others.length === 0) return;
    for (const line of nameless.filter((one) => !replaced.has(keyOf(one)))) {
      const text = onlyFor(line, [...others, ...namesIn(this.nodes)]);
      replaced.set(keyOf(line), [lineOf(line.where, text)]);
    }
  }

  #nodeLineAfter(replaced: ReadonlyMap<string, ConfLine[]>): NodeLine | undefined {
    const old = this.slurm.nodeLine;
    const line = old && replaced.get(keyOf(old))?.at(-1);
    if (!old || !line) return old;
    const written = parseSettings(old.text);
    const inherited = [...old.settings].filter(([key]) => !written.has(key));
    const settings = new Map([...line.settings, ...inherited, ...line.settings]);
    return resolveNodeLine({ ...line, settings });
  }
}

const keyOf = ({ where, text }: ConfLine) => `${where} ${text}`;
const namesIn = (list = '') => new Hostlist(list).names();
const textOf = ({ text }: ConfLine) => text.trim().replace(/[#\\]/g, '\\$&');

function lineOf(where: string, text: string): ConfLine {
  return { where, text, settings: parseSettings(text) };
}

function changeAt(where: string, before: string[], after: string[]): LineChange[] {
  if (before.join('\n') === after.join('\n')) return [];
  const { file = where, line } = placeOf({ where });
  return [{ file, line, before: before.join('\n') || undefined, after }];
}

function parametersIn({ files, nodeLine }: SlurmView): string {
  const ofCluster = setting(files?.slurm?.lines ?? [], 'SlurmdParameters');
  return [ofCluster, nodeLine?.settings.get('parameters')].join();
}

/** The line for only some of its nodes, each with its own address and port. */
function onlyFor({ text, settings }: ConfLine, names: readonly string[]): string {
  const NodeName = compressHosts(names);
  if (!settings.has('nodename')) return `NodeName=${NodeName} ${text.trim()}`;
  const places = new Map(namesIn(settings.get('nodename')).map((name, place) => [name, place]));
  const lists = LISTS.flatMap((key): [string, string][] => {
    const value = settings.get(key.toLowerCase()) ?? '';
    const entries = namesIn(key === 'Port' ? value.replace(/^[\d,-]+$/, '[$&]') : value);
    if (entries.length < 2) return [];
    const own = namesIn(NodeName).map((name) => entries[places.get(name) ?? 0] ?? '');
    const short = compressHosts(own);
    return [[key, namesIn(short).join() === own.join() ? short : own.join()]];
  });
  return withSettings(text, { NodeName, ...Object.fromEntries(lists) });
}
