import { rememberingEach } from '../../base/collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { AbstractCore } from '../ids/ids.ts';
import { blaming, Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';
import { recordKind, type ConfLine } from './conf-syntax.ts';
import { Hostlist } from './hostlist.ts';

/** Slurm's own limit on the files of one line. */
const MAX_FILES = 1024;

/** One `Name=gpu` line of gres.conf. */
export interface GpuRecord {
  readonly line: ConfLine;
  readonly type: string | undefined;
  /** The files of each device: one, or all of `MultipleFiles`. */
  readonly devices: readonly (readonly string[])[];
  readonly count: number | undefined;
  readonly cores: IdSet<AbstractCore> | undefined;
  readonly links: string | undefined;
}

export interface GresConf {
  /** In lower case; undefined where it is off. */
  readonly autoDetect: { readonly mode: string; readonly line: ConfLine } | undefined;
  /** In Slurm's order: those without a NodeName come first. */
  readonly gpus: readonly GpuRecord[];
  /** All that hold for the node, in the file's order. */
  readonly lines: readonly ConfLine[];
}

export const NO_GRES: GresConf = { autoDetect: undefined, gpus: [], lines: [] };

const nodesOf = rememberingEach(({ settings, where }: ConfLine) =>
  blaming(where, () => new Hostlist(settings.get('nodename') ?? '')),
);

/** What gres.conf says of one node. With no name for the node, every line applies. */
export function gresOfNode(lines: readonly ConfLine[], node: string | undefined): GresConf {
  const own = lines.filter(
    (line) => node === undefined || !line.settings.has('nodename') || nodesOf(line).includes(node),
  );
  const nameless = own.find(({ settings }) => settings.has('file') && !settings.get('name'));
  if (nameless) {
    throw new Problem(
      'unreadable-input',
      `${nameless.where}: the line needs a Name, such as Name=gpu`,
    );
  }
  const line = own.find(detectsForNode) ?? own.findLast((l) => recordKind(l) === 'autodetect');
  const mode = line?.settings.get('autodetect')?.toLowerCase() ?? 'off';
  const isNamed = ({ settings }: ConfLine) => Number(settings.has('nodename'));
  return {
    autoDetect: line && mode !== 'off' ? { mode, line } : undefined,
    gpus: linesNaming(own, 'gpu')
      .sort((a, b) => isNamed(a) - isNamed(b))
      .map((record) => blaming(record.where, () => parseRecord(record))),
    lines: own,
  };
}

/** On a line that starts with Name, Slurm passes over AutoDetect. */
export function detectsForNode(line: ConfLine): boolean {
  return recordKind(line) === 'nodename' && line.settings.has('autodetect');
}

export function linesNaming(lines: readonly ConfLine[], name: string): ConfLine[] {
  return lines.filter(({ settings }) => settings.get('name')?.toLowerCase() === name);
}

/** Every device file of a line, of whatever resource. */
export function filesOf({ settings, where }: ConfLine): string[] {
  const list = settings.get('file') ?? settings.get('files') ?? settings.get('multiplefiles');
  return blaming(where, () => filesIn(list ?? ''));
}

function parseRecord(line: ConfLine): GpuRecord {
  const get = (key: string, alias = key) => line.settings.get(key) ?? line.settings.get(alias);
  const [file, multiple, cores] = [
    get('file', 'files'),
    get('multiplefiles'),
    get('cores', 'cpus'),
  ];
  if (file !== undefined && multiple !== undefined) {
    throw new Error('File and MultipleFiles exclude each other');
  }
  const count = get('count');
  return {
    line,
    type: get('type'),
    devices: multiple === undefined ? filesIn(file ?? '').map((one) => [one]) : [filesIn(multiple)],
    count: count === undefined ? undefined : parseCount(count),
    cores: cores
      ? blaming('Cores', () => IdSet.parse(cores.replace(/^\[(.*)]$/, '$1')))
      : undefined,
    links: get('links', 'link'),
  };
}

function filesIn(text: string): string[] {
  const list = new Hostlist(text);
  if (list.size > MAX_FILES) throw new Error(`${quote(text)} lists more than ${MAX_FILES} files`);
  return list.names();
}

export function parseCount(text: string): number {
  const [, digits, suffix = ''] = /^(\d+)([kmgtp])?$/i.exec(text) ?? [];
  if (digits === undefined) throw new Error(`${quote(text)} is not a count`);
  return Number(digits) * 1024 ** (suffix ? 'kmgtp'.indexOf(suffix.toLowerCase()) + 1 : 0);
}
