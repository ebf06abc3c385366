/** What each job held, used and lost. Prometheus keeps these, and answers for the cluster. */
import type { JobSummary } from '../../audit/findings/job-summary.ts';
import type { Services } from '../service/services.ts';
import type { SeriesTable } from './series.ts';

type Labels = Partial<Record<string, string | undefined>>;
type Sample = readonly [Labels, number | undefined];

/** `started` gives each run counters of its own, which a requeue or a restart never resets. */
const JOB_LABELS = ['slurm_job', 'started', 'squeue_id', 'user', 'account', 'partition'];

export function usageSeries(
  { config }: Services,
  summaries: () => readonly JobSummary[],
  { withOwners = false },
): SeriesTable {
  const labelsOf = (job: JobSummary): Labels => ({
    slurm_job: job.id,
    started: job.startedAt,
    squeue_id: job.squeueId,
    ...(withOwners && {
      user: config().metrics.user_names ? (job.user ?? job.uid?.toString()) : undefined,
      account: job.account,
      partition: job.partition,
    }),
  });
  const perRun = (help: string, more: string[], samplesOf: (job: JobSummary) => Sample[]) => ({
    help,
    labels: [...JOB_LABELS, ...more],
    read: () =>
      summaries().flatMap((job) =>
        samplesOf(job).flatMap(([labels, value]) =>
          value === undefined ? [] : [[known(labelsOf(job), labels), value] as const],
        ),
      ),
  });
  return {
    job_allocated_cpu_seconds_total: perRun('CPU time that a job has held.', ['cpus'], (job) => [
      [{ cpus: job.cpus }, job.usage.allocatedCpuSeconds],
    ]),
    job_used_cpu_seconds_total: perRun('CPU time that a job has used.', [], (job) => [
      [{}, job.usage.usedCpuSeconds],
    ]),
    job_lost_cpu_seconds_total: perRun('CPU time that findings cost a job.', ['code'], (job) =>
      job.findings.map(({ code, lostCpuSeconds }) => [{ code }, lostCpuSeconds]),
    ),
    job_finding_seconds_total: perRun(
      "How long a job's longest finding of a code has held.",
      ['code', 'severity'],
      (job) => job.findings.map(({ code, severity, seconds = 0 }) => [{ code, severity }, seconds]),
    ),
    job_end_timestamp_seconds: perRun('When a job ended.', [], ({ endedAt }) => [
      [{}, endedAt === undefined ? undefined : Date.parse(endedAt) / 1000],
    ]),
  };
}

function known(...groups: Labels[]): Record<string, string> {
  const entries = groups.flatMap((labels) => Object.entries(labels));
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => !!entry[1]));
}
