import { isUsersMistake, Problem } from '../../base/problem.ts';

interface Failure {
  readonly error: unknown;
  /** Whether the user asked for a binding. One who did not cannot have made a mistake. */
  readonly wasAsked: boolean;
  readonly isIdentified: boolean;
  readonly isDryRun: boolean;
}

/** How a launch that met an error is counted, and whether its caller hears of it. */
export function verdictOn({ error, wasAsked, isIdentified, isDryRun }: Failure) {
  const isMistake =
    isUsersMistake(error) || (error instanceof Problem && error.code === 'bad-rank');
  if (wasAsked && isMistake && isDryRun) return verdict('would_refuse', 'nothing');
  if (wasAsked && isMistake) return verdict('refused', 'error');
  if (isDryRun) return verdict('failed', 'nothing');
  if (wasAsked) return verdict('failed', 'error');
  if (isMistake || isIdentified) return verdict('failed', 'nothing');
  return verdict('failed', 'error');
}

function verdict(result: 'refused' | 'would_refuse' | 'failed', callerGets: 'error' | 'nothing') {
  return { result, callerGets };
}
