/** A running job, summed over what its nodes say. */
import { Problem } from '../../base/problem.ts';
import { compressHosts } from '../../node/slurm/hostlist.ts';
import { groupBy } from '../../base/collections.ts';
import type { Run } from '../../jobs/model/run.ts';
import { addUsage, NO_USAGE, type Usage } from '../../jobs/model/usage.ts';
import { askNodes, type Answers } from './overlap.ts';
import type { QueuedJob } from './slurm.ts';

export type NodeFinding = NonNullable<Run['findings']>[number] & { readonly node: string };

export interface LiveJob {
  readonly id: string;
  readonly squeueId: string | undefined;
  readonly user: string;
  readonly running: true;
  /** Of the nodes that answered. */
  readonly usage: Usage;
  readonly findings: readonly NodeFinding[];
  readonly nodes: readonly (Run & { readonly node: string })[];
  readonly unreached: Answers<Run>['failures'];
}

/** With a `step`, each node tells only of that one. */
export async function askLiveJob(job: QueuedJob, step?: string): Promise<LiveJob> {
  const { id, squeueId, user } = job;
  const path = `/v1/jobs/${step === undefined ? id : `${id}.${step}`}`;
  const answers = await askNodes<Run>(job, 'GET', path);
  requireReply(answers);
  const nodes = answers.replies.map(({ node, reply }) => ({ ...reply, node }));
  return {
    id,
    squeueId: squeueId === id ? undefined : squeueId,
    user,
    running: true,
    usage: nodes.map(({ usage = NO_USAGE }) => usage).reduce(addUsage),
    findings: nodes.flatMap(({ node, findings = [] }) => findings.map((one) => ({ ...one, node }))),
    nodes,
    // A step need not run on every node of its job.
    unreached: answers.failures.filter(({ isUnknown }) => step === undefined || !isUnknown),
  };
}

export function requireReply({ replies, failures }: Answers<unknown>): void {
  if (replies.length > 0) return;
  const isUnknown = failures.every((failure) => failure.isUnknown);
  throw new Problem(
    isUnknown ? 'not-found' : 'daemon-unreachable',
    describeFailures(failures).join('\n'),
  );
}

export function describeFailures(failures: Answers<unknown>['failures']): string[] {
  return [...groupBy(failures, ({ detail }) => detail)].map(
    ([detail, same]) => `${compressHosts(same.map(({ node }) => node))}: ${detail}`,
  );
}
