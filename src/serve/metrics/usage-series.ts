/** What each job held, used and lost. Prometheus keeps these, and answers for the cluster. */
import { oneForEachCode } from '../../jobs/model/kept-findings.ts';
import type { Run } from '../../jobs/model/run.ts';
import type { Services } from '../service/services.ts';
import type { SeriesTable } from './series.ts';

type Labels = Partial<Record<string, string | undefined>>;
type Sample = readonly [Labels, number | undefined];

/** `run` gives each run counters of its own, which a requeue or a restart never resets. */
const JOB_LABELS = ['slurm_job', 'run', 'started', 'squeue_id', 'user', 'account', 'partition'];

export function usageSeries(
  { config }: Services,
  runs: () => readonly Run[],
  { withOwners = false },
): SeriesTable {
  const labelsOf = (job: Run): Labels => ({
    slurm_job: job.id,
    run: job.run,
    started: job.startedAt,
    squeue_id: job.squeueId,
    ...(withOwners && {
      user: config().metrics.user_names ? (job.user ?? job.uid?.toString()) : undefined,
      account: job.account,
      partition: job.partition,
    }),
  });
  const perRun = (help: string, more: string[], samplesOf: (job: Run) => Sample[]) => ({
    help,
    labels: [...JOB_LABELS, ...more],
    read: () =>
      runs().flatMap((job) =>
        samplesOf(job).flatMap(([labels, value]) =>
          value === undefined ? [] : [[known(labelsOf(job), labels), value] as const],
        ),
      ),
  });
  return {
    job_allocated_cpu_seconds_total: perRun('CPU time that a job has held.', ['cpus'], (job) => [
      [{ cpus: job.cpus }, job.usage?.allocatedCpuSeconds],
    ]),
    job_used_cpu_seconds_total: perRun('CPU time that a job has used.', [], (job) => [
      [{}, job.usage?.usedCpuSeconds],
    ]),
    job_taken_cpu_seconds_total: perRun('CPU time that outsiders took from a job.', [], (job) => [
      [{}, job.usage?.takenCpuSeconds],
    ]),
    job_idle_cpu_seconds_total: perRun(
      "CPU time in which a job's CPUs idled, by whether its threads were waiting for one.",
      ['state'],
      ({ usage }) => [
        [{ state: 'idle' }, usage?.idleCpuSeconds],
        [{ state: 'stranded' }, usage?.strandedCpuSeconds],
      ],
    ),
    job_lost_cpu_seconds_total: perRun(
      "The idle time that was a job's own doing.",
      ['code', 'cause'],
      (job) =>
        (job.usage?.losses ?? []).map(({ code, cause, cpuSeconds }) => [
          { code, cause },
          cpuSeconds,
        ]),
    ),
    job_allocated_gpu_seconds_total: perRun('GPU time that a job has held.', [], (job) => [
      [{}, job.usage?.allocatedGpuSeconds],
    ]),
    job_idle_gpu_seconds_total: perRun('GPU time in which a job ran nothing on it.', [], (job) => [
      [{}, job.usage?.idleGpuSeconds],
    ]),
    job_finding_seconds_total: perRun(
      "How long a job's longest finding of a code has held.",
      ['code', 'severity', 'cause'],
      (job) =>
        oneForEachCode(job.findings ?? []).map(
          ({ finding: { code, severity, cause, seconds = 0 } }) => [
            { code, severity, cause },
            seconds,
          ],
        ),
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
