/** One job over all its nodes, and all its runs if it was requeued. */
import { cyclic, groupBy } from '../../base/collections.ts';
import { REMEDIES, type Remedy } from './causes.ts';
import { among, highest, METRICS, selectorOfJob } from './queries.ts';
import type { Ask, Figure, Window } from './queries.ts';
import {
  gravest,
  nodeNamer,
  ownerOf,
  runKeyOf,
  runsOf,
  UNKNOWN_CAUSE,
  type Loss,
  type Run,
} from './runs.ts';
import { sumKnown, totalOf, worstFirst, type Usage } from './usage.ts';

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
  readonly findings: readonly (Loss & Partial<Remedy> & { nodes: string[] })[];
}

export async function findJob(
  ask: Ask,
  id: string,
  window: Window,
): Promise<ClusterJob | undefined> {
  const named = await highest(ask, ['allocated'], window, selectorOfJob(id));
  // A node on which the job started no task knows it only by its plain id.
  const plainId = named.allocated?.at(0)?.labels.slurm_job;
  if (plainId === undefined) return undefined;
  return (await findJobs(ask, among('slurm_job', [plainId]), window))[0];
}

/** The jobs whose series `selector` picks. */
export async function findJobs(ask: Ask, selector: string, window: Window): Promise<ClusterJob[]> {
  const [samples, latest] = await Promise.all([
    highest(ask, Object.keys(METRICS) as Figure[], window, selector),
    ask(METRICS.allocated + selector, window.to),
  ]);
  const keyOf = runKeyOf(samples);
  const current = new Set(latest.map(keyOf));
  const byJob = groupBy(runsOf(samples, keyOf), ({ labels }) => labels.slurm_job ?? '');
  return [...byJob].map(([id, runs]) => jobOf(id, runs, current));
}

/** `current` holds the keys of the runs that their node's last scrape had. */
function jobOf(id: string, unsorted: readonly Run[], current: ReadonlySet<string>): ClusterJob {
  const runs = unsorted.toSorted((a, b) => a.startedAt.localeCompare(b.startedAt));
  const label = (name: string, of = runs) => of.findLast((run) => run.labels[name])?.labels[name];
  const instanceOf = ({ labels }: Run) => labels.instance ?? '';
  const nameOf = nodeNamer(runs.map(instanceOf));
  const nodeOf = (run: Run) => nameOf(instanceOf(run));
  const nodes = [...groupBy(runs, nodeOf)].map(([node, same]) => ({
    node,
    cpus: label('cpus', same),
    runs: same.length,
    ...spanOf(same, current),
  }));
  return {
    id,
    squeueId: label('squeue_id'),
    ...ownerOf(runs),
    ...spanOf(runs, current),
    nodes: nodes.sort((a, b) => worstFirst(a, b) || a.node.localeCompare(b.node)),
    findings: findingsOf(runs, nodeOf),
  };
}

/** The runs are in the order of their start. A job has ended if any node saw it end since the last. */
function spanOf(runs: readonly Run[], current: ReadonlySet<string>): Span {
  const starts = runs.map(({ startedAt }) => startedAt);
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
  const raised = runs.flatMap((run) => raisedIn(run).map((one) => ({ ...one, node: nodeOf(run) })));
  return [...groupBy(raised, ({ code, cause }) => [code, cause].join(' ')).values()]
    .map((same) => {
      const { code, cause } = cyclic(same, 0);
      const byNode = groupBy(same, ({ node }) => node);
      // Nodes run side by side, and the runs on one of them in turn.
      const held = [...byNode.values()].map(
        (list) => sumKnown(list.map((one) => one.seconds)) ?? 0,
      );
      return {
        code,
        cause,
        ...REMEDIES.get(cause),
        severity: gravest(same.map(({ severity }) => severity)),
        seconds: Math.max(...held),
        lostCpuSeconds: sumKnown(same.map(({ lostCpuSeconds }) => lostCpuSeconds)),
        nodes: [...byNode.keys()].sort(),
      };
    })
    .sort((a, b) => (b.lostCpuSeconds ?? 0) - (a.lostCpuSeconds ?? 0));
}

/** The losses under the codes that were raised. Those of no known cause go to the longest finding. */
function raisedIn({ losses }: Run): Loss[] {
  return [...groupBy(losses, ({ code }) => code).values()].flatMap((same) => {
    const raised = same.filter(({ severity }) => severity !== undefined);
    const [longest] = raised.sort((a, b) => b.seconds - a.seconds);
    if (!longest) return [];
    return same.map((loss) =>
      loss === longest || loss.cause !== UNKNOWN_CAUSE
        ? { ...loss, severity: loss.severity ?? longest.severity }
        : { ...longest, seconds: 0, lostCpuSeconds: loss.lostCpuSeconds },
    );
  });
}
