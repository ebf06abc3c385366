import { Problem } from '../../base/problem.ts';
import type { Grouping } from '../prometheus/groupings.ts';
import { rank, runsIn, UNKNOWN_KEY, type Row } from '../prometheus/ranking.ts';
import { totalOf, type Run } from '../prometheus/runs.ts';
import { count, printable } from '../../base/text.ts';
import { csvLine } from '../csv.ts';
import { show, table } from '../output.ts';
import { describeWindow, noData, openPrometheus, windowOf, type SiteOptions } from '../site.ts';
import { unitFor, USAGE_HEADINGS, usageCells } from '../usage-cells.ts';

interface Options extends SiteOptions {
  readonly by: Grouping;
  readonly csv?: boolean;
}

const COLUMNS = ['key', 'allocatedCpuSeconds', 'usedCpuSeconds', 'lostCpuSeconds'] as const;

export async function run(options: Options): Promise<void> {
  const { by, csv, json } = options;
  if (csv && json) throw new Problem('bad-request', 'give --csv or --json, not both');
  const window = windowOf(options);
  const prometheus = await openPrometheus(options);
  const runs = await runsIn(prometheus.ask, window, by);
  if (runs.length === 0) throw await noData(prometheus, options, 'any job');
  const rows = rank(runs, by);
  show(options, { rows }, () => (csv ? csvOf(rows) : describe(rows, runs, options)));
  for (const caveat of caveats(rows, runs, by)) console.error(caveat);
}

function csvOf(rows: readonly Row[]): string[] {
  return [COLUMNS, ...rows.map((row) => COLUMNS.map((column) => row[column]))].map(csvLine);
}

function describe(rows: readonly Row[], runs: readonly Run[], options: Options): string[] {
  const distinct = (label: string) => new Set(runs.map(({ labels }) => labels[label])).size;
  const jobs = `${count(distinct('slurm_job'), 'job')} on ${count(distinct('instance'), 'node')}`;
  const scope = `${jobs} in ${describeWindow(options)}`;
  if (rows.length === 0) return [`No findings among ${scope}.`];
  const unit = unitFor(rows);
  return [
    `${unit.name} of ${scope}`,
    '',
    ...table([
      [options.by, ...USAGE_HEADINGS],
      ...rows.map((row) => [printable(row.key), ...usageCells(row, unit)]),
      ['(all jobs)', ...usageCells(totalOf(runs), unit)],
    ]),
  ];
}

function caveats(rows: readonly Row[], runs: readonly Run[], by: Grouping): string[] {
  const uncounted = runs.filter(({ usedCpuSeconds }) => usedCpuSeconds === null);
  const jobs = new Set(uncounted.map(({ labels }) => labels.slurm_job)).size;
  const isNameless = by === 'user' && rows.every(({ key }) => key === UNKNOWN_KEY);
  return [
    jobs > 0 ? `"used" leaves out ${count(jobs, 'job')} where the kernel did not count it.` : [],
    isNameless ? 'No job has a user. Is metrics.user_names off? Try --by account.' : [],
  ].flat();
}
