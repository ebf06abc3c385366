import type { CpuSet } from '../ids/ids.ts';
import type { Machine } from '../slurm/machine.ts';
import { formatGeometry } from '../slurm/node-line.ts';
import { count } from '../text.ts';
import { numaTitle, sectionsOf, sectionTitle } from '../topology/sections.ts';
import { table, wrap } from './output.ts';

const INDENT = '  ';

/** One line of each block, with a cell for each core. */
export interface Row {
  readonly label: string;
  readonly cell: (core: CpuSet) => string;
}

export function describeNode({ topology, numbering, slurm }: Machine, width: number): string[] {
  const { packages, numaNodes, cores, online, offline } = topology;
  const counts = [
    count(packages.length, 'package'),
    count(numaNodes.length, 'NUMA node'),
    count(cores.length, 'core'),
    count(online.size, 'CPU'),
  ];
  const sentences = [
    counts.join(', ') + (offline.isEmpty ? '' : ` (offline: ${offline})`),
    `Slurm ${slurm.version}: ${formatGeometry(numbering.geometry)}`,
  ];
  if (!numbering.hardware.regular) {
    sentences.push(
      "Slurm's numbering is irregular here: its ids do not match the online CPUs one to one.",
    );
  }
  return sentences.flatMap((sentence) => wrap(sentence, width));
}

/** Draws the cores in Slurm's order, a block for each L3 cache or NUMA node. */
export function drawNode(machine: Machine, width: number, moreRows: readonly Row[] = []): string[] {
  const rows = [...idRows(machine), ...moreRows];
  const labels = rows.map((row) => row.label);
  const blocks = sectionsOf(machine.topology).flatMap((section) => {
    const columns = section.cores.map((core) => rows.map((row) => row.cell(core.cpus) || '-'));
    const bands = splitToFit(columns, width - INDENT.length - widthOf(labels)).map((band) =>
      table(labels.map((label, row) => [label, ...band.map((column) => column[row] ?? '')])),
    );
    const lines = bands.flatMap((band) => ['', ...band.map((line) => INDENT + line)]).slice(1);
    return ['', ...wrap(sectionTitle(section), width), ...lines];
  });
  const memoryOnly = machine.topology.numaNodes.filter((node) => node.cpus.isEmpty).map(numaTitle);
  return memoryOnly.length === 0
    ? blocks
    : [...blocks, '', ...wrap(`Without CPUs: ${memoryOnly.join(', ')}`, width)];
}

function idRows({ topology, numbering }: Machine): Row[] {
  const rows: Row[] = [
    { label: 'machine', cell: String },
    { label: 'abstract', cell: (core) => String(numbering.toAbstract(core)) },
    { label: 'core', cell: (core) => String(numbering.coresOf(numbering.toAbstract(core))) },
  ];
  const kinds = new Map(
    topology.cores.map(({ cpus, kind }) => [cpus, kind?.charAt(0).toUpperCase()]),
  );
  if (new Set(kinds.values()).size > 1)
    rows.push({ label: 'kind', cell: (core) => kinds.get(core) ?? '' });
  return rows;
}

function widthOf(cells: readonly string[]): number {
  return Math.max(...cells.map((cell) => cell.length));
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
