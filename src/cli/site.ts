/** What the commands that ask Prometheus share: where it is, and which time they ask about. */
import { Problem } from '../base/problem.ts';
import type { Window } from './prometheus/queries.ts';
import { quote } from '../base/text.ts';
import type { OutputOptions } from './output.ts';
import { PrometheusClient } from './prometheus-client.ts';

export interface SiteOptions extends OutputOptions {
  /** `true` where the option came without a URL. */
  readonly prometheus?: string | true;
  readonly config?: string;
  readonly since: string;
  readonly until?: string;
}

const UNITS: Partial<Record<string, number>> = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };

export async function configuredUrl({ config }: SiteOptions): Promise<string | undefined> {
  const { loadConfig } = await import('../settings/config-file.ts');
  return (await loadConfig(config)).report.prometheus;
}

export async function openPrometheus(options: SiteOptions): Promise<PrometheusClient> {
  const { prometheus } = options;
  const url = typeof prometheus === 'string' ? prometheus : await configuredUrl(options);
  if (url !== undefined) return new PrometheusClient(url);
  throw new Problem('bad-request', 'give --prometheus URL, or set report.prometheus in the config');
}

export function windowOf({ since, until }: SiteOptions): Window {
  const isDate = until === undefined || /^\d{4}-\d\d-\d\d(T|$)/.test(until);
  const to = (until === undefined ? Date.now() : Date.parse(until)) / 1000;
  if (!isDate || Number.isNaN(to)) {
    throw new Problem(
      'bad-request',
      `--until ${quote(until ?? '')} is no time such as 2026-03-01T12:00Z`,
    );
  }
  const [, amount, unit = ''] = /^(\d{1,9})([a-z])$/.exec(since) ?? [];
  const seconds = Number(amount) * (UNITS[unit] ?? 0);
  if (seconds > 0 && seconds < to) return { from: to - seconds, to };
  throw new Problem(
    'bad-request',
    `--since ${quote(since)} is no time span such as 90m, 12h or 7d`,
  );
}

export function describeWindow({ since, until }: SiteOptions): string {
  return until === undefined ? `the last ${since}` : `the ${since} before ${until}`;
}

/** Tells a Prometheus that scrapes no daemon from one that has only not seen what we seek. */
export async function noData(
  prometheus: PrometheusClient,
  options: SiteOptions,
  sought: string,
): Promise<Problem> {
  const daemons = await prometheus.ask('count(affinityd_build_info)', Date.now() / 1000);
  const hint =
    daemons.length === 0
      ? 'It scrapes no affinityd now.'
      : 'Try a longer --since, and see that metrics.job_labels is on.';
  return new Problem(
    'not-found',
    `Prometheus at ${prometheus.name} has no data on ${sought} in ${describeWindow(options)}. ${hint}`,
  );
}
