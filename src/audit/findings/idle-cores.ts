import { sum } from '../../base/collections.ts';
import type { Finding } from '../../base/finding.ts';
import type { StepReport } from '../../jobs/model/steps.ts';
import type { Phase } from '../../jobs/model/timeline.ts';
import type { Holding } from '../account/holding.ts';
import { adviseOnIdleness, causeOfIdling, isIdleCause } from '../advice/idle-cores.ts';
import type { AccountEvidence } from '../sample/evidence.ts';
import type { Detector } from './detector.ts';

const LASTING_SECONDS = 5;
/** A phase is `disturbed` however little the job itself does in it. */
const MAY_IDLE: readonly Phase['kind'][] = ['idle', 'serial', 'partly-busy', 'disturbed'];

interface Idleness {
  readonly holding: Holding;
  /** The cores that the job needed on average, and at most. */
  readonly meanCores: number;
  readonly peakCores: number;
}

/** Why the cores idled in this audit. It labels the lost time, whether or not the owner is told. */
export function idleCause({ node, run, holding, terms, booking }: AccountEvidence): string {
  if (!holding || !booking?.seconds) return 'unknown';
  const { usedCpuSeconds = 0, peakCores = usedCpuSeconds / booking.seconds } = booking.usage;
  return causeOfIdling({
    holding,
    terms,
    nodeCores: node.topology.cores.length,
    hasRunSteps: run.steps?.some(({ name }) => name !== 'extern') ?? false,
    busyCores: peakCores,
    ioWaitCpus: (booking.ioWaitSeconds ?? 0) / booking.seconds,
  });
}

/** A slow start is no waste if the job goes on to need its cores, so all of the run is judged. */
export const idleCores: Detector<Idleness, AccountEvidence> = {
  code: 'idle-cores',
  judgesWholeRun: true,

  detect({ run: { usage, timeline = [] }, holding, settings }) {
    if (!usage?.measuredSeconds || !holding || holding.cores < 2) return [];
    const { halfIdleSeconds = 0, nearlyIdleSeconds = 0, losses = [] } = usage;
    const meanCores = (usage.neededCoreSeconds ?? 0) / usage.measuredSeconds;
    const isMostly = 2 * halfIdleSeconds > usage.measuredSeconds;
    const seconds = Math.max(nearlyIdleSeconds, isMostly ? halfIdleSeconds : 0);
    if (seconds < settings.idle_after) return [];
    const lostCpuSeconds = sum(
      losses.map((one) => (one.code === 'idle-cores' ? one.cpuSeconds : 0)),
    );
    // The moment in which a job starts up says nothing of what it needs.
    const lasting = timeline.filter((phase) => phase.seconds >= LASTING_SECONDS);
    const needs = lasting.map((phase) => phase.neededCoreSeconds / phase.seconds);
    const peakCores = Math.min(holding.cores, Math.max(meanCores, ...needs));
    return [{ seconds, lostCpuSeconds, facts: { holding, meanCores, peakCores } }];
  },

  describe(facts, { run, terms }) {
    const { holding, meanCores } = facts;
    const losses = run.usage?.losses?.filter(({ code }) => code === 'idle-cores') ?? [];
    const main = losses.toSorted((a, b) => b.cpuSeconds - a.cpuSeconds)[0]?.cause ?? '';
    const { cause, why, fix, neededCores } = adviseOnIdleness({
      ...facts,
      cause: isIdleCause(main) ? main : 'unknown',
      terms,
      ranks: Math.max(1, ...(run.steps ?? []).map(ranksIn)),
      hasGpus: (run.gpus?.length ?? 0) > 0,
    });
    return {
      severity: 'warning',
      cause,
      message: `The job kept ${meanCores.toFixed(1)} of its ${holding.cores} cores busy on average. ${why}`,
      fix,
      details: { cores: holding.cores, busyCores: Number(meanCores.toFixed(2)), neededCores },
      ...idlestPhase(run.timeline ?? [], holding),
    };
  },
};

function ranksIn({ tasks }: StepReport): number {
  const ranks = tasks.filter(({ rank }) => rank !== undefined).length;
  return Math.max(
    ranks,
    tasks.filter(({ rank, localId }) => rank === undefined && localId !== undefined).length,
  );
}

function idlestPhase(
  timeline: readonly Phase[],
  { cores }: Holding,
): Pick<Finding, 'program' | 'since'> {
  const idled = ({ seconds, usedCpuSeconds }: Phase) => cores * seconds - usedCpuSeconds;
  const quiet = timeline.filter(({ kind }) => MAY_IDLE.includes(kind));
  const [idlest] = quiet.toSorted((a, b) => idled(b) - idled(a));
  if (!idlest) return {};
  const earlier = timeline.slice(0, timeline.indexOf(idlest));
  return {
    program: idlest.program,
    since: Math.round(sum(earlier.map(({ seconds }) => seconds))),
  };
}
