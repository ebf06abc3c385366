/** Samples put together as runs: one for each time that a job ran on a node. */
import { groupBy, sum } from '../../base/collections.ts';
import { SEVERITIES, type Severity } from '../../base/finding.ts';
import { RUN_LABELS, type Figure, type Sample } from './queries.ts';

export type Samples = Partial<Record<Figure, readonly Sample[]>>;

/** Seconds, or null for what nobody counted. */
export type Seconds = number | null;

export interface Usage {
  readonly allocatedCpuSeconds: number;
  readonly usedCpuSeconds: Seconds;
  readonly lostCpuSeconds: Seconds;
}

export interface RunFinding {
  readonly code: string;
  readonly severity: Severity | undefined;
  readonly seconds: number;
  readonly lostCpuSeconds: Seconds;
}

export interface Run extends Usage {
  readonly key: string;
  readonly labels: Sample['labels'];
  readonly endedAt: number | undefined;
  readonly findings: readonly RunFinding[];
}

export function keyOfRun({ labels }: Sample): string {
  return RUN_LABELS.map((name) => labels[name]).join(' ');
}

/**
 * A run has several series of one figure where a label changed, such as an owner who was learnt
 * late, or where a node is scraped twice. They count the same seconds, so only the highest holds.
 */
export function runsOf(samples: Samples): Run[] {
  const byRun = (figure: Figure) => groupBy(samples[figure] ?? [], keyOfRun);
  const [used, lost, held, end] = [byRun('used'), byRun('lost'), byRun('held'), byRun('end')];
  return [...byRun('allocated')].map(([key, allocated]) => {
    const findings = findingsOf(lost.get(key) ?? [], held.get(key) ?? []);
    return {
      key,
      labels: labelsOf(allocated),
      endedAt: top(end.get(key)) ?? undefined,
      allocatedCpuSeconds: top(allocated) ?? 0,
      usedCpuSeconds: top(used.get(key)),
      lostCpuSeconds: lostTo(findings),
      findings,
    };
  });
}

/** What a run has added since it stood at `before`. */
export function since(before: Run | undefined, run: Run): Run {
  if (!before) return run;
  const less = (now: Seconds, then: Seconds = null) => now && Math.max(0, now - (then ?? 0));
  const findings = run.findings.flatMap((finding) => {
    const earlier = before.findings.find(({ code }) => code === finding.code);
    const seconds = less(finding.seconds, earlier?.seconds) ?? 0;
    const lostCpuSeconds = less(finding.lostCpuSeconds, earlier?.lostCpuSeconds);
    return !earlier || seconds || lostCpuSeconds ? [{ ...finding, seconds, lostCpuSeconds }] : [];
  });
  return {
    ...run,
    allocatedCpuSeconds: less(run.allocatedCpuSeconds, before.allocatedCpuSeconds) ?? 0,
    usedCpuSeconds: less(run.usedCpuSeconds, before.usedCpuSeconds),
    lostCpuSeconds: lostTo(findings),
    findings,
  };
}

export function totalOf(parts: readonly Usage[]): Usage {
  return {
    allocatedCpuSeconds: sumKnown(parts.map((part) => part.allocatedCpuSeconds)) ?? 0,
    usedCpuSeconds: sumKnown(parts.map((part) => part.usedCpuSeconds)),
    lostCpuSeconds: sumKnown(parts.map((part) => part.lostCpuSeconds)),
  };
}

/** To the millisecond, and null if none is known. */
export function sumKnown(values: readonly Seconds[]): Seconds {
  const known = values.filter((value) => value !== null);
  return known.length === 0 ? null : Math.round(sum(known) * 1000) / 1000;
}

/** Names a run's node by its address less the port, unless only the port tells two apart. */
export function nodeNamer(runs: readonly Run[]): (run: Run) => string {
  const hostOf = (instance: string) => instance.replace(/:\d+$/, '');
  const hosts = groupBy(new Set(runs.map(({ labels }) => labels.instance ?? '')), hostOf);
  return ({ labels: { instance = '' } }) =>
    hosts.get(hostOf(instance))?.length === 1 ? hostOf(instance) : instance;
}

function top(samples: readonly Sample[] | undefined): Seconds {
  return samples ? Math.max(...samples.map(({ value }) => value)) : null;
}

/** The latest value of each label that any of the series has. */
function labelsOf(samples: readonly Sample[]): Sample['labels'] {
  return samples
    .toSorted((a, b) => a.value - b.value)
    .map(({ labels }) => labels)
    .reduce((earlier, later) => ({ ...earlier, ...later }));
}

function findingsOf(lost: readonly Sample[], held: readonly Sample[]): RunFinding[] {
  if (lost.length + held.length === 0) return [];
  const byCode = (samples: readonly Sample[]) => groupBy(samples, (one) => one.labels.code ?? '');
  const [lostBy, heldBy] = [byCode(lost), byCode(held)];
  return [...new Set([...heldBy.keys(), ...lostBy.keys()])].map((code) => ({
    code,
    severity: gravest(heldBy.get(code)?.map(({ labels }) => labels.severity) ?? []),
    seconds: top(heldBy.get(code)) ?? 0,
    lostCpuSeconds: top(lostBy.get(code)),
  }));
}

function lostTo(findings: readonly RunFinding[]): number {
  return sum(findings.map(({ lostCpuSeconds }) => lostCpuSeconds ?? 0));
}

export function gravest(severities: readonly (string | undefined)[]): Severity | undefined {
  return SEVERITIES.findLast((severity) => severities.includes(severity));
}
