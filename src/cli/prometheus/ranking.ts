/** Who and what lost the most in a window of time. */
import { groupBy } from '../../base/collections.ts';
import type { Grouping } from './groupings.ts';
import { among, highest, type Ask, type Figure, type Window } from './queries.ts';
import { nodeNamer, runsOf, since, totalOf, type Run, type Usage } from './runs.ts';

export const UNKNOWN_KEY = '(unknown)';

export interface Row extends Usage {
  readonly key: string;
}

/** Each run that held CPUs in the window, with only the seconds that it added there. */
export async function runsIn(ask: Ask, window: Window, by: Grouping): Promise<Run[]> {
  const figures: Figure[] = ['allocated', 'used', 'lost'];
  if (by === 'code') figures.push('held');
  const read = async (span: Window, selector?: string) => {
    const answers = figures.map(
      async (one) => [one, await highest(ask, one, span, selector)] as const,
    );
    return runsOf(Object.fromEntries(await Promise.all(answers)));
  };
  const startOf = ({ labels }: Run) => Date.parse(labels.started ?? '') / 1000;

  const runs = await read(window);
  const older = runs.filter((run) => startOf(run) < window.from);
  // Back to their very start, as scrapes may have failed for any time before the window.
  const from = older.reduce((first, run) => Math.min(first, startOf(run)), window.from);
  const ids = older.map(({ labels }) => labels.slurm_job ?? '');
  const before =
    ids.length > 0 ? await read({ from, to: window.from }, among('slurm_job', ids)) : [];
  const earlier = new Map(before.map((run) => [run.key, run]));
  return runs
    .map((run) => since(earlier.get(run.key), run))
    .filter((run) => run.allocatedCpuSeconds > 0 || run.usedCpuSeconds);
}

/** The greatest loss comes first. A code is charged with all the CPUs of the runs that had it. */
export function rank(runs: readonly Run[], by: Grouping): Row[] {
  const nodeOf = nodeNamer(runs);
  const shares = runs.flatMap((run): (readonly [key: string, Usage])[] => {
    if (by === 'node') return [[nodeOf(run), run]];
    if (by !== 'code') return [[run.labels[by] ?? UNKNOWN_KEY, run]];
    return run.findings.map(({ code, lostCpuSeconds }) => [code, { ...run, lostCpuSeconds }]);
  });
  return [...groupBy(shares, ([key]) => key)]
    .map(([key, same]) => ({ key, ...totalOf(same.map(([, usage]) => usage)) }))
    .sort((a, b) => worstFirst(a, b) || a.key.localeCompare(b.key));
}

export function worstFirst(a: Usage, b: Usage): number {
  const lost = (usage: Usage) => usage.lostCpuSeconds ?? 0;
  return lost(b) - lost(a) || b.allocatedCpuSeconds - a.allocatedCpuSeconds;
}
