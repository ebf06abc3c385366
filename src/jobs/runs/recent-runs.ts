import { Value } from '@sinclair/typebox/value';
import type { Clock } from '../../base/clock.ts';
import type { Store } from '../../base/journal.ts';
import { RunSchema, type Run } from '../model/run.ts';
import { migrateRun } from './migrate.ts';
import { countDropped } from '../../base/dropped.ts';
import { inBrief } from './quota.ts';

/** Long enough for several scrapes, and for a restart of the daemon or of Prometheus. */
const KEEP_MS = 600_000;
const MAX_RUNS = 4096;

export function reviveRun(stored: unknown): Run {
  Value.Assert(RunSchema, stored);
  return migrateRun(stored);
}

/** The runs that have just ended, so that monitoring sees the last figures of even the shortest. */
export class RecentRuns {
  constructor(
    private readonly store: Store<Run>,
    private readonly clock: Clock,
  ) {}

  all(): Run[] {
    return [...this.store.entries.values()].filter((run) => this.#isRecent(run));
  }

  add(run: Run): void {
    const { run: key = run.id, usage } = run;
    // A crash can make a run end twice, and its counters must not fall.
    const known = this.store.entries.get(key)?.usage?.allocatedCpuSeconds ?? -1;
    if (!usage || usage.allocatedCpuSeconds <= known) return;
    for (const [oldKey, oldest] of this.store.entries) {
      if (this.#isRecent(oldest) && this.store.entries.size < MAX_RUNS) break;
      if (this.#isRecent(oldest)) countDropped('recent_jobs');
      this.store.delete(oldKey);
    }
    this.store.set(key, inBrief(run));
  }

  #isRecent({ endedAt = '' }: Run): boolean {
    return this.clock.wallTime() - Date.parse(endedAt) < KEEP_MS;
  }
}
