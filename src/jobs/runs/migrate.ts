import type { Run } from '../model/run.ts';

/** Fills in what 0.2.0 and earlier did not store. A newer run comes back as it is. */
export function migrateRun(stored: Run & { lostCpuSeconds?: number }): Run {
  if (stored.run !== undefined) return stored;
  const run = { ...stored };
  delete run.lostCpuSeconds;
  const { usage, findings } = run;
  const losses = (findings ?? []).flatMap(({ code, lostCpuSeconds: cpuSeconds }) =>
    cpuSeconds === undefined ? [] : { code, cause: 'unknown', cpuSeconds },
  );
  const unknownCpuSeconds = (usage?.allocatedCpuSeconds ?? 0) - (usage?.usedCpuSeconds ?? 0);
  return {
    ...run,
    usage: usage && { losses, unknownCpuSeconds: Math.max(0, unknownCpuSeconds), ...usage },
    findings: findings?.map((finding) => ({
      subject: (finding.details?.pid ?? finding.details?.otherJob)?.toString(),
      ...finding,
    })),
  };
}
