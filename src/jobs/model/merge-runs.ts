/** Joins the reports of one job id: stretches of one run, and runs after a requeue. */
import { keepGravest, keyOf } from './kept-findings.ts';
import type { JobReport, StepReport, Usage } from './run.ts';

/** Of those that have ended. A job may run a hundred thousand. */
export const KEPT_STEPS = 8;
const KEPT_RUNS = 4;

/** A job without a cgroup between its steps ends once for each, and a requeued one for each run. */
export function mergeReports(earlier: JobReport | undefined, later: JobReport): JobReport {
  if (!earlier || earlier.uid !== (later.uid ?? earlier.uid)) return later;
  if (isAnotherRun(earlier, later)) {
    const { endedAt, cpus, findings, earlierRuns = [] } = earlier;
    return {
      ...later,
      earlierRuns: [...earlierRuns, { endedAt, cpus, findings }].slice(-KEPT_RUNS),
    };
  }
  const before = new Map(earlier.findings?.map((finding) => [keyOf(finding), finding]));
  const again = (later.findings ?? []).map((finding) => {
    const { seconds, lostCpuSeconds } = before.get(keyOf(finding)) ?? {};
    return {
      ...finding,
      seconds: add(seconds, finding.seconds),
      lostCpuSeconds: add(lostCpuSeconds, finding.lostCpuSeconds),
    };
  });
  const { kept, dropped } = keepGravest([...before.values(), ...again]);
  const droppedFindings = dropped + (earlier.droppedFindings ?? 0) + (later.droppedFindings ?? 0);
  const usage = addUsage(earlier.usage, later.usage);
  const { squeueId, user, account, partition } = earlier;
  return {
    ...{ squeueId, user, account, partition },
    ...later,
    uid: earlier.uid,
    startedAt: earlier.startedAt ?? later.startedAt,
    usage,
    lostCpuSeconds: usage?.lostCpuSeconds,
    cpus: later.cpus ?? earlier.cpus,
    abstractCpus: later.abstractCpus ?? earlier.abstractCpus,
    restarts: later.restarts ?? earlier.restarts,
    repairs: (earlier.repairs ?? 0) + (later.repairs ?? 0),
    steps: mergeSteps(earlier.steps ?? [], later.steps ?? []),
    findings: kept,
    droppedFindings: droppedFindings > 0 ? droppedFindings : undefined,
    earlierRuns: earlier.earlierRuns,
  };
}

function addUsage(a: Usage | undefined, b: Usage | undefined): Usage | undefined {
  if (!a || !b) return a ?? b;
  return {
    allocatedCpuSeconds: a.allocatedCpuSeconds + b.allocatedCpuSeconds,
    usedCpuSeconds: add(a.usedCpuSeconds, b.usedCpuSeconds),
    lostCpuSeconds: a.lostCpuSeconds + b.lostCpuSeconds,
  };
}

function add(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined ? b : a + (b ?? 0);
}

/** Of two views of a step the later wins, unless its tasks had gone by then. */
export function mergeSteps(earlier: readonly StepReport[], later: readonly StepReport[]) {
  const seenRunning = (step?: StepReport) =>
    step?.tasks.filter((task) => task.threads > 0).length ?? 0;
  const steps = new Map(earlier.map((step) => [step.name, step]));
  for (const step of later) {
    const isBetter = step.running || seenRunning(step) >= seenRunning(steps.get(step.name));
    if (isBetter) steps.set(step.name, step);
  }
  const ended = [...steps.values()].filter((step) => !step.running);
  const forgotten = new Set(ended.slice(0, -Math.max(KEPT_STEPS, later.length)));
  return [...steps.values()].filter((step) => !forgotten.has(step));
}

/** Slurm tells a requeued job's tasks so. And within one run, no step starts twice. */
function isAnotherRun(earlier: JobReport, later: JobReport): boolean {
  if (later.restarts !== undefined && later.restarts !== earlier.restarts) return true;
  return (later.steps ?? []).some(({ name, tasks }) => {
    const before = earlier.steps?.find((step) => step.name === name)?.tasks ?? [];
    const pids = new Set(before.map((task) => task.pid));
    return pids.size > 0 && tasks.length > 0 && !tasks.some((task) => pids.has(task.pid));
  });
}
