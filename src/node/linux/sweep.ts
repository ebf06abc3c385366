import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';

/** Threads that have the same affinity mask. */
export interface ThreadGroup {
  readonly cpus: CpuSet;
  readonly tids: readonly number[];
}

/** Reads what `Kernel.groupByMask` writes. */
export function parseThreadGroups(text: string): ThreadGroup[] {
  return text
    .split('\n')
    .slice(0, -1)
    .map((line) => {
      const [mask = '', ...tids] = line.split(' ');
      return { cpus: IdSet.parseMask(mask), tids: tids.map(Number) };
    });
}
