import { cyclic } from '../base/collections.ts';
import type { DrawnCore, Picture } from '../serve/picture/picture.ts';
import { printable } from '../base/text.ts';
import { JOB_COLOURS, paint } from './colour.ts';
import { table, visibleLength, wrap } from './output.ts';

const INDENT = '  ';

type Row = readonly [label: string, cell: (core: DrawnCore) => string];

/** Draws the cores in Slurm's order, a block for each L3 cache or NUMA node. */
export function drawNode(picture: Picture, width: number, holderLabel = ''): string[] {
  const rows = rowsOf(picture, holderLabel);
  const labels = rows.map(([label]) => label);
  const sentences = (lines: readonly string[], indent = '') =>
    lines.flatMap((line) => wrap(printable(line), width, indent));
  const blocks = picture.blocks.flatMap(({ title, cores, devices }) => {
    const columns = cores.map((core) => rows.map(([, cell]) => cell(core) || '-'));
    const bands = splitToFit(columns, width - INDENT.length - widthOf(labels)).map((band) =>
      table(labels.map((label, row) => [label, ...band.map((column) => column[row] ?? '')])),
    );
    const lines = bands.flatMap((band) => ['', ...band.map((line) => INDENT + line)]).slice(1);
    return ['', ...wrap(title, width), ...lines, ...sentences(devices, INDENT)];
  });
  const notes = sentences(picture.notes);
  return [...sentences(picture.summary), ...blocks, ...(notes.length > 0 ? ['', ...notes] : [])];
}

function rowsOf({ blocks, holders }: Picture, holderLabel: string): Row[] {
  const rows: Row[] = [
    ['machine', (core) => core.machine],
    ['abstract', (core) => core.abstract],
    ['core', (core) => core.core],
  ];
  if (new Set(blocks.flatMap((block) => block.cores.map((core) => core.kind))).size > 1) {
    rows.push(['kind', (core) => core.kind?.charAt(0).toUpperCase() ?? '']);
  }
  const markOf = ([first, ...more]: readonly number[]) => {
    if (first === undefined) return '.';
    if (more.length > 0) return paint('red', '*');
    return paint(cyclic(JOB_COLOURS, first), cyclic(holders, first).mark);
  };
  if (holders.length > 0) {
    rows.push([holderLabel, (core) => core.threads.map((t) => markOf(t.holders)).join()]);
  }
  return rows;
}

function widthOf(cells: readonly string[]): number {
  return Math.max(...cells.map(visibleLength));
}

/** Splits columns into the fewest bands that fit, all of about one length. */
function splitToFit(columns: readonly string[][], room: number): string[][][] {
  const fitting = Math.max(1, Math.floor(room / (widthOf(columns.flat()) + 2)));
  const bands = Math.ceil(columns.length / fitting);
  const length = Math.ceil(columns.length / bands);
  return Array.from({ length: bands }, (_, band) =>
    columns.slice(band * length, (band + 1) * length),
  );
}
