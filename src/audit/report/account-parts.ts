/** A job's account and timeline in the words that every report uses. */
import type { Phase } from '../../jobs/model/timeline.ts';
import type { Usage } from '../../jobs/model/usage.ts';

const PARTS = [
  ['used', 'usedCpuSeconds', 'used'],
  ['taken', 'takenCpuSeconds', 'taken by something outside the job'],
  ['stranded', 'strandedCpuSeconds', 'idle while its threads waited for a CPU'],
  ['idle', 'idleCpuSeconds', 'idle'],
  ['unknown', 'unknownCpuSeconds', 'not measured'],
] as const;

export interface AccountPart {
  readonly name: (typeof PARTS)[number][0];
  readonly words: string;
  readonly cpuSeconds: number;
  /** Of the time held. */
  readonly share: number;
}

/** Those that round to at least 1%. */
export function partsOf(usage: Usage): AccountPart[] {
  return PARTS.map(([name, field, words]) => {
    const cpuSeconds = usage[field] ?? 0;
    return { name, words, cpuSeconds, share: Math.min(1, cpuSeconds / usage.allocatedCpuSeconds) };
  }).filter(({ share }) => share >= 0.005);
}

export function percent(share: number): string {
  return `${Math.round(100 * share)}%`;
}

const PHASES: Record<Phase['kind'], string> = {
  busy: 'busy',
  'partly-busy': 'partly busy',
  serial: 'one CPU busy',
  idle: 'idle',
  'piled-up': 'piled up',
  oversubscribed: 'oversubscribed',
  disturbed: 'disturbed from outside',
  suspended: 'suspended',
  unknown: 'not measured',
};

export const TIMELINE_HEADINGS = ['from', 'for', 'phase', 'CPUs used', 'busiest program'];

/** A row for each phase that lasted a second. The last cell is the user's text. */
export function timelineRows(timeline: readonly Phase[]): string[][] {
  let end = 0;
  return timeline.flatMap(({ kind, seconds, usedCpuSeconds, program = '-' }) => {
    const start = end;
    end += seconds;
    const used = kind === 'unknown' ? '-' : (usedCpuSeconds / seconds).toFixed(1);
    return seconds < 1 ? [] : [[asTime(start), asTime(seconds), PHASES[kind], used, program]];
  });
}

/** As squeue prints a time. */
export function asTime(seconds: number): string {
  const whole = Math.round(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const pad = (amount: number) => String(amount).padStart(2, '0');
  return `${hours > 0 ? `${hours}:${pad(minutes)}` : minutes}:${pad(whole % 60)}`;
}
