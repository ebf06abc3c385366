/** One job over all its nodes, and all its runs if it was requeued. */
import { groupBy } from '../../base/collections.ts';
import { among, highest, METRICS, selectorOfJob, type Ask, type Window } from './queries.ts';
import { worstFirst } from './ranking.ts';
import {
  gravest,
  keyOfRun,
  nodeNamer,
  runsOf,
  sumKnown,
  totalOf,
  type Run,
  type RunFinding,
  type Usage,
} from './runs.ts';

interface Span extends Usage {
  /** `unknown` where a node fell silent before it told of the end. */
  readonly state: 'running' | 'ended' | 'unknown';
  readonly startedAt: string;
  readonly endedAt: string | undefined;
}

export interface ClusterJob extends Span {
  readonly id: string;
  readonly squeueId: string | undefined;
  readonly user: string | undefined;
  readonly account: string | undefined;
  readonly partition: string | undefined;
  readonly nodes: readonly (Span & { node: string; cpus: string | undefined; runs: number })[];
  readonly findings: readonly (RunFinding & { nodes: string[] })[];
}

export async function findJob(
  ask: Ask,
  id: string,
  window: Window,
): Promise<ClusterJob | undefined> {
  const named = await highest(ask, 'allocated', window, selectorOfJob(id));
  // A node on which the job started no task knows it only by its plain id.
  const plainId = named.at(0)?.labels.slurm_job;
  if (plainId === undefined) return undefined;
  const selector = among('slurm_job', [plainId]);
  const [allocated, used, lost, held, end, current] = await Promise.all([
    highest(ask, 'allocated', window, selector),
    highest(ask, 'used', window, selector),
    highest(ask, 'lost', window, selector),
    highest(ask, 'held', window, selector),
    highest(ask, 'end', window, selector),
    ask(METRICS.allocated + selector, window.to),
  ]);
  const runs = runsOf({ allocated, used, lost, held, end });
  return jobOf(plainId, runs, new Set(current.map(keyOfRun)));
}

/** `current` holds the keys of the runs that their node's last scrape had. */
function jobOf(id: string, unsorted: readonly Run[], current: ReadonlySet<string>): ClusterJob {
  const runs = unsorted.toSorted((a, b) => startOf(a).localeCompare(startOf(b)));
  const label = (name: string, of = runs) => of.findLast((run) => run.labels[name])?.labels[name];
  const nodeOf = nodeNamer(runs);
  const nodes = [...groupBy(runs, nodeOf)].map(([node, same]) => ({
    node,
    cpus: label('cpus', same),
    runs: same.length,
    ...spanOf(same, current),
  }));
  return {
    id,
    squeueId: label('squeue_id'),
    user: label('user'),
    account: label('account'),
    partition: label('partition'),
    ...spanOf(runs, current),
    nodes: nodes.sort((a, b) => worstFirst(a, b) || a.node.localeCompare(b.node)),
    findings: findingsOf(runs, nodeOf),
  };
}

function startOf({ labels }: Run): string {
  return labels.started ?? '';
}

/** The runs are in the order of their start. A job has ended if any node saw it end since the last. */
function spanOf(runs: readonly Run[], current: ReadonlySet<string>): Span {
  const starts = runs.map(startOf);
  const end = runs.reduce((last, { endedAt = 0 }) => Math.max(last, endedAt), 0);
  const endedAt = new Date(Math.round(end * 1000)).toISOString();
  const isRunning = runs.some((run) => run.endedAt === undefined && current.has(run.key));
  const hasEnded = !isRunning && endedAt >= (starts.at(-1) ?? '');
  return {
    state: isRunning ? 'running' : hasEnded ? 'ended' : 'unknown',
    startedAt: starts[0] ?? '',
    endedAt: hasEnded ? endedAt : undefined,
    ...totalOf(runs),
  };
}

function findingsOf(runs: readonly Run[], nodeOf: (run: Run) => string): ClusterJob['findings'] {
  const all = runs.flatMap((run) => run.findings.map((one) => ({ ...one, node: nodeOf(run) })));
  return [...groupBy(all, ({ code }) => code)]
    .map(([code, same]) => {
      const byNode = groupBy(same, ({ node }) => node);
      // Nodes run side by side, and the runs on one of them in turn.
      const held = [...byNode.values()].map(
        (list) => sumKnown(list.map((one) => one.seconds)) ?? 0,
      );
      return {
        code,
        severity: gravest(same.map(({ severity }) => severity)),
        seconds: Math.max(...held),
        lostCpuSeconds: sumKnown(same.map(({ lostCpuSeconds }) => lostCpuSeconds)),
        nodes: [...byNode.keys()].sort(),
      };
    })
    .sort((a, b) => (b.lostCpuSeconds ?? 0) - (a.lostCpuSeconds ?? 0));
}
