import type { Obstacle, ObservedJob } from '../../jobs/model/observed.ts';
import type { Pile } from '../../jobs/model/pile.ts';
import type { Run } from '../../jobs/model/run.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { NodeView } from '../../node/live/live-node.ts';
import type { Config } from '../../settings/config.ts';
import type { Booking } from '../account/account.ts';
import type { Holding } from '../account/holding.ts';
import type { Terms } from '../advice/request.ts';
import type { MemoryMap } from './memory-maps.ts';
import type { BusyProcess, ThreadSample } from './threads.ts';
import type { Outsider } from './outsiders.ts';

/** What outsiders took of a job's CPUs in one booking. */
export interface Intrusion {
  readonly seconds: number;
  readonly takenCpuSeconds: number;
  /** Undefined where some was taken, and it is not known by whom. */
  readonly outsiders: readonly Outsider[] | undefined;
}

/** What every audit knows of a job. */
export interface AccountEvidence {
  readonly node: NodeView;
  readonly settings: Config['audit'];
  /** As of the last sample of its threads. */
  readonly job: ObservedJob;
  /** Its `usage` is the account so far, with `booking` in it. */
  readonly run: Run;
  /** These two are undefined where the job's CPUs are unknown, and outside Slurm. */
  readonly holding: Holding | undefined;
  /** What it asked for and could ask for, where its variables tell. */
  readonly terms: Terms | undefined;
  /** What this audit has added to the account. */
  readonly booking: Booking | undefined;
  /** At the last sample of its threads, the busiest first. */
  readonly processes: readonly BusyProcess[];
  /** For the last `interference_after` seconds, newest first. */
  readonly intrusions: readonly Intrusion[];
  readonly userName: (uid: number) => string | undefined;
}

/** What an audit knows that has sampled the job's threads. */
export interface Evidence extends AccountEvidence {
  readonly threads: ThreadSample;
  readonly pile: Pile | undefined;
  /** Why a task is not held in place, by its pid. */
  readonly obstacles: ReadonlyMap<number, Obstacle>;
  readonly memory: readonly MemoryMap[];
  /** The other jobs that run on some of its CPUs. */
  readonly overlaps: readonly { readonly job: string; readonly cpus: CpuSet }[];
}
