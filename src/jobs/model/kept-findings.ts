import { groupBy, sum } from '../../base/collections.ts';
import { gravestFirst, type Finding } from '../../base/finding.ts';

const KEPT_FINDINGS = 256;

/** Equal for two findings that are the same trouble, seen at different times. */
export function keyOf({ code, step, task, rank, details }: Finding): string {
  return [code, step, task, rank, details?.pid, details?.otherJob].join();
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
export function withCostsOf(dropped: readonly Finding[], kept: readonly Finding[]): Finding[] {
  const owed = groupBy(
    dropped.filter((one) => one.lostCpuSeconds),
    ({ code }) => code,
  );
  return kept.map((finding) => {
    const others = owed.get(finding.code);
    owed.delete(finding.code);
    return others ? { ...finding, lostCpuSeconds: lostIn([finding, ...others]) } : finding;
  });
}

export function lostIn(findings: readonly Finding[]): number {
  return sum(findings.map((finding) => finding.lostCpuSeconds ?? 0));
}
