/** `affinityctl job` on a host that has Slurm and no daemon. */
import { cyclic, groupBy } from '../../base/collections.ts';
import { gravestFirst } from '../../base/finding.ts';
import { Problem, PROBLEMS } from '../../base/problem.ts';
import { count, printable, quote } from '../../base/text.ts';
import type { Move } from '../../bind/hold/respread.ts';
import { compressHosts, Hostlist } from '../../node/slurm/hostlist.ts';
import { showClusterJob } from '../cluster-job.ts';
import { describeJob } from '../commands/job.ts';
import { describeFindings, exitByFindings } from '../findings.ts';
import { show, terminalWidth, wrap } from '../output.ts';
import { partsOfJobId } from '../prometheus/queries.ts';
import { usageFrom, worstFirst } from '../prometheus/usage.ts';
import { hasPrometheus, type SiteOptions } from '../site.ts';
import { tableOfNodes } from '../usage-cells.ts';
import { askLiveJob, describeFailures, requireReply } from './live-job.ts';
import type { LiveJob, NodeFinding } from './live-job.ts';
import { askNodes, mayAsk, type Answers } from './overlap.ts';
import { nodesInAccounts, queuedJobs, type QueuedJob } from './slurm.ts';

export interface LoginOptions extends SiteOptions {
  readonly node?: string;
  readonly respread?: boolean;
}

/** False where this host has no Slurm to ask. */
export async function showThroughSlurm(options: LoginOptions, shown: string): Promise<boolean> {
  const { id, step } = partsOfJobId(shown) ?? {};
  const queue = id === undefined ? undefined : await queuedJobs('--states=all', `--jobs=${id}`);
  if (id === undefined || !queue) return false;
  // Asked for an array or a heterogeneous job, squeue shows all its parts.
  const job = queue.find((one) => one.id === id || one.squeueId === id);
  const isWaiting = job ? job.state === 'PENDING' : queue.length > 0;
  if (job?.state === 'RUNNING' && mayAsk(job)) {
    const asked = onNode(job, options.node);
    await (options.respread ? respread(options, asked) : showLive(options, asked, step));
  } else if (isWaiting) {
    throw new Problem('not-found', `job ${id} is waiting to start`);
  } else if (!options.respread && options.node === undefined && (await hasPrometheus(options))) {
    await showClusterJob(options, shown);
  } else throw await whereItIs(id, job);
  return true;
}

function onNode(job: QueuedJob, node: string | undefined): QueuedJob {
  if (node === undefined) return job;
  if (new Hostlist(job.nodes).names().includes(node)) return { ...job, nodes: node };
  throw new Problem('not-found', `job ${job.squeueId} runs on ${job.nodes}, not on ${quote(node)}`);
}

async function whereItIs(id: string, job: QueuedJob | undefined): Promise<Problem> {
  if (job && !mayAsk(job)) return new Problem('forbidden', `job ${id} is another user's`);
  if (job && ['SUSPENDED', 'STOPPED', 'CONFIGURING'].includes(job.state)) {
    const state = job.state.toLowerCase();
    return new Problem('not-found', `job ${id} is ${state}, so Slurm starts no step in it now`);
  }
  const nodes = job ? job.nodes : await nodesInAccounts(id);
  const first = new Hostlist(nodes ?? '').names()[0];
  const lines = [
    job || first ? `job ${id} has ended.` : `Slurm shows no job ${id}. It may have ended long ago.`,
    'Its findings, if it had any, are at the end of its stderr, and its nodes keep its report.',
    `To see that of ${first ?? 'one'}, run: srun --nodelist=${first ?? 'NODE'} affinityctl job ${job?.id ?? id}`,
  ];
  return new Problem('not-found', lines.join('\n'));
}

async function respread(options: LoginOptions, job: QueuedJob): Promise<void> {
  const answers = await askNodes<{ moves: Move[] }>(job, 'POST', `/v1/jobs/${job.id}/respread`);
  requireReply(answers);
  const moves = answers.replies.flatMap(({ node, reply }) =>
    reply.moves.map((move) => ({ ...move, node })),
  );
  show(options, { moves }, () =>
    moves.map(({ pid, node, cpus }) => `Process ${pid} on ${node} is now on CPU ${cpus}`),
  );
  // The other nodes have no pile-up to spread.
  tellOfFailures(answers.failures.filter(({ isUnknown }) => !isUnknown));
}

async function showLive(options: LoginOptions, queued: QueuedJob, step?: string): Promise<void> {
  const job = await askLiveJob(queued, step);
  const width = terminalWidth();
  const inFull = step !== undefined || job.nodes.length + job.unreached.length === 1;
  show(options, job, () =>
    inFull
      ? job.nodes.flatMap((run) => ['', `On ${run.node}:`, ...describeJob(run, width)]).slice(1)
      : describeSum(job, width),
  );
  exitByFindings(job.findings);
  tellOfFailures(job.unreached);
}

/** What was printed is not the whole job, and a script must be able to see that. */
function tellOfFailures(failures: Answers<unknown>['failures']): void {
  for (const line of describeFailures(failures)) console.error(`Left out: ${printable(line)}`);
  if (failures.length > 0) process.exitCode = PROBLEMS['daemon-unreachable'].exitCode;
}

function describeSum(job: LiveJob, width: number): string[] {
  const { id, squeueId, user, nodes, unreached, findings } = job;
  const timesOf = (usage: Partial<Record<string, unknown>> = {}) =>
    usageFrom((time) => (typeof usage[time] === 'number' ? usage[time] : null));
  const rows = nodes.map(({ node, usage, cpus }) => ({ node, cpus, ...timesOf(usage) }));
  const where = count(nodes.length + unreached.length, 'node');
  return [
    printable(`Job ${squeueId ? `${squeueId} (${id})` : id}: user ${user}, running on ${where}`),
    '',
    ...tableOfNodes(
      rows.sort((a, b) => worstFirst(a, b)),
      timesOf(job.usage),
    ),
    ...(findings.length === 0 ? ['', 'No findings.'] : describeAlike(findings, width)),
    '',
    `For the tasks of one node, run "affinityctl job ${id} --node ${rows[0]?.node ?? ''}".`,
  ];
}

/** The nodes of a job mostly share its faults, so each is told once, as its worst node has it. */
function describeAlike(findings: readonly NodeFinding[], width: number): string[] {
  const costliest = findings.toSorted((a, b) => (b.lostCpuSeconds ?? 0) - (a.lostCpuSeconds ?? 0));
  const alike = groupBy(gravestFirst(costliest), ({ code, cause }) => [code, cause].join(' '));
  return [...alike.values()].flatMap((same) => {
    const worst = cyclic(same, 0);
    const others = same.map(({ node }) => node).filter((node) => node !== worst.node);
    const also = others.length > 0 ? ` It is also on ${compressHosts(others)}.` : '';
    return [
      ...describeFindings([worst], width),
      ...wrap(`That is on ${worst.node}.${also}`, width, '  '),
    ];
  });
}
