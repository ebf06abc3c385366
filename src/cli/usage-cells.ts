/** CPU and GPU time in the cells of a table. */
import { count, printable } from '../base/text.ts';
import { table } from './output.ts';
import type { Seconds, Usage } from './prometheus/usage.ts';

const HOUR = 3600;
const DAY = 24 * HOUR;
const MAX_NODES = 16;
const GPU_HEADINGS = ['GPUs', 'idle-GPUs'];

/** One unit serves a whole table, so that its largest figure is not lost in the rounding. */
export function usageColumns(rows: readonly Usage[]) {
  const isLarge = rows.some((row) => row.allocatedCpuSeconds >= 10 * HOUR);
  const [unit, scale] = isLarge ? ['hours', HOUR] : ['seconds', 1];
  const hasGpus = rows.some((row) => row.allocatedGpuSeconds);
  const amount = (seconds: Seconds): string => {
    if (seconds === null) return '-';
    const value = seconds / scale;
    return value > 0 && value < 0.05 ? '<0.1' : value.toFixed(1);
  };
  return {
    title: hasGpus ? `CPU-${unit} and GPU-${unit}` : `CPU-${unit}`,
    headings: ['allocated', 'used', 'lost', 'lost%', 'taken', ...(hasGpus ? GPU_HEADINGS : [])],
    cells: (usage: Usage): string[] => [
      ...[usage.allocatedCpuSeconds, usage.usedCpuSeconds, usage.lostCpuSeconds].map(amount),
      lostShare(usage),
      amount(usage.takenCpuSeconds),
      ...(hasGpus ? [usage.allocatedGpuSeconds, usage.idleGpuSeconds].map(amount) : []),
    ],
    cpuTime: (seconds: number): string => `${amount(seconds)} CPU-${unit}`,
  };
}

interface NodeRow extends Usage {
  readonly node: string;
  readonly cpus: string | undefined;
  readonly state?: string;
}

/** A job's time on its first nodes, which should be its worst, and on all together. */
export function tableOfNodes(nodes: readonly NodeRow[], total: Usage): string[] {
  const { title, headings, cells } = usageColumns([total]);
  const hasStates = nodes.some(({ state }) => state);
  const rows = nodes
    .slice(0, MAX_NODES)
    .map((row) =>
      [row.node, ...cells(row), row.state ?? [], row.cpus ?? '-'].flat().map(printable),
    );
  const more = nodes.length - rows.length;
  return [
    `${title} on ${count(nodes.length, 'node')}:`,
    ...table([
      ['node', ...headings, ...(hasStates ? ['state'] : []), 'CPUs'],
      ...rows,
      ...(nodes.length > 1 ? [['(all)', ...cells(total)]] : []),
    ]).map((line) => `  ${line}`),
    ...(more > 0 ? [`  --json also has the ${count(more, 'node')} that lost the least.`] : []),
    ...(nodes.some((node) => node.usedCpuSeconds === null)
      ? ['', '"used" leaves out the nodes whose kernel did not count it.']
      : []),
  ];
}

function lostShare({ allocatedCpuSeconds: allocated, lostCpuSeconds: lost }: Usage): string {
  return lost === null || allocated === 0 ? '-' : `${Math.round((100 * lost) / allocated)}%`;
}

export function duration(seconds: number): string {
  if (seconds < 120) return `${Math.ceil(seconds)} s`;
  if (seconds < 2 * HOUR) return `${Math.round(seconds / 60)} min`;
  if (seconds < 2 * DAY) return `${(seconds / HOUR).toFixed(1)} h`;
  return `${(seconds / DAY).toFixed(1)} days`;
}
