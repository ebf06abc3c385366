/** Reads about many threads at once, off the event loop. */
import type { ThreadGroup } from '../../jobs/model/observed.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet, MachineCpu } from '../ids/ids.ts';
import type { Kernel } from './kernel.ts';

/** Handing over the answers for more would hold up a launch. */
const THREADS_AT_ONCE = 512;

/** Threads by mask, as `Kernel.groupByMask` writes them. Equal samples mean that nothing changed. */
export type Sample = string;

export function parseSample(sample: Sample): ThreadGroup[] {
  return sample
    .split('\n')
    .slice(0, -1)
    .map((line) => {
      const [mask = '', ...tids] = line.split(' ');
      return { cpus: IdSet.parseMask(mask), tids: tids.map(Number) };
    });
}

/** For each thread, the milliseconds that it has run or waited to run. */
export async function readDemand(
  kernel: Kernel,
  tids: readonly number[],
): Promise<Map<number, number>> {
  const totals = new Map<number, number>();
  for (let at = 0; at < tids.length; at += THREADS_AT_ONCE) {
    const some = tids.slice(at, at + THREADS_AT_ONCE);
    const texts = await kernel.readInBackground(some.map((tid) => `/proc/${tid}/schedstat`));
    for (const [index, tid] of some.entries()) {
      const [ran, waited] = (texts[index] ?? '').split(' ');
      if (waited !== undefined) totals.set(tid, (Number(ran) + Number(waited)) / 1e6);
    }
  }
  return totals;
}

/** Clock ticks of each CPU since boot. */
export type CpuTimes = ReadonlyMap<MachineCpu, { readonly idle: number; readonly total: number }>;

export async function readCpuTimes(kernel: Kernel): Promise<CpuTimes> {
  const [text = ''] = await kernel.readInBackground(['/proc/stat']);
  const lines = text.matchAll(/^cpu(\d+) (\d+) (\d+) (\d+) (\d+) (\d+)/gm);
  return new Map(
    [...lines].map((line) => {
      const [cpu, user = 0, nice = 0, system = 0, idle = 0, iowait = 0] = line.slice(1).map(Number);
      const total = user + nice + system + idle + iowait;
      return [cpu as MachineCpu, { idle: idle + iowait, total }];
    }),
  );
}

/** The CPUs that were idle for at most a quarter of the time in between. */
export function saturatedBetween(before: CpuTimes, after: CpuTimes): CpuSet {
  const saturated = [...after].filter(([cpu, now]) => {
    const then = before.get(cpu) ?? now;
    return now.total > then.total && (now.idle - then.idle) * 4 <= now.total - then.total;
  });
  return IdSet.of(saturated.map(([cpu]) => cpu));
}
