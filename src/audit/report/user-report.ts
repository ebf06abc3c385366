/** The few lines that a job's owner gets on its stderr. */
import { count, quote } from '../../base/text.ts';
import type { Finding } from '../../base/finding.ts';
import type { Run } from '../../jobs/model/run.ts';
import { oneForEachCode } from '../../jobs/model/kept-findings.ts';
import { asTime, partsOf, percent } from './account-parts.ts';

/** The nodes of a job mostly have the same to say. The first says it all, and so many a line each. */
const BRIEF_NODES = 32;

export interface Place {
  readonly host: string;
  /** The node's place among the job's, and their number. */
  readonly nodeId: number;
  readonly nodes: number;
}

export interface ReportContext extends Place {
  readonly withSummary: boolean;
}

/** Nodes do not hear each other, so in a large job an even sample of them speaks. */
function speaks({ nodeId, nodes }: Place): boolean {
  return nodeId < 4 || nodeId % Math.ceil(nodes / BRIEF_NODES) === 0;
}

export function userReport(
  job: Run,
  findings: readonly Finding[],
  context: ReportContext,
): string[] {
  const { host, nodeId, withSummary } = context;
  const all = oneForEachCode(findings);
  if (all.length === 0 ? !withSummary || nodeId >= 4 : !speaks(context)) return [];
  const subject = `Job ${job.squeueId ?? job.id} on ${host}`;
  const heading =
    job.usage || all.length === 0 ? usageOf(job) : `has ${count(all.length, 'finding')}`;
  const codes = all.map(({ finding }) => finding.code + costOf(finding)).join(', ');
  if (nodeId > 0) return [`${subject} ${heading}: ${codes || 'no findings'}.`];
  return [
    `${subject} ${heading}.${all.length === 0 ? ' No findings.' : ''}`,
    ...all.flatMap(({ finding, count: times }) => [
      `${finding.code}${costOf(finding)}: ${toldToOwner(finding)}${times > 1 ? ` The same happened ${count(times - 1, 'more time')}.` : ''}`,
      ...finding.fix
        .split('\n')
        .map((fix, line) => `  ${line === 0 ? 'Next time:' : '      and:'} ${fix}`),
    ]),
  ];
}

/** Its message, with the program and the time where they are known. */
export function toldToOwner({ message, program, since }: Finding): string {
  const when = since === undefined || since < 1 ? '' : ` from ${asTime(since)} into the job`;
  if (program === undefined) return when === '' ? message : `${message} That was${when}.`;
  return `${message} The program was ${quote(program)}${when && `,${when}`}.`;
}

/** The first node tells all. Each further one tells its own reason in a line, if that can differ. */
export function refusalLines(message: string, isSameEverywhere: boolean, place: Place): string[] {
  const { host, nodeId } = place;
  const lines = message.split('\n');
  if (nodeId === 0) return lines;
  return isSameEverywhere || !speaks(place)
    ? []
    : lines.slice(0, 1).map((line) => `${host}: ${line}`);
}

/** How the job did, to follow its name. */
export function usageOf({ usage }: Pick<Run, 'usage'>): string {
  if (!usage) return 'was not measured';
  const { allocatedCpuSeconds: allocated, usedCpuSeconds: used } = usage;
  if (allocated < 1) return 'was too short to be measured';
  if (used === undefined) return `held ${cpuTime(allocated)}`;
  const own = `used ${percent(Math.min(1, used / Math.max(allocated, 0.001)))} of its ${cpuTime(allocated)}`;
  // Idle time is what one expects the rest to be.
  const rest = partsOf(usage)
    .filter(
      ({ name, share, cpuSeconds }) =>
        !['used', 'idle'].includes(name) && share >= 0.05 && cpuSeconds >= 5,
    )
    .map(({ share, words }) => `${percent(share)} was ${words}`);
  return [own, ...rest].join(', ').replace(/, (?!.*, )/, ', and ');
}

/** Such as " (2 min, 6 CPU-minutes lost)". */
export function costOf({ seconds, lostCpuSeconds }: Finding): string {
  const parts = [
    seconds === undefined ? [] : duration(seconds),
    lostCpuSeconds === undefined || lostCpuSeconds < 0.5 ? [] : `${cpuTime(lostCpuSeconds)} lost`,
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
