/**
 * What we ask Prometheus. Each run's counters begin at zero and never reset, so the highest sample
 * is its total. `increase()` would miss what came before the first scrape, and extrapolate.
 */
import { Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';

export const METRICS = {
  allocated: 'affinityd_job_allocated_cpu_seconds_total',
  used: 'affinityd_job_used_cpu_seconds_total',
  taken: 'affinityd_job_taken_cpu_seconds_total',
  lost: 'affinityd_job_lost_cpu_seconds_total',
  held: 'affinityd_job_finding_seconds_total',
  allocatedGpus: 'affinityd_job_allocated_gpu_seconds_total',
  idleGpus: 'affinityd_job_idle_gpu_seconds_total',
  end: 'affinityd_job_end_timestamp_seconds',
} as const;

export type Figure = keyof typeof METRICS;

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

export type Samples = Partial<Record<Figure, readonly Sample[]>>;

/** For each figure, the highest sample in the window of each series that `selector` picks. */
export async function highest(
  ask: Ask,
  figures: readonly Figure[],
  window: Window,
  selector: string,
): Promise<Samples> {
  const answers = figures.map(async (figure) => {
    const query = `max_over_time(${METRICS[figure]}${selector}${rangeOf(window)})`;
    return [figure, await ask(query, window.to)] as const;
  });
  return Object.fromEntries(await Promise.all(answers));
}

/** How many of the series that `selector` picks have a sample in the window. */
export async function countSeries(ask: Ask, selector: string, window: Window): Promise<number> {
  const [total] = await ask(`count(count_over_time(${selector}${rangeOf(window)}))`, window.to);
  return total?.value ?? 0;
}

function rangeOf({ from, to }: Window): string {
  return `[${Math.ceil(to - from)}s]`;
}

/** Picks the series whose `label` is one of `values`, which stay text whatever they hold. */
export function among(label: string, values: Iterable<string>): string {
  const literals = [...new Set(values)].map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  return `{${label}=~${JSON.stringify(literals.join('|'))}}`;
}

/** Of an id that squeue shows. Undefined for any other text. */
export function partsOfJobId(text: string): { id: string; step: string | undefined } | undefined {
  const [, id, step] = /^(\d{1,10}(?:[_+]\d{1,10})?)(?:\.(\w{1,20}))?$/.exec(text) ?? [];
  return id === undefined ? undefined : { id, step };
}

/** A step stands for its job. */
export function selectorOfJob(text: string): string {
  const { id } = partsOfJobId(text) ?? {};
  if (id === undefined) {
    throw new Problem('bad-request', `${quote(text)} is not a job id such as 12, 12_5 or 14+1`);
  }
  return among(/[_+]/.test(id) ? 'squeue_id' : 'slurm_job', [id]);
}
