/** Who and what lost the most in a window of time. */
import { groupBy } from '../../base/collections.ts';
import type { Grouping, Order } from './groupings.ts';
import { pagesOfRuns } from './pages.ts';
import type { Ask, Figure, Window } from './queries.ts';
import { nodeNamer, ownerOf, UNKNOWN_CAUSE, type Run } from './runs.ts';
import { sumKnown, totalOf, worstFirst, type Usage } from './usage.ts';
import { userNamer } from './user-names.ts';

export const UNKNOWN_KEY = '(unknown)';

const FIGURES = ['allocated', 'used', 'lost', 'taken', 'allocatedGpus', 'idleGpus'] as const;

export interface Row extends Usage {
  readonly key: string;
  /** Only in a ranking of jobs. */
  readonly user?: string | undefined;
}

export interface Question {
  readonly by: Grouping;
  readonly sort: Order;
  /** How many rows to keep. */
  readonly top: number;
}

export interface Ranking {
  readonly rows: readonly Row[];
  /** How many rows `top` left out. */
  readonly moreRows: number;
  readonly total: Usage;
  readonly jobs: number;
  readonly nodes: number;
  /** On some node of these, the kernel did not count what they used. */
  readonly uncountedJobs: number;
}

/** The worst come first. */
export async function rank(ask: Ask, window: Window, question: Question): Promise<Ranking> {
  const { by, sort, top } = question;
  const figures: Figure[] = by === 'code' || by === 'cause' ? [...FIGURES, 'held'] : [...FIGURES];
  const worst = (all: readonly Row[]) =>
    all.toSorted((a, b) => worstFirst(a, b, sort) || a.key.localeCompare(b.key)).slice(0, top);
  const instances = new Set<string>();
  let rows: Row[] = [];
  let [total, jobs, uncountedJobs] = [totalOf([]), 0, 0];
  for await (const runs of pagesOfRuns(ask, window, figures)) {
    const byJob = [...groupBy(runs, ({ labels }) => labels.slurm_job).values()];
    const shares = rows.concat(byJob.flatMap((job) => sharesOf(job, by)));
    // No later page adds to a job's row, so one that is not among the worst can go.
    rows = by === 'job' ? worst(shares) : merged(shares);
    total = totalOf([total, ...runs]);
    jobs += byJob.length;
    uncountedJobs += byJob.filter((job) => job.some((run) => run.usedCpuSeconds === null)).length;
    for (const { labels } of runs) instances.add(labels.instance ?? '');
  }
  const named = await withNames(rows, by);
  const moreRows = Math.max(0, (by === 'job' ? jobs : named.length) - top);
  return { rows: worst(named), moreRows, total, jobs, nodes: instances.size, uncountedJobs };
}

/** What the runs of one job add to each key. */
function sharesOf(runs: readonly Run[], by: Grouping): Row[] {
  // A node on which the job started no task may not know whose it is.
  const owner = ownerOf(runs);
  const label = (name: string) => runs.find(({ labels }) => labels[name])?.labels[name];
  switch (by) {
    case 'job':
      return [{ key: label('slurm_job') ?? UNKNOWN_KEY, user: owner.user, ...totalOf(runs) }];
    case 'node':
      return runs.map((run) => ({ ...run, key: run.labels.instance ?? '' }));
    case 'code':
    case 'cause':
      return runs.flatMap((run) => sharesOfLosses(run, by));
    case 'partition':
      // A requeued job may run in another.
      return runs.map((run) => ({ ...run, key: run.labels[by] ?? owner[by] ?? UNKNOWN_KEY }));
    default:
      return [{ key: owner[by] ?? UNKNOWN_KEY, ...totalOf(runs) }];
  }
}

/** A code or a cause is charged with all the CPUs and GPUs of the runs that had it. */
function sharesOfLosses(run: Run, by: 'code' | 'cause'): Row[] {
  const losses = run.losses.filter((loss) => loss.severity ?? loss.lostCpuSeconds);
  return [...groupBy(losses, (loss) => loss[by])].map(([key, same]) => ({
    ...run,
    key: key === UNKNOWN_CAUSE ? UNKNOWN_KEY : key,
    lostCpuSeconds: sumKnown(same.map(({ lostCpuSeconds }) => lostCpuSeconds)),
  }));
}

function merged(rows: readonly Row[]): Row[] {
  return [...groupBy(rows, ({ key }) => key)].map(([key, same]) => ({ key, ...totalOf(same) }));
}

/** What a node or a user is called depends on the others. */
async function withNames(rows: Row[], by: Grouping): Promise<Row[]> {
  if (by !== 'node' && by !== 'user') return rows;
  const keys = rows.map(({ key }) => key);
  const nameOf = by === 'node' ? nodeNamer(keys) : await userNamer(keys);
  return merged(rows.map((row) => ({ ...row, key: nameOf(row.key) })));
}
