import { Problem } from '../../base/problem.ts';
import { firstSampleIn } from '../prometheus/coverage.ts';
import type { Grouping, Order } from '../prometheus/groupings.ts';
import type { Window } from '../prometheus/queries.ts';
import { rank, UNKNOWN_KEY, type Ranking, type Row } from '../prometheus/ranking.ts';
import { TIMES } from '../prometheus/usage.ts';
import { count, printable } from '../../base/text.ts';
import { csvLine } from '../csv.ts';
import { show, table } from '../output.ts';
import { describeTime, describeWindow, noData, openPrometheus, windowOf } from '../site.ts';
import type { SiteOptions } from '../site.ts';
import { duration, usageColumns } from '../usage-cells.ts';

interface Options extends SiteOptions {
  readonly by: Grouping;
  readonly sort: Order;
  readonly top?: number;
  readonly csv?: boolean;
}

const USUAL_JOBS = 50;

export async function run(options: Options): Promise<void> {
  const { by, sort, top = by === 'job' ? USUAL_JOBS : Infinity, csv, json } = options;
  if (csv && json) throw new Problem('bad-request', 'give --csv or --json, not both');
  const window = windowOf(options);
  const prometheus = await openPrometheus(options);
  const ranking = await rank(prometheus.ask, window, { by, sort, top });
  if (ranking.jobs === 0) throw await noData(prometheus, options, 'any job');
  const first = (await firstSampleIn(prometheus.ask, window)) ?? window.from;
  const covered = first > window.from ? { ...window, from: first } : undefined;
  const { rows } = ranking;
  const dataSince = covered && new Date(covered.from * 1000).toISOString();
  show(options, { rows, dataSince }, () => (csv ? csvOf(rows, by) : describe(ranking, options)));
  for (const caveat of caveats(ranking, covered, options)) console.error(caveat);
}

function csvOf(rows: readonly Row[], by: Grouping): string[] {
  const columns = ['key', ...TIMES, ...(by === 'job' ? (['user'] as const) : [])] as const;
  return [columns, ...rows.map((row) => columns.map((column) => row[column] ?? null))].map(csvLine);
}

function describe({ rows, total, jobs, nodes }: Ranking, options: Options): string[] {
  const scope = `${count(jobs, 'job')} on ${count(nodes, 'node')} in ${describeWindow(options)}`;
  if (rows.length === 0) return [`No findings among ${scope}.`];
  const { title, headings, cells } = usageColumns(rows);
  const names = (key: string, user: string) =>
    (options.by === 'job' ? [key, user] : [key]).map(printable);
  return [
    `${title} of ${scope}`,
    '',
    ...table([
      [...names(options.by, 'user'), ...headings],
      ...rows.map((row) => [...names(row.key, row.user ?? '-'), ...cells(row)]),
      [...names('(all jobs)', ''), ...cells(total)],
    ]),
  ];
}

/** `covered` is the part of the window that the store has, unless it has all. */
function caveats(ranking: Ranking, covered: Window | undefined, { by, since }: Options): string[] {
  const { rows, moreRows, uncountedJobs } = ranking;
  const isNameless = by === 'user' && rows.every(({ key }) => key === UNKNOWN_KEY);
  return [
    covered
      ? `This covers only ${duration(covered.to - covered.from)} of the ${since}: Prometheus has nothing before ${describeTime(covered.from)}.`
      : [],
    moreRows > 0 ? `${count(moreRows, 'more row')} can be had with --top.` : [],
    uncountedJobs > 0
      ? `"used" leaves out ${count(uncountedJobs, 'job')} where the kernel did not count it.`
      : [],
    isNameless ? 'No job has a user. Is metrics.user_names off? Try --by account.' : [],
  ].flat();
}
