import { gravestFirst, type Finding } from './finding.ts';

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
  return { kept: latest.filter((one) => chosen.has(one)), dropped: latest.length - chosen.size };
}
