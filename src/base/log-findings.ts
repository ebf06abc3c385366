import { groupBy } from './collections.ts';
import type { Log } from './log.ts';
import type { Finding, Severity } from './finding.ts';

export const LOG_LEVELS: Record<Severity, keyof Log> = {
  info: 'info',
  warning: 'warn',
  error: 'error',
};

/** A line at each finding's own priority. Of those that differ only in their task, one speaks. */
export function logFindings(
  log: Log,
  fields: object,
  findings: readonly Finding[],
  message: string,
) {
  const alike = groupBy(findings, (finding) =>
    finding.job === undefined ? finding : [finding.code, finding.severity, finding.step].join(),
  );
  for (const [first, ...others] of alike.values()) {
    const alsoIn = others.length > 0 ? { similar: others.length } : {};
    // Logs are often sent on to where others than root read them.
    const line = { ...fields, ...first, ...alsoIn, program: undefined };
    if (first) log[LOG_LEVELS[first.severity]](line, message);
  }
}
