/** Joins the runs of one job id in the history. */
import { joinFindings, keepGravest, keyOf } from './kept-findings.ts';
import type { Run } from './run.ts';
import { mergeSteps } from './steps.ts';
import { addUsage } from './usage.ts';
import { withoutGaps } from '../../base/collections.ts';

const KEPT_RUNS = 4;

/** A job without a cgroup between its steps ends once for each, and a requeued one for each run. */
export function mergeRuns(earlier: Run | undefined, later: Run): Run {
  if (!earlier || earlier.uid !== (later.uid ?? earlier.uid)) return later;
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
    repairs: (earlier.repairs ?? 0) + (later.repairs ?? 0),
    steps: mergeSteps(earlier.steps ?? [], later.steps ?? []),
    findings: kept,
    droppedFindings: droppedFindings > 0 ? droppedFindings : undefined,
  };
}

/** Slurm tells a requeued job's tasks so. And within one run, no step starts twice. */
function isRequeued(earlier: Run, later: Run): boolean {
  if (later.restarts !== undefined && later.restarts !== earlier.restarts) return true;
  return (later.steps ?? []).some(({ name, tasks }) => {
    const before = earlier.steps?.find((step) => step.name === name)?.tasks ?? [];
    const pids = new Set(before.map((task) => task.pid));
    return pids.size > 0 && tasks.length > 0 && !tasks.some((task) => pids.has(task.pid));
  });
}
