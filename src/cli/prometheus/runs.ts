/** Samples put together as runs: one for each time that a job ran on a node. */
import { groupBy, sum } from '../../base/collections.ts';
import { SEVERITIES, type Severity } from '../../base/finding.ts';
import type { Figure, Sample, Samples } from './queries.ts';
import { usageFrom, type Seconds, type Usage } from './usage.ts';

/** What one cause cost a run. Idle time is lost even where it raised no finding. */
export interface Loss {
  readonly code: string;
  readonly cause: string;
  /** Undefined where no finding was raised, or where its series was not asked for. */
  readonly severity: Severity | undefined;
  readonly seconds: number;
  readonly lostCpuSeconds: Seconds;
}

export interface Run extends Usage {
  readonly key: string;
  readonly labels: Sample['labels'];
  readonly startedAt: string;
  readonly endedAt: number | undefined;
  readonly losses: readonly Loss[];
}

type KeyOf = (sample: Sample) => string;

export const UNKNOWN_CAUSE = 'unknown';

/**
 * The label `run` names a run, as `started` changes if its daemon loses its state. Release 0.2.0
 * served only `started`, which also joins the two halves of a run that saw an upgrade.
 */
export function runKeyOf({ allocated = [] }: Samples): KeyOf {
  const keyBy = (label: string, { labels }: Sample) =>
    [labels.instance, labels.slurm_job, labels[label]].join(' ');
  const upgraded = new Map(
    allocated.filter(hasRunId).map((one) => [keyBy('started', one), keyBy('run', one)]),
  );
  return (sample) => {
    if (hasRunId(sample)) return keyBy('run', sample);
    const key = keyBy('started', sample);
    return upgraded.get(key) ?? key;
  };
}

function hasRunId({ labels }: Sample): boolean {
  return labels.run !== undefined;
}

/**
 * A run has several series of one figure where a label changed, such as an owner who was learnt
 * late, or where a node is scraped twice. They count the same seconds, so only the highest holds.
 */
export function runsOf(samples: Samples, keyOf: KeyOf): Run[] {
  const byRun = new Map(Object.entries(samples).map(([name, all]) => [name, groupBy(all, keyOf)]));
  return [...(byRun.get('allocated') ?? [])].map(([key, allocated]) => {
    const of = (figure: Figure) => byRun.get(figure)?.get(key) ?? [];
    const losses = lossesOf(of('lost'), of('held'));
    return {
      key,
      labels: labelsOf(allocated),
      startedAt: allocated.map(({ labels }) => labels.started ?? '').sort()[0] ?? '',
      endedAt: top(of('end')) ?? undefined,
      allocatedCpuSeconds: top(allocated) ?? 0,
      usedCpuSeconds: top(of('used')),
      lostCpuSeconds: lostTo(losses),
      takenCpuSeconds: top(of('taken')),
      allocatedGpuSeconds: top(of('allocatedGpus')),
      idleGpuSeconds: top(of('idleGpus')),
      losses,
    };
  });
}

/** What a run has added since it stood at `before`. */
export function since(before: Run | undefined, run: Run): Run {
  if (!before) return run;
  const losses = lossesSince(before.losses, run.losses);
  const added = usageFrom((time) => less(run[time], before[time]));
  return { ...run, ...added, lostCpuSeconds: lostTo(losses), losses };
}

function lossesSince(before: readonly Loss[], losses: readonly Loss[]): Loss[] {
  const twinOf = ({ code, cause }: Loss, others: readonly Loss[]) =>
    others.find((other) => other.code === code && other.cause === cause);
  // What a code had cost before an upgrade gave it causes. They count on from there.
  const carried = new Map(
    before.filter((one) => !twinOf(one, losses)).map((one) => [one.code, one.lostCpuSeconds]),
  );
  return losses.flatMap((loss) => {
    const earlier = twinOf(loss, before);
    const seconds = less(loss.seconds, earlier?.seconds) ?? 0;
    const added = less(loss.lostCpuSeconds, earlier?.lostCpuSeconds);
    const owed = carried.get(loss.code) ?? null;
    carried.set(loss.code, less(owed, added));
    const lostCpuSeconds = less(added, owed);
    return !earlier || seconds || lostCpuSeconds ? [{ ...loss, seconds, lostCpuSeconds }] : [];
  });
}

function less(now: Seconds, then: Seconds = null): Seconds {
  return now && Math.max(0, now - (then ?? 0));
}

/** Names a node by its address less the port, unless only the port tells two apart. */
export function nodeNamer(instances: Iterable<string>): (instance: string) => string {
  const hostOf = (instance: string) => instance.replace(/:\d+$/, '');
  const hosts = groupBy(new Set(instances), hostOf);
  return (instance) => (hosts.get(hostOf(instance))?.length === 1 ? hostOf(instance) : instance);
}

/** A daemon that has not learnt a user's name gives the uid. */
export function isUid(user: string): boolean {
  return /^\d+$/.test(user);
}

/** The latest of what the runs of one job say of its owner, and a name before a uid. */
export function ownerOf(series: readonly Pick<Sample, 'labels'>[]) {
  const all = (name: string) => series.flatMap(({ labels }) => labels[name] ?? []);
  const users = all('user');
  return {
    user: users.findLast((user) => !isUid(user)) ?? users.at(-1),
    account: all('account').at(-1),
    partition: all('partition').at(-1),
  };
}

function top(samples: readonly Sample[]): Seconds {
  return samples.length > 0 ? Math.max(...samples.map(({ value }) => value)) : null;
}

/** The latest value of each label that any of the series has. */
function labelsOf(samples: readonly Sample[]): Sample['labels'] {
  const inOrder = samples.toSorted((a, b) => a.value - b.value);
  return inOrder
    .map(({ labels }) => labels)
    .reduce((earlier, later) => ({ ...earlier, ...later, ...ownerOf(inOrder) }));
}

function lossesOf(lost: readonly Sample[], held: readonly Sample[]): Loss[] {
  const all = [...held, ...lost];
  const upgraded = new Set(all.filter(hasRunId).map(({ labels }) => labels.code));
  const current = all.filter((one) => hasRunId(one) || !upgraded.has(one.labels.code));
  const byCause = groupBy(current, ({ labels }) => [labels.code, labels.cause].join(' '));
  return [...byCause.values()].map((same) => ({
    code: same[0]?.labels.code ?? '',
    cause: same[0]?.labels.cause ?? UNKNOWN_CAUSE,
    severity: gravest(same.map(({ labels }) => labels.severity)),
    seconds: top(same.filter((one) => held.includes(one))) ?? 0,
    lostCpuSeconds: top(same.filter((one) => lost.includes(one))),
  }));
}

function lostTo(losses: readonly Loss[]): number {
  return sum(losses.map(({ lostCpuSeconds }) => lostCpuSeconds ?? 0));
}

export function gravest(severities: readonly (string | undefined)[]): Severity | undefined {
  return SEVERITIES.findLast((severity) => severities.includes(severity));
}
