/** Runs the detectors on one audit's evidence, and enters what they find in the run. */
import { JOB_CODES, type Finding, type FindingCode } from '../../base/finding.ts';
import { addFindings, keyOf } from '../../jobs/model/kept-findings.ts';
import type { Run } from '../../jobs/model/run.ts';
import { addUsage, NO_USAGE, type Loss } from '../../jobs/model/usage.ts';
import type { AccountEvidence, Evidence } from '../sample/evidence.ts';
import { ACCOUNT_DETECTORS, THREAD_DETECTORS } from './detectors.ts';
import { idleCause } from './idle-cores.ts';
import { NO_TALLY, tally, type Tally } from './tally.ts';
import type { Pending } from '../../jobs/runs/checkpoints.ts';

export type Tallies = ReadonlyMap<FindingCode, Tally>;

export interface Examination {
  readonly run: Run;
  readonly tallies: Tallies;
  /** The findings that hold, and of those the ones that the run has never had. */
  readonly holding: Finding[];
  readonly news: Finding[];
}

const OF_WHOLE_RUN = ACCOUNT_DETECTORS.filter((one) => one.judgesWholeRun).map(({ code }) => code);

export function examine(evidence: AccountEvidence | Evidence, before: Tallies): Examination {
  const last = (code: FindingCode) => before.get(code) ?? NO_TALLY;
  const fresh = new Map<FindingCode, Tally>();
  if ('threads' in evidence) {
    for (const one of THREAD_DETECTORS) {
      fresh.set(one.code, tally(one, evidence, last(one.code), evidence.threads.seconds));
    }
  }
  let { run } = evidence;
  if (evidence.booking) {
    const losses = lossesIn(evidence, fresh.get('pile-up')?.seen[0]);
    run = { ...run, usage: addUsage(run.usage ?? NO_USAGE, { ...NO_USAGE, losses }) };
    for (const one of ACCOUNT_DETECTORS) {
      fresh.set(
        one.code,
        tally(one, { ...evidence, run }, last(one.code), evidence.booking.seconds),
      );
    }
    run = { ...run, findings: run.findings?.filter(({ code }) => !OF_WHOLE_RUN.includes(code)) };
  }
  const raisedIn = (tallies: Tallies) => [...tallies.values()].flatMap(({ raised }) => raised);
  const [tallies, raised] = [new Map([...before, ...fresh]), raisedIn(fresh)];
  if (raisedIn(tallies).length === 0) return { run, tallies, holding: [], news: [] };

  const known = new Set([...(evidence.run.findings ?? []), ...raisedIn(before)].map(keyOf));
  const news = raised.filter((one) => !known.has(keyOf(one)));
  if (raised.length > 0) run = addFindings(run, raised, news);
  const totals = new Map(run.findings?.map((one) => [keyOf(one), one]));
  const holding = raisedIn(tallies).map((one) => totals.get(keyOf(one)) ?? one);
  return { run, tallies, holding, news: news.filter((one) => totals.has(keyOf(one))) };
}

/** What must outlast a restart. */
export function pendingIn(tallies: Tallies): Pending {
  return Object.fromEntries(
    [...tallies].flatMap(([code, { pending }]) => (pending.seconds > 0 ? [[code, pending]] : [])),
  );
}

export function talliesFrom(stored: Pending = {}): Tallies {
  return new Map(
    JOB_CODES.map((code) => [code, { ...NO_TALLY, pending: stored[code] ?? NO_TALLY.pending }]),
  );
}

/** Each lost second is under one code, whether or not that is raised. */
function lossesIn(evidence: AccountEvidence, pileUp: Finding | undefined): Loss[] {
  const piled = pileUp?.lostCpuSeconds ?? 0;
  const idle = (evidence.booking?.usage.lostCpuSeconds ?? 0) - piled;
  return [
    { code: 'pile-up', cause: pileUp?.cause ?? 'unknown', cpuSeconds: piled },
    { code: 'idle-cores', cause: idleCause(evidence), cpuSeconds: idle },
  ].filter(({ cpuSeconds }) => cpuSeconds > 0);
}
