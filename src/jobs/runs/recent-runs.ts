import { Value } from '@sinclair/typebox/value';
import { SummarySchema, type JobSummary } from '../../audit/findings/job-summary.ts';
import type { Clock } from '../../base/clock.ts';
import type { Store } from '../../base/journal.ts';

/** Long enough for several scrapes, and for a restart of the daemon or of Prometheus. */
const KEEP_MS = 600_000;
const MAX_JOBS = 4096;

export function reviveSummary(stored: unknown): JobSummary {
  Value.Assert(SummarySchema, stored);
  return stored;
}

/** The jobs that have just ended, so that monitoring sees the last figures of even the shortest. */
export class RecentJobs {
  constructor(
    private readonly store: Store<JobSummary>,
    private readonly clock: Clock,
  ) {}

  all(): JobSummary[] {
    return [...this.store.entries.values()].filter((job) => this.#isRecent(job));
  }

  add(job: JobSummary): void {
    for (const [key, oldest] of this.store.entries) {
      if (this.#isRecent(oldest) && this.store.entries.size < MAX_JOBS) break;
      this.store.delete(key);
    }
    this.store.set(`${job.id} ${job.startedAt}`, job);
  }

  #isRecent({ endedAt = '' }: JobSummary): boolean {
    return this.clock.wallTime() - Date.parse(endedAt) < KEEP_MS;
  }
}
