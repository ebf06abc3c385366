import { sum } from '../../base/collections.ts';
import { count } from '../../base/text.ts';
import { isScriptStep } from '../../node/slurm/cgroup-layout.ts';
import { coresNeeded, type Holding } from '../account/holding.ts';
import type { AccountEvidence } from '../sample/evidence.ts';
import type { Detector } from './detector.ts';

interface Idleness {
  readonly holding: Holding;
  /** The cores that the job needed on average, and at most. */
  readonly meanCores: number;
  readonly peakCores: number;
}

/** Why the cores idled in this audit. It labels the lost time, whether or not the owner is told. */
export function idleCause({ booking }: AccountEvidence): string {
  const cores = booking?.usage.peakCores;
  return cores !== undefined && cores < 0.01 ? 'nothing-ran' : 'unknown';
}

/** A slow start is no waste if the job goes on to need its cores, so all of the run is judged. */
export const idleCores: Detector<Idleness, AccountEvidence> = {
  code: 'idle-cores',
  judgesWholeRun: true,

  detect({ run: { usage }, holding, settings }) {
    if (!usage?.measuredSeconds || !holding || holding.cores < 2) return [];
    const { halfIdleSeconds = 0, nearlyIdleSeconds = 0, peakCores = 0, losses = [] } = usage;
    const meanCores = (usage.neededCoreSeconds ?? 0) / usage.measuredSeconds;
    const isMostly = 2 * halfIdleSeconds > usage.measuredSeconds;
    const seconds = Math.max(nearlyIdleSeconds, isMostly ? halfIdleSeconds : 0);
    if (seconds < settings.idle_after) return [];
    const lostCpuSeconds = sum(
      losses.map((one) => (one.code === 'idle-cores' ? one.cpuSeconds : 0)),
    );
    return [{ seconds, lostCpuSeconds, facts: { holding, meanCores, peakCores } }];
  },

  describe({ holding, meanCores, peakCores }, { run }) {
    const { cores, cpus } = holding;
    const [usually, ever] = [coresNeeded(holding, meanCores), coresNeeded(holding, peakCores)];
    const started = run.steps?.filter(({ name }) => !isScriptStep(name)) ?? [];
    const perStep = started.map(
      ({ tasks }) => tasks.filter(({ rank }) => rank === undefined).length,
    );
    const hadBusyPhase = 2 * ever >= cores && ever > usually;
    const enough = hadBusyPhase ? usually : ever;
    const tasks = Math.min(Math.max(1, ...perStep), enough);
    const outlook = hadBusyPhase
      ? `It needed ${ever} at times, so the quiet part is better run as a job of its own.`
      : `${count(ever, 'core')} would have done.`;
    return {
      severity: 'warning',
      message: `The job kept ${meanCores.toFixed(1)} of its ${cores} cores busy on average. ${outlook}`,
      fix: `--ntasks-per-node=${tasks} --cpus-per-task=${Math.ceil(enough / tasks) * Math.round(cpus / cores)}`,
      details: { cores, busyCores: Number(meanCores.toFixed(2)), neededCores: enough },
    };
  },
};
