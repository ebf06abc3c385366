/** Adds a detector's symptoms up over time, and says when they have become findings. */
import { sum } from '../../base/collections.ts';
import type { Finding } from '../../base/finding.ts';
import { joinFindings, keyOf } from '../../jobs/model/kept-findings.ts';
import type { AccountEvidence } from '../sample/evidence.ts';
import type { Detector } from './detector.ts';

/** A break takes back only this share of its length, so that a rare hiccup never adds up. */
const FADING = 0.1;
/** Audits come a little early or late, which must not cost a whole further one. */
const TOLERANCE = 0.95;

/** What one detector has seen of one run. */
export interface Tally {
  /** Its last symptoms, raised or not. */
  readonly seen: readonly Finding[];
  /** Those that are findings, each with the time and the cost that it adds. */
  readonly raised: readonly Finding[];
  /** What has added up towards the first finding. */
  readonly pending: Pick<Finding, 'lostCpuSeconds' | 'program' | 'since'> & {
    readonly seconds: number;
  };
}

export const NO_TALLY: Tally = { seen: [], raised: [], pending: { seconds: 0 } };

/** `seconds` have passed since `before`. */
export function tally<Seen extends AccountEvidence>(
  detector: Detector<unknown, Seen>,
  evidence: Seen,
  before: Tally,
  seconds: number,
): Tally {
  const { code } = detector;
  const { run, settings } = evidence;
  const symptoms = (settings.ignore as string[]).includes(code) ? [] : detector.detect(evidence);
  const seen = symptoms.map(({ facts, ...symptom }): Finding => {
    const wording = detector.describe(facts, evidence);
    return { code, cause: 'unknown', ...wording, job: run.id, seconds, ...symptom };
  });
  if (detector.judgesWholeRun) return { ...NO_TALLY, seen, raised: seen };
  if (!detector.after) return seenTwice(seen, before, settings.interval / 2);
  const [first, ...others] = seen;
  if (!first) {
    const left = Math.max(0, before.pending.seconds - FADING * seconds);
    return left === 0 ? NO_TALLY : { ...NO_TALLY, pending: { ...before.pending, seconds: left } };
  }
  const total = joinFindings(before.pending, first);
  const earlier = sum(run.findings?.map((one) => (one.code === code && one.seconds) || 0) ?? []);
  const { seconds: lasted = 0, lostCpuSeconds, program, since } = total;
  return earlier + lasted >= TOLERANCE * detector.after(settings)
    ? { ...NO_TALLY, seen, raised: [total, ...others] }
    : { seen, raised: [], pending: { seconds: lasted, lostCpuSeconds, program, since } };
}

/** In `seen`, `seconds` becomes how long each has been seen without a break. */
function seenTwice(symptoms: readonly Finding[], before: Tally, mustLast: number): Tally {
  const lasted = new Map(before.seen.map((one) => [keyOf(one), one.seconds ?? 0]));
  const seen = symptoms.map((one) => {
    const earlier = lasted.get(keyOf(one));
    return { ...one, seconds: earlier === undefined ? 0 : earlier + (one.seconds ?? 0) };
  });
  const raised = symptoms.filter((_, index) => (seen[index]?.seconds ?? 0) >= mustLast);
  return { ...NO_TALLY, seen, raised };
}
