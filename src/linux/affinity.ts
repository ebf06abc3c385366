import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import { addon } from './addon.ts';

export function getAffinity(tid: number): CpuSet {
  return IdSet.parseMask(addon().getAffinity(tid));
}

/** The kernel silently cuts the mask down to the cpuset: read it back to know what was granted. */
export function setAffinity(tid: number, cpus: CpuSet): void {
  addon().setAffinity(tid, cpus.toMask().slice(2));
}
