import type { CpuSet, NumaSet } from '../node/ids/ids.ts';
import type { Hold } from './spec.ts';

/** Where a task is meant to run, and how it is held there. */
export interface Intent {
  readonly cpus: CpuSet;
  /** The NUMA nodes for `mem_local`. */
  readonly memory?: NumaSet | undefined;
  readonly hold: Hold;
  /** Whether we write to its cgroup, which we do only where that is this task's alone. */
  readonly ownsCgroup: boolean;
  /** Why a requested fence became `repair`. */
  readonly whyNotFenced?: string | undefined;
}

export interface ChosenSpec {
  readonly spec: string;
  readonly by: 'user' | 'site';
}
