/** Why a process's memory is remote, and what keeps it local without getting it killed. */
import type { NumaSet } from '../../node/ids/ids.ts';
import type { Advice } from './advice.ts';

/** The kernel keeps some of each node for itself. */
const USABLE = 0.9;
/** A node with less than this share free is full. */
const FULL = 0.1;

/** In MiB. */
export interface MemoryUse {
  readonly free: number;
  readonly fileCache: number;
}

export interface MemoryLayout {
  readonly startedBy: 'srun' | 'launcher' | 'script';
  readonly local: NumaSet;
  /** Of the local nodes. Each is undefined where it could not be read. */
  readonly localMiB: number | undefined;
  readonly use: MemoryUse | undefined;
  /** The process's, and that of all the job's known processes on those nodes. */
  readonly ownMiB: number;
  readonly jobMiB: number;
  readonly remoteMiB: number;
}

export function adviseOnMemory(layout: MemoryLayout): Advice {
  const { startedBy, local, localMiB, use, ownMiB, jobMiB, remoteMiB } = layout;
  const room = USABLE * (localMiB ?? Infinity);
  if (jobMiB > room) {
    const who = ownMiB > room ? 'It needs' : "The job's processes there need";
    return {
      cause: 'larger-than-node',
      why: `${who} more memory than NUMA node ${local} has room for.`,
      fix: 'give it CPUs on more NUMA nodes, or split it into smaller processes',
    };
  }
  // Only mem_local makes the kernel drop the cache, but it kills a process that does not fit.
  const fits = localMiB !== undefined && (!use || remoteMiB <= use.free + use.fileCache);
  const isCached = fits && use !== undefined && use.free < FULL * localMiB;
  const keyword = fits ? 'mem_local' : 'mem_prefer';
  const fix = {
    srun: `add ${keyword} to SLURM_AFFINITY_BIND`,
    launcher: `affinity-rank --bind auto,${keyword} ...`,
    script: `numactl --${isCached ? `membind=${local}` : `preferred=${local.ids[0] ?? 0}`} ...`,
  }[startedBy];
  if (!isCached) return { cause: 'unknown', why: 'The cause is unknown.', fix };
  const why = `NUMA node ${local} is full, and ${Math.round(use.fileCache)} MiB of it are cached files.`;
  return { cause: 'file-cache', why, fix };
}
