/** Each job hears of each kind of finding once. */
import { asEnded, type Finding } from '../../base/finding.ts';
import type { LiveRun } from '../../jobs/runs/runs.ts';

const SUMMARY = 'summary';

/** What its owner should hear of, and has not. With `inFull`, also what is only worth knowing. */
export function untold({ run, told }: LiveRun, inFull = false): Finding[] {
  const isNews = ({ code, severity }: Finding) =>
    (inFull || severity !== 'info') && !told.reported.includes(code);
  return (run.findings ?? []).filter(isNews).map(asEnded);
}

/** What to say now, and what the job has then been told. It gets one summary only. */
export function tell(live: LiveRun, wantsSummary: boolean) {
  const [findings, { reported }] = [untold(live, wantsSummary), live.told];
  const codes = [
    ...reported,
    ...findings.map(({ code }) => code),
    ...(wantsSummary ? [SUMMARY] : []),
  ];
  const withSummary = wantsSummary && !reported.includes(SUMMARY);
  return { findings, withSummary, told: { ...live.told, reported: [...new Set(codes)] } };
}
