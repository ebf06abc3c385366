/** CPU time in the cells of a table. */
import type { Seconds, Usage } from './prometheus/runs.ts';

const HOUR = 3600;

export interface Unit {
  readonly name: string;
  readonly seconds: number;
}

/** One unit for a whole table, in which its largest figure is not lost in the rounding. */
export function unitFor(rows: readonly Usage[]): Unit {
  return rows.some((row) => row.allocatedCpuSeconds >= 10 * HOUR)
    ? { name: 'CPU-hours', seconds: HOUR }
    : { name: 'CPU-seconds', seconds: 1 };
}

export function amount(seconds: Seconds, unit: Unit): string {
  if (seconds === null) return '-';
  const value = seconds / unit.seconds;
  return value > 0 && value < 0.05 ? '<0.1' : value.toFixed(1);
}

export const USAGE_HEADINGS = ['allocated', 'used', 'lost', 'lost%'];

export function usageCells(usage: Usage, unit: Unit): string[] {
  const { allocatedCpuSeconds: allocated, usedCpuSeconds: used, lostCpuSeconds: lost } = usage;
  const share = lost === null || allocated === 0 ? '-' : `${Math.round((100 * lost) / allocated)}%`;
  return [amount(allocated, unit), amount(used, unit), amount(lost, unit), share];
}
