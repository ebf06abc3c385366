/** The times that add up over runs, nodes and jobs. */
import { sum } from '../../base/collections.ts';
import type { Order } from './groupings.ts';

/** Seconds, or null for what nobody counted. */
export type Seconds = number | null;

/** In the order of the columns of CSV, to whose end a new one is added. */
export const TIMES = [
  'allocatedCpuSeconds',
  'usedCpuSeconds',
  'lostCpuSeconds',
  'takenCpuSeconds',
  'allocatedGpuSeconds',
  'idleGpuSeconds',
] as const;

type Time = (typeof TIMES)[number];

export interface Usage extends Readonly<Record<Time, Seconds>> {
  readonly allocatedCpuSeconds: number;
}

export function usageFrom(secondsOf: (time: Time) => Seconds): Usage {
  return {
    allocatedCpuSeconds: secondsOf('allocatedCpuSeconds') ?? 0,
    usedCpuSeconds: secondsOf('usedCpuSeconds'),
    lostCpuSeconds: secondsOf('lostCpuSeconds'),
    takenCpuSeconds: secondsOf('takenCpuSeconds'),
    allocatedGpuSeconds: secondsOf('allocatedGpuSeconds'),
    idleGpuSeconds: secondsOf('idleGpuSeconds'),
  };
}

export function totalOf(parts: readonly Usage[]): Usage {
  return usageFrom((time) => sumKnown(parts.map((part) => part[time])));
}

/** To the millisecond, and null if none is known. */
export function sumKnown(values: readonly Seconds[]): Seconds {
  const known = values.filter((value) => value !== null);
  return known.length === 0 ? null : Math.round(sum(known) * 1000) / 1000;
}

const RANKED: Record<Order, Time> = {
  lost: 'lostCpuSeconds',
  taken: 'takenCpuSeconds',
  'idle-gpus': 'idleGpuSeconds',
};

export function worstFirst(a: Usage, b: Usage, order: Order = 'lost'): number {
  const more = (time: Time) => (b[time] ?? 0) - (a[time] ?? 0);
  return more(RANKED[order]) || more('lostCpuSeconds') || more('allocatedCpuSeconds');
}
