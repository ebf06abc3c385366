/**
 * The runs of a window, a page at a time, so that no query, answer or heap grows with the cluster.
 * A page has the jobs whose ids end in the same digits, and each of them whole.
 */
import { range } from '../../base/collections.ts';
import { among, countSeries, highest, METRICS } from './queries.ts';
import type { Ask, Figure, Samples, Window } from './queries.ts';
import { runKeyOf, runsOf, since, type Run } from './runs.ts';

const RUNS_PER_PAGE = 20_000;
/** They make 5 KB at most. VictoriaMetrics refuses a query past 16 KB. */
const IDS_PER_QUERY = 400;

/** Each run that held CPUs in the window, with only the seconds that it added there. */
export async function* pagesOfRuns(ask: Ask, window: Window, figures: readonly Figure[]) {
  for (const selector of await selectorsOfPages(ask, window)) {
    const samples = await highest(ask, figures, window, selector);
    const keyOf = runKeyOf(samples);
    const runs = runsOf(samples, keyOf);
    const before = await samplesBefore(ask, window, figures, runs);
    const earlier = new Map(before.flatMap((part) => runsOf(part, keyOf)).map((r) => [r.key, r]));
    yield runs
      .map((run) => since(earlier.get(run.key), run))
      .filter((run) => run.allocatedCpuSeconds > 0 || run.usedCpuSeconds);
  }
}

/** Slurm counts its ids up, so one ending tells how many jobs there are with any. */
async function selectorsOfPages(ask: Ask, window: Window): Promise<string[]> {
  const runs = 100 * (await countSeries(ask, `${METRICS.allocated}{slurm_job=~".*37"}`, window));
  if (runs <= RUNS_PER_PAGE) return [''];
  const digits = Math.min(3, Math.ceil(Math.log10(runs / RUNS_PER_PAGE)));
  const endings = range(10 ** digits).map((ending) => String(ending).padStart(digits, '0'));
  return [
    ...endings.map((ending) => `{slurm_job=~".*${ending}"}`),
    `{slurm_job!~".*[0-9]{${digits}}"}`,
  ];
}

/** Back to the runs' very start, as scrapes may have failed for any time before the window. */
async function samplesBefore(
  ask: Ask,
  window: Window,
  figures: readonly Figure[],
  runs: readonly Run[],
): Promise<Samples[]> {
  const startOf = ({ startedAt }: Run) => Date.parse(startedAt) / 1000;
  const older = runs.filter((run) => startOf(run) < window.from);
  const from = older.reduce((first, run) => Math.min(first, startOf(run)), window.from);
  const ids = [...new Set(older.map(({ labels }) => labels.slurm_job ?? ''))];
  const parts = [];
  while (ids.length > 0) {
    const selector = among('slurm_job', ids.splice(0, IDS_PER_QUERY));
    parts.push(await highest(ask, figures, { from, to: window.from }, selector));
  }
  return parts;
}
