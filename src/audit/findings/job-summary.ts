import { Type, type Static } from '@sinclair/typebox';
import { groupBy, sum } from '../../base/collections.ts';
import { gravestFirst, type Finding } from '../../base/finding.ts';
import { FindingSchema, JobSchema, UsageSchema, type JobReport } from '../../jobs/model/run.ts';

const FACTS = [
  'id',
  'squeueId',
  'running',
  'endedAt',
  'uid',
  'user',
  'account',
  'partition',
  'cpus',
] as const;

/** One run of a job on this node, without its tasks. */
export const SummarySchema = Type.Object({
  ...Type.Pick(JobSchema, FACTS).properties,
  startedAt: Type.String(),
  usage: UsageSchema,
  /** One for each code that it ever had. */
  findings: Type.Array(FindingSchema),
});

export type JobSummary = Static<typeof SummarySchema>;

/** Undefined for a job whose CPUs were never known. */
export function summaryOf(job: JobReport, everRaised: readonly Finding[]): JobSummary | undefined {
  const { id, squeueId, running, startedAt, endedAt, uid, user, account, partition, cpus, usage } =
    job;
  if (!usage || startedAt === undefined) return undefined;
  const findings = oneForEachCode(everRaised).map(({ finding }) => finding);
  return {
    id,
    squeueId,
    running,
    startedAt,
    endedAt,
    uid,
    user,
    account,
    partition,
    cpus,
    usage,
    findings,
  };
}

/** The gravest of each code speaks for it, with the cost of all and the longest duration. */
export function oneForEachCode(
  findings: readonly Finding[],
): { finding: Finding; count: number }[] {
  return [...groupBy(gravestFirst(findings), ({ code }) => code).values()].flatMap((same) => {
    const priced = same.flatMap(({ lostCpuSeconds }) => lostCpuSeconds ?? []);
    const timed = same.flatMap(({ seconds }) => seconds ?? []);
    const lostCpuSeconds = priced.length > 0 ? sum(priced) : undefined;
    const seconds = timed.length > 0 ? Math.max(...timed) : undefined;
    return same
      .slice(0, 1)
      .map((first) => ({ finding: { ...first, seconds, lostCpuSeconds }, count: same.length }));
  });
}
