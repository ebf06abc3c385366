import type { Phase } from '../../jobs/model/timeline.ts';
import type { Usage } from '../../jobs/model/usage.ts';
import type { Booking } from './account.ts';
import type { Holding } from './holding.ts';

/** What a job did in one booking. `program` is its busiest process. */
export function phaseOf({ seconds, usage }: Booking, holding: Holding, program?: string): Phase {
  const kind = kindOf(usage, seconds, holding);
  const hasRun = !['idle', 'suspended', 'unknown'].includes(kind);
  return {
    kind,
    seconds: seconds + (usage.suspendedSeconds ?? 0),
    usedCpuSeconds: usage.usedCpuSeconds ?? 0,
    neededCoreSeconds: usage.neededCoreSeconds ?? usage.usedCpuSeconds ?? 0,
    program: hasRun ? program : undefined,
  };
}

function kindOf(usage: Usage, seconds: number, { cpus, cores }: Holding): Phase['kind'] {
  const inCpus = (cpuSeconds = 0) => cpuSeconds / seconds;
  const used = inCpus(usage.usedCpuSeconds);
  if (usage.suspendedSeconds !== undefined) return 'suspended';
  if (usage.usedCpuSeconds === undefined) return 'unknown';
  if (inCpus(usage.takenCpuSeconds) >= Math.max(0.1, 0.02 * cpus)) return 'disturbed';
  if (inCpus(usage.strandedCpuSeconds) >= Math.max(0.5, 0.1 * used)) return 'piled-up';
  if (inCpus(usage.waitedSeconds) >= 0.5 * cpus) return 'oversubscribed';
  if (used < 0.1) return 'idle';
  if (used >= 0.75 * cores) return 'busy';
  return cores > 1 && used < 1.15 ? 'serial' : 'partly-busy';
}
