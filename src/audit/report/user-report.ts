/** The few lines that a job's owner gets on its stderr. */
import { count } from '../../base/text.ts';
import type { Finding } from '../../base/finding.ts';
import type { Run } from '../../jobs/model/run.ts';
import { oneForEachCode } from '../../jobs/model/kept-findings.ts';

/** The nodes of a job mostly have the same to say. The first says it all, and these a line each. */
const BRIEF_NODES = 3;

export interface ReportContext {
  readonly host: string;
  /** The node's place among the job's. */
  readonly nodeId: number;
  readonly withSummary: boolean;
}

export function userReport(
  job: Run,
  findings: readonly Finding[],
  context: ReportContext,
): string[] {
  const { host, nodeId, withSummary } = context;
  const all = oneForEachCode(findings);
  if (nodeId > BRIEF_NODES || (all.length === 0 && !withSummary)) return [];
  const subject = `Job ${job.squeueId ?? job.id} on ${host}`;
  const heading =
    job.usage || all.length === 0 ? usageOf(job) : `has ${count(all.length, 'finding')}`;
  const codes = all.map(({ finding }) => finding.code + costOf(finding)).join(', ');
  if (nodeId > 0) return [`${subject} ${heading}: ${codes || 'no findings'}.`];
  return [
    `${subject} ${heading}.${all.length === 0 ? ' No findings.' : ''}`,
    ...all.flatMap(({ finding, count: times }) => [
      `${finding.code}${costOf(finding)}: ${finding.message}${times > 1 ? ` There were ${times - 1} more like it.` : ''}`,
      `  Next time: ${finding.fix}`,
    ]),
  ];
}

/** A typo is the same on every node. Of any other refusal, each node gives its own reason. */
export function refusalLines(
  message: string,
  isTypo: boolean,
  { host, nodeId }: Omit<ReportContext, 'withSummary'>,
): string[] {
  const lines = message.split('\n');
  if (nodeId === 0) return lines;
  return isTypo || nodeId > BRIEF_NODES ? [] : lines.slice(0, 1).map((line) => `${host}: ${line}`);
}

export function usageOf({ usage }: Pick<Run, 'usage'>): string {
  if (!usage) return 'was not measured';
  const { allocatedCpuSeconds: allocated, usedCpuSeconds: used } = usage;
  if (used === undefined) return `held ${cpuTime(allocated)}`;
  const percent = Math.min(100, Math.round((100 * used) / Math.max(allocated, 0.001)));
  return `used ${percent}% of its ${cpuTime(allocated)}`;
}

/** Such as " (2 min, 6 CPU-minutes lost)". */
export function costOf({ seconds, lostCpuSeconds }: Finding): string {
  const parts = [
    seconds === undefined ? [] : duration(seconds),
    lostCpuSeconds === undefined ? [] : `${cpuTime(lostCpuSeconds)} lost`,
  ].flat();
  return parts.length === 0 ? '' : ` (${parts.join(', ')})`;
}

export function cpuTime(seconds: number): string {
  const [amount, unit] = inLargestUnit(seconds);
  return count(amount, `CPU-${unit}`);
}

function duration(seconds: number): string {
  return count(...inLargestUnit(seconds));
}

function inLargestUnit(seconds: number): [number, string] {
  if (seconds < 600) return [Math.round(seconds), 'second'];
  return seconds < 36_000
    ? [Math.round(seconds / 60), 'minute']
    : [Math.round(seconds / 3600), 'hour'];
}
