/** A kind of finding, as pure functions of the evidence. It keeps no time and no state. */
import type { Finding, FindingCode } from '../../base/finding.ts';
import type { Config } from '../../settings/config.ts';
import type { AccountEvidence, Evidence } from '../sample/evidence.ts';
import type { ObservedTask } from '../../jobs/model/observed.ts';

/** Something that is wrong in one audit. */
export interface Symptom<Facts> extends Pick<
  Finding,
  'step' | 'task' | 'rank' | 'subject' | 'seconds' | 'lostCpuSeconds'
> {
  readonly facts: Facts;
}

export type Wording = Omit<Finding, 'code' | keyof Symptom<unknown>>;

export interface Detector<Facts = unknown, Seen extends AccountEvidence = Evidence> {
  readonly code: FindingCode;
  detect(evidence: Seen): Symptom<Facts>[];
  describe(facts: Facts, evidence: Seen): Wording;
  /**
   * The seconds that its symptoms must add up to. Without it, each must be seen twice in a row:
   * cgroups are made before they are filled in, and runtimes move threads for a moment.
   */
  after?(settings: Config['audit']): number;
  /** Then its symptom speaks for all of the run so far, and a finding is taken back without one. */
  readonly judgesWholeRun?: boolean;
}

/** Where a symptom of one task is. */
export function placeOf(step: string, { localId, rank, pid }: ObservedTask) {
  return { step, task: localId, rank: rank?.id, subject: String(pid) };
}
