/** What the commands that ask Prometheus share: where it is, and which time they ask about. */
import { Problem } from '../base/problem.ts';
import { readText } from '../base/files.ts';
import { firstSampleIn } from './prometheus/coverage.ts';
import type { Window } from './prometheus/queries.ts';
import { printable, quote } from '../base/text.ts';
import type { OutputOptions } from './output.ts';
import { PrometheusClient } from './prometheus-client.ts';

export interface SiteOptions extends OutputOptions {
  /** `true` where the option came without a URL. */
  readonly prometheus?: string | true;
  readonly tokenFile?: string;
  readonly tenant?: string;
  readonly caFile?: string;
  readonly config?: string;
  readonly since: string;
  readonly until?: string;
}

const UNITS: Partial<Record<string, number>> = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };

async function configuredStore({ config }: Pick<SiteOptions, 'config'>) {
  const { loadConfig } = await import('../settings/config-file.ts');
  const { prometheus, token_file, tenant, ca_file } = (await loadConfig(config)).report;
  return { prometheus, tokenFile: token_file, tenant, caFile: ca_file };
}

/** A config that cannot be read counts as none, so that it hides no other answer. */
export async function hasPrometheus(options: Pick<SiteOptions, 'config'>): Promise<boolean> {
  return (await configuredStore(options).catch(() => undefined))?.prometheus !== undefined;
}

/** The site's token is for the site's URL, so a URL on the command line takes nothing from there. */
export async function openPrometheus(options: SiteOptions): Promise<PrometheusClient> {
  const given = typeof options.prometheus === 'string' ? options.prometheus : undefined;
  // A password in the URL must leave the process list.
  if (given?.includes('@')) process.title = 'affinityctl';
  const site = given === undefined ? await configuredStore(options) : undefined;
  const url = given ?? site?.prometheus;
  if (url === undefined) {
    throw new Problem(
      'bad-request',
      'give --prometheus URL, or set report.prometheus in the config',
    );
  }
  const { tokenFile = site?.tokenFile, tenant = site?.tenant, caFile = site?.caFile } = options;
  return new PrometheusClient(url, {
    token: tokenFile === undefined ? undefined : await readToken(tokenFile),
    tenant,
    authority: caFile === undefined ? undefined : await readAuthority(caFile),
  });
}

async function readToken(file: string): Promise<string> {
  const token = (await readText(file)).trim();
  if (/^[!-~]+$/.test(token)) return token;
  throw new Problem('unreadable-input', `${printable(file)} must hold only the token, as one word`);
}

async function readAuthority(file: string): Promise<string> {
  const text = await readText(file);
  if (text.includes('-----BEGIN CERTIFICATE-----')) return text;
  throw new Problem('unreadable-input', `${printable(file)} holds no certificate in PEM form`);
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

/** A time in seconds since 1970, to the minute. */
export function describeTime(time: number): string {
  return `${new Date(time * 1000).toISOString().slice(0, 16)}Z`;
}

/** Tells a Prometheus that scrapes no daemon from one that has only not seen what we seek. */
export async function noData(
  prometheus: PrometheusClient,
  options: SiteOptions,
  sought: string,
): Promise<Problem> {
  const window = windowOf(options);
  const daemons = await prometheus.ask('count(affinityd_build_info)', Date.now() / 1000);
  // It is only a hint, and must not hide the answer.
  const first = (await firstSampleIn(prometheus.ask, window).catch(() => undefined)) ?? window.from;
  const hints = [
    first > window.from ? `Its data begin at ${describeTime(first)}.` : 'Try a longer --since.',
    daemons.length === 0 ? 'It scrapes no affinityd now.' : 'See that metrics.job_labels is on.',
  ];
  return new Problem(
    'not-found',
    `Prometheus at ${prometheus.name} has no data on ${sought} in ${describeWindow(options)}. ${hints.join(' ')}`,
  );
}
