/** `affinityctl job`, answered by Prometheus. */
import { findJob, type ClusterJob } from './prometheus/cluster-job.ts';
import { printable } from '../base/text.ts';
import { paint, SEVERITY_COLOURS } from './colour.ts';
import { show, terminalWidth, wrap } from './output.ts';
import { noData, openPrometheus, windowOf, type SiteOptions } from './site.ts';
import { duration, tableOfNodes, usageColumns } from './usage-cells.ts';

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
  const { cpuTime } = usageColumns([job]);
  const facts = [
    ...(['user', 'account', 'partition'] as const).flatMap((key) =>
      job[key] ? `${key} ${job[key]}` : [],
    ),
    `started ${job.startedAt}`,
    job.endedAt === undefined ? stateOf(job) : `ended ${job.endedAt}`,
  ];
  const rows = nodes.map((node) => ({
    ...node,
    state: stateOf(node) + (node.runs > 1 ? `, ${node.runs} runs` : ''),
  }));
  const paragraph = (text: string) => ['', ...wrap(printable(text), width)];
  return [
    ...wrap(printable(`Job ${squeueId ? `${squeueId} (${id})` : id}: ${facts.join(', ')}`), width),
    '',
    ...tableOfNodes(rows, job),
    ...findings.flatMap((finding) => describeFinding(finding, cpuTime, width)),
    ...paragraph(
      findings.length === 0
        ? 'No findings.'
        : `For fixes with the job's own numbers, run "affinityctl job ${id}" on one of those nodes.`,
    ),
  ];
}

function stateOf({ state }: Pick<ClusterJob, 'state'>): string {
  return state === 'unknown' ? 'no longer reported' : state;
}

function describeFinding(
  finding: ClusterJob['findings'][number],
  cpuTime: (seconds: number) => string,
  width: number,
) {
  const { code, severity = 'warning', seconds, lostCpuSeconds: lost, nodes, why, fix } = finding;
  const others = nodes.length - MAX_NAMED_NODES;
  const where =
    nodes.slice(0, MAX_NAMED_NODES).join(', ') + (others > 0 ? ` and ${others} more` : '');
  const held = seconds > 0 ? ` for ${duration(seconds)}` : '';
  const cost = lost === null ? 'Its cost is not known.' : `It cost ${cpuTime(lost)}.`;
  return [
    '',
    paint(SEVERITY_COLOURS[severity], `${severity}: ${printable(code)}`),
    ...wrap(printable([`On ${where}${held}.`, cost, why ?? []].flat().join(' ')), width, '  '),
    ...(fix === undefined ? [] : [`  fix: ${fix}`]),
  ];
}
