const MAX_TIMEOUT_S = 3600;

/** How long to wait for an answer: the seconds in AFFINITY_TIMEOUT, or else `usualSeconds`. */
export function deadlineOf(usualSeconds: number): { seconds: number; signal: AbortSignal } {
  const asked = Number(process.env.AFFINITY_TIMEOUT);
  const seconds = asked > 0 ? Math.min(asked, MAX_TIMEOUT_S) : usualSeconds;
  return { seconds, signal: AbortSignal.timeout(Math.ceil(seconds * 1000)) };
}
