/** How far back a store's data go. Stores do not agree on a way to ask, so the samples are searched. */
import { range } from '../../base/collections.ts';
import { countSeries, METRICS, type Ask, type Window } from './queries.ts';

/** Two of the longest scrape intervals that the manual allows. */
const PRECISION_S = 600;
/** A store passes over an empty slice at once, and has to read all of any other. */
const SLICES = 16;
const ANY_DAEMON = `{__name__=~"affinityd_build_info|${METRICS.allocated}"}`;

/** At most ten minutes before the window's first sample. Undefined where it has none. */
export async function firstSampleIn(ask: Ask, window: Window): Promise<number | undefined> {
  const hasSamples = async (slice: Window) => (await countSeries(ask, ANY_DAEMON, slice)) > 0;
  const search = async ({ from, to }: Window): Promise<number | undefined> => {
    const count = Math.min(SLICES, Math.ceil((to - from) / PRECISION_S));
    const length = (to - from) / count;
    for (const index of range(count)) {
      const slice = { from: from + index * length, to: from + (index + 1) * length };
      if (!(await hasSamples(slice))) continue;
      return length <= PRECISION_S ? slice.from : ((await search(slice)) ?? slice.from);
    }
    return undefined;
  };
  const start = { from: window.from, to: Math.min(window.to, window.from + PRECISION_S) };
  return (await hasSamples(start)) ? window.from : search(window);
}
