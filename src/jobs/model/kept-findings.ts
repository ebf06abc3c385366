import { cyclic, groupBy, sum } from '../../base/collections.ts';
import { gravestFirst, type Finding } from '../../base/finding.ts';
import type { Run } from './run.ts';

const KEPT_FINDINGS = 256;

/** Equal for two findings that are the same trouble, seen at different times. */
export function keyOf({ code, step, task, rank, subject }: Finding): string {
  return [code, step, task, rank, subject].join();
}

/**
 * The findings worth keeping, and how many were not. The first of each code stays, and then the
 * gravest, so that no flood of warnings can push out an error.
 */
export function keepGravest(findings: readonly Finding[]): { kept: Finding[]; dropped: number } {
  const latest = gravestFirst([...new Map(findings.map((one) => [keyOf(one), one])).values()]);
  const firsts = new Map(latest.toReversed().map((finding) => [finding.code, finding]));
  const ranked = [...new Set([...firsts.values(), ...latest])].slice(0, KEPT_FINDINGS);
  const chosen = new Set(ranked);
  const dropped = latest.filter((one) => !chosen.has(one));
  const kept = latest.filter((one) => chosen.has(one));
  return { kept: withCostsOf(dropped, kept), dropped: dropped.length };
}

/** The first of each code takes over what the dropped ones cost, so that totals stay whole. */
function withCostsOf(dropped: readonly Finding[], kept: readonly Finding[]): Finding[] {
  const costs = groupBy(
    dropped.filter((one) => one.lostCpuSeconds),
    ({ code }) => code,
  );
  return kept.map((finding) => {
    const others = costs.get(finding.code);
    costs.delete(finding.code);
    return others ? { ...finding, lostCpuSeconds: lostIn([finding, ...others]) } : finding;
  });
}

function lostIn(findings: readonly Finding[]): number {
  return sum(findings.map((finding) => finding.lostCpuSeconds ?? 0));
}

/** One trouble, seen in two stretches of time. The later has the last word on it. */
export function joinFindings(
  earlier: Pick<Finding, 'seconds' | 'lostCpuSeconds' | 'program' | 'since'> | undefined,
  later: Finding,
): Finding {
  const add = (a?: number, b?: number) => (a === undefined ? b : a + (b ?? 0));
  const isSame = (earlier?.program ?? later.program) === later.program;
  return {
    ...later,
    since: (isSame ? earlier?.since : undefined) ?? later.since,
    seconds: add(earlier?.seconds, later.seconds),
    lostCpuSeconds: add(earlier?.lostCpuSeconds, later.lostCpuSeconds),
  };
}

/** The gravest of each code speaks for it, with the cost of all and the longest duration. */
export function oneForEachCode(
  findings: readonly Finding[],
): { finding: Finding; count: number }[] {
  return [...groupBy(gravestFirst(findings), ({ code }) => code).values()].map((same) => {
    const timed = same.flatMap(({ seconds }) => seconds ?? []);
    const isPriced = same.some(({ lostCpuSeconds }) => lostCpuSeconds !== undefined);
    const seconds = timed.length > 0 ? Math.max(...timed) : undefined;
    const lostCpuSeconds = isPriced ? lostIn(same) : undefined;
    return { finding: { ...cyclic(same, 0), seconds, lostCpuSeconds }, count: same.length };
  });
}

/** Adds what `raised` have lasted and cost. Of `news`, those that find no room are counted. */
export function addFindings(run: Run, raised: readonly Finding[], news = raised): Run {
  const all = new Map<string, Finding>(run.findings?.map((one) => [keyOf(one), one]));
  for (const one of raised) {
    const known = all.get(keyOf(one));
    const { seconds, lostCpuSeconds } = one;
    all.set(
      keyOf(one),
      joinFindings(
        known,
        known && staysAsSaid(known, one) ? { ...known, seconds, lostCpuSeconds } : one,
      ),
    );
  }
  const { kept, dropped } = keepGravest([...all.values()]);
  const droppedFindings = (run.droppedFindings ?? 0) + Math.min(dropped, news.length);
  return { ...run, findings: kept, droppedFindings: droppedFindings || undefined };
}

/**
 * The first cause that is traced stays, since a program that winds down would give other advice.
 * The words change only where more has become known of the same cause, such as whose ranks it hit.
 */
function staysAsSaid(known: Finding, later: Finding): boolean {
  const facts = ({ details = {} }: Finding) => Object.keys(details).length;
  const isFuller = later.cause === known.cause && facts(later) > facts(known);
  return known.program !== undefined && known.cause !== 'unknown' && !isFuller;
}
