/**
 * What we ask Prometheus. Each run's counters begin at zero and never reset, so the highest sample
 * is its total. `increase()` would miss what came before the first scrape, and extrapolate.
 */
import { Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';

export const METRICS = {
  allocated: 'affinityd_job_allocated_cpu_seconds_total',
  used: 'affinityd_job_used_cpu_seconds_total',
  lost: 'affinityd_job_lost_cpu_seconds_total',
  held: 'affinityd_job_finding_seconds_total',
  end: 'affinityd_job_end_timestamp_seconds',
} as const;

export type Figure = keyof typeof METRICS;

/** Together these name one run of a job on one node. */
export const RUN_LABELS = ['instance', 'slurm_job', 'started'] as const;

export interface Sample {
  readonly labels: Readonly<Partial<Record<string, string>>>;
  readonly value: number;
}

/** Answers an instant query at a time, which is in seconds since 1970. */
export type Ask = (query: string, time: number) => Promise<Sample[]>;

export interface Window {
  readonly from: number;
  readonly to: number;
}

/** The highest sample in the window of each series that `selector` picks. */
export function highest(ask: Ask, figure: Figure, { from, to }: Window, selector = '') {
  return ask(`max_over_time(${METRICS[figure]}${selector}[${Math.ceil(to - from)}s])`, to);
}

/** Picks the series whose `label` is one of `values`, which stay text whatever they hold. */
export function among(label: string, values: Iterable<string>): string {
  const literals = [...new Set(values)].map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return `{${label}=~${JSON.stringify(literals.join('|'))}}`;
}

/** Picks a job by an id that squeue shows. A step stands for its job. */
export function selectorOfJob(id: string): string {
  const [, job, part] = /^(\d{1,10}([_+]\d{1,10})?)(?:\.\w{1,20})?$/.exec(id) ?? [];
  if (job === undefined) {
    throw new Problem('bad-request', `${quote(id)} is not a job id such as 12, 12_5 or 14+1`);
  }
  return among(part === undefined ? 'slurm_job' : 'squeue_id', [job]);
}
