/** `affinityctl jobs` on a host that has Slurm and no daemon. */
import { userInfo } from 'node:os';
import { messageOf } from '../../base/problem.ts';
import { count, printable } from '../../base/text.ts';
import { cpuTime } from '../../audit/report/user-report.ts';
import { compressHosts } from '../../node/slurm/hostlist.ts';
import { show, table, type OutputOptions } from '../output.ts';
import { findJobs } from '../prometheus/cluster-job.ts';
import { among } from '../prometheus/queries.ts';
import { hasPrometheus, openPrometheus, windowOf } from '../site.ts';
import { askLiveJob, describeFailures } from './live-job.ts';
import { queuedJobs, type QueuedJob } from './slurm.ts';

/** Each running job costs the controller a step. */
const MAX_JOBS = 20;
const AT_ONCE = 4;
const ENDED_SINCE = '24h';

interface Listed {
  readonly id: string;
  readonly squeueId: string | undefined;
  readonly user: string | undefined;
  readonly running: boolean;
  readonly endedAt?: string | undefined;
  readonly nodeList: string;
  /** These two are absent where the job's nodes were not asked, or one gave no answer. */
  readonly usage?: {
    readonly allocatedCpuSeconds: number;
    readonly usedCpuSeconds?: number | undefined;
    readonly lostCpuSeconds: number;
  };
  readonly findings?: readonly { readonly code: string }[];
}

/** False where this host has no Slurm to ask. */
export async function listThroughSlurm(options: OutputOptions & { config?: string }) {
  const isRoot = process.getuid?.() === 0;
  const queue = await queuedJobs('--states=running', '--sort=-S', ...(isRoot ? [] : ['--me']));
  if (!queue) return false;
  const running: Listed[] = [];
  for (let next = 0; next < Math.min(queue.length, MAX_JOBS); next += AT_ONCE) {
    running.push(...(await Promise.all(queue.slice(next, next + AT_ONCE).map(withFigures))));
  }
  const unasked = queue.slice(MAX_JOBS).map(asListed);
  const ended = (await hasPrometheus(options))
    ? await endedJobs(options).catch(leftOut)
    : undefined;
  const jobs = [...running, ...unasked, ...(ended ?? [])];
  const heading = ['job', 'user', 'ended', 'nodes', 'used', 'lost', 'findings'];
  show(options, { jobs }, () =>
    jobs.length === 0
      ? [`This host has no affinityd, and Slurm runs no job${isRoot ? '' : ' of yours'}.`]
      : table([heading, ...jobs.map(rowOf)]),
  );
  if (unasked.length > 0) {
    console.error(`The nodes of ${count(unasked.length, 'older job')} were not asked.`);
  }
  return true;
}

function asListed({ id, squeueId, user, nodes }: QueuedJob): Listed {
  return {
    id,
    squeueId: squeueId === id ? undefined : squeueId,
    user,
    running: true,
    nodeList: nodes,
  };
}

async function withFigures(job: QueuedJob): Promise<Listed> {
  try {
    const { usage, findings, unreached } = await askLiveJob(job);
    if (unreached.length > 0) throw new Error(describeFailures(unreached).join('; '));
    return { ...asListed(job), usage, findings };
  } catch (error) {
    console.error(printable(`No figures for job ${job.squeueId}: ${messageOf(error)}`));
    return asListed(job);
  }
}

async function endedJobs(given: { config?: string }): Promise<Listed[]> {
  const options = { ...given, since: ENDED_SINCE };
  const { ask } = await openPrometheus(options);
  const { username, uid } = userInfo();
  const jobs = await findJobs(ask, among('user', [username, String(uid)]), windowOf(options));
  return jobs
    .filter(({ state }) => state === 'ended')
    .sort((a, b) => (b.endedAt ?? '').localeCompare(a.endedAt ?? ''))
    .slice(0, MAX_JOBS)
    .map(({ id, squeueId, user, endedAt, nodes, findings, ...times }) => ({
      ...{ id, squeueId, user, running: false, endedAt, findings },
      nodeList: compressHosts(nodes.map(({ node }) => node)),
      usage: {
        allocatedCpuSeconds: times.allocatedCpuSeconds,
        usedCpuSeconds: times.usedCpuSeconds ?? undefined,
        lostCpuSeconds: times.lostCpuSeconds ?? 0,
      },
    }));
}

function leftOut(error: unknown): undefined {
  console.error(printable(`Ended jobs are left out: ${messageOf(error)}`));
}

function rowOf({ id, squeueId, user, endedAt, nodeList, usage, findings }: Listed): string[] {
  const { allocatedCpuSeconds: held = 0, usedCpuSeconds: used, lostCpuSeconds: lost } = usage ?? {};
  const codes = [...new Set(findings?.map(({ code }) => code))].join(', ');
  return [
    squeueId ?? id,
    user ?? '-',
    endedAt?.replace(/\.\d+/, '') ?? 'running',
    nodeList,
    used === undefined || held === 0 ? '?' : `${Math.min(100, Math.round((100 * used) / held))}%`,
    lost === undefined ? '?' : lost > 0 ? cpuTime(lost) : '-',
    findings ? codes || '-' : '?',
  ].map(printable);
}
