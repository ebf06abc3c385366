/** Joins the runs of one job id in the history. */
import { joinFindings, keepGravest, keyOf } from './kept-findings.ts';
import type { Run } from './run.ts';
import { mergeSteps } from './steps.ts';
import { addUsage } from './usage.ts';
import { withoutGaps } from '../../base/collections.ts';
import { addPhase } from './timeline.ts';

const KEPT_RUNS = 4;

/** A job without a cgroup between its steps ends once for each, and a requeued one for each run. */
export function mergeRuns(earlier: Run | undefined, later: Run): Run {
  if (!earlier || earlier.uid !== (later.uid ?? earlier.uid)) return later;
  // A crash can make a run end twice. Outside Slurm, an id is only its parent's pid.
  if (later.run !== undefined && later.run === earlier.run && !later.id.startsWith('run-')) {
    const held = ({ usage }: Run) => usage?.allocatedCpuSeconds ?? 0;
    return held(later) > held(earlier) ? { ...later, earlierRuns: earlier.earlierRuns } : earlier;
  }
  if (isRequeued(earlier, later)) {
    const { endedAt, cpus, findings, earlierRuns = [] } = earlier;
    const runs = [...earlierRuns, { endedAt, cpus, findings }];
    return { ...later, earlierRuns: runs.slice(-KEPT_RUNS) };
  }
  const before = new Map(earlier.findings?.map((finding) => [keyOf(finding), finding]));
  const again = (later.findings ?? []).map((one) => joinFindings(before.get(keyOf(one)), one));
  const { kept, dropped } = keepGravest([...before.values(), ...again]);
  const droppedFindings = dropped + (earlier.droppedFindings ?? 0) + (later.droppedFindings ?? 0);
  return {
    ...earlier,
    ...withoutGaps(later),
    startedAt: earlier.startedAt ?? later.startedAt,
    usage:
      earlier.usage && later.usage
        ? addUsage(earlier.usage, later.usage)
        : (earlier.usage ?? later.usage),
    timeline: (later.timeline ?? []).reduce(addPhase, earlier.timeline ?? []),
    repairs: (earlier.repairs ?? 0) + (later.repairs ?? 0),
    steps: mergeSteps(earlier.steps ?? [], later.steps ?? []),
    findings: kept,
    droppedFindings: droppedFindings > 0 ? droppedFindings : undefined,
  };
}

/** Slurm tells a requeued job's tasks so. And within one run, no step starts twice. */
function isRequeued(earlier: Run, later: Run): boolean {
  if (later.restarts !== undefined && later.restarts !== earlier.restarts) return true;
  // The Prolog runs once for each run.
  if (later.steps?.length === 0) return (later.startedAt ?? '') > (earlier.endedAt ?? '');
  return (later.steps ?? []).some(({ name, tasks }) => {
    const before = earlier.steps?.find((step) => step.name === name)?.tasks ?? [];
    const pids = new Set(before.map((task) => task.pid));
    return pids.size > 0 && tasks.length > 0 && !tasks.some((task) => pids.has(task.pid));
  });
}
