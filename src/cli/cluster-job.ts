/** `affinityctl job`, answered by Prometheus. */
import { findJob, type ClusterJob } from './prometheus/cluster-job.ts';
import { count, printable } from '../base/text.ts';
import { paint, SEVERITY_COLOURS } from './colour.ts';
import { show, table, terminalWidth, wrap } from './output.ts';
import { noData, openPrometheus, windowOf, type SiteOptions } from './site.ts';
import { amount, unitFor, USAGE_HEADINGS, usageCells, type Unit } from './usage-cells.ts';

const MAX_ROWS = 16;
const MAX_NAMED_NODES = 4;

export async function showClusterJob(options: SiteOptions, id: string): Promise<void> {
  const window = windowOf(options);
  const prometheus = await openPrometheus(options);
  const job = await findJob(prometheus.ask, id, window);
  if (!job) throw await noData(prometheus, options, `job ${id}`);
  show(options, job, () => describeJob(job, terminalWidth()));
  process.exitCode = job.findings.some(({ severity }) => severity === 'error') ? 1 : 0;
}

function describeJob(job: ClusterJob, width: number): string[] {
  const { id, squeueId, nodes, findings } = job;
  const unit = unitFor([job]);
  const facts = [
    ...(['user', 'account', 'partition'] as const).flatMap((key) =>
      job[key] ? `${key} ${job[key]}` : [],
    ),
    `started ${job.startedAt}`,
    job.endedAt === undefined ? stateOf(job) : `ended ${job.endedAt}`,
  ];
  const rows = nodes
    .slice(0, MAX_ROWS)
    .map((node) => [
      printable(node.node),
      ...usageCells(node, unit),
      stateOf(node) + (node.runs > 1 ? `, ${node.runs} runs` : ''),
      printable(node.cpus ?? '-'),
    ]);
  const paragraph = (text: string) => ['', ...wrap(printable(text), width)];
  const more = nodes.length - rows.length;
  return [
    ...wrap(printable(`Job ${squeueId ? `${squeueId} (${id})` : id}: ${facts.join(', ')}`), width),
    ...paragraph(`${unit.name} on ${count(nodes.length, 'node')}:`),
    ...table([
      ['node', ...USAGE_HEADINGS, 'state', 'CPUs'],
      ...rows,
      ...(nodes.length > 1 ? [['(all)', ...usageCells(job, unit)]] : []),
    ]).map((line) => `  ${line}`),
    ...(more > 0 ? [`  --json also has the ${count(more, 'node')} that lost the least.`] : []),
    ...(nodes.some((node) => node.usedCpuSeconds === null)
      ? paragraph('"used" leaves out the nodes whose kernel did not count it.')
      : []),
    ...findings.flatMap((finding) => describeFinding(finding, unit, width)),
    ...paragraph(
      findings.length === 0
        ? 'No findings.'
        : `For the causes and the fixes, run "affinityctl job ${id}" on one of those nodes.`,
    ),
  ];
}

function stateOf({ state }: Pick<ClusterJob, 'state'>): string {
  return state === 'unknown' ? 'no longer reported' : state;
}

function describeFinding(finding: ClusterJob['findings'][number], unit: Unit, width: number) {
  const { code, severity = 'warning', seconds, lostCpuSeconds: lost, nodes } = finding;
  const others = nodes.length - MAX_NAMED_NODES;
  const where =
    nodes.slice(0, MAX_NAMED_NODES).join(', ') + (others > 0 ? ` and ${others} more` : '');
  const held = seconds > 0 ? ` for ${duration(seconds)}` : '';
  const cost =
    lost === null ? 'Its cost is not known.' : `It cost ${amount(lost, unit)} ${unit.name}.`;
  return [
    '',
    paint(SEVERITY_COLOURS[severity], `${severity}: ${printable(code)}`),
    ...wrap(printable(`On ${where}${held}. ${cost}`), width, '  '),
  ];
}

function duration(seconds: number): string {
  if (seconds < 120) return `${Math.ceil(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
