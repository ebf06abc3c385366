import {
  cpusetMismatches,
  imbalanceFinding,
  overlapFinding,
  overlaps,
} from '../findings/allocation.ts';
import { driftFinding, type Obstacle } from '../findings/drift.ts';
import type { Finding } from '../findings/finding.ts';
import { gpuFarFindings, gpusSplitFinding } from '../findings/gpus.ts';
import {
  allocatedCpus,
  cpusOfGroups,
  gpusOfJob,
  isRunning,
  tasksOf,
} from '../findings/observed.ts';
import type { ObservedJob, ObservedTask } from '../findings/observed.ts';
import { pileUpFinding, type Pile } from '../findings/pile-up.ts';
import { readStatus } from '../linux/procfs.ts';
import { isScriptStep } from '../slurm/cgroup-layout.ts';
import { coresWithin } from '../topology/topology.ts';
import type { NodeView } from '../node/live-node.ts';

export interface Evidence {
  readonly obstacles: ReadonlyMap<ObservedTask, Obstacle>;
  readonly pile: Pile | undefined;
}

/** What is wrong with one job, taken alone. */
export function diagnoseJob(node: NodeView, job: ObservedJob, evidence: Evidence): Finding[] {
  const findings = cpusetMismatches(node, job);
  if (evidence.pile) findings.push(pileUpFinding(job, evidence.pile, node.slurm.version));
  for (const { name: step, tasks } of job.steps) {
    for (const task of tasks) {
      const drift = driftFinding(task, evidence.obstacles.get(task));
      if (drift) findings.push({ ...drift, step });
    }
  }
  const cpus = job.base === undefined ? undefined : allocatedCpus(job);
  const imbalance = cpus && imbalanceFinding(node, cpus, () => taskCount(node, job));
  return [...findings, imbalance ?? [], diagnoseGpus(node, job)].flat();
}

function diagnoseGpus(node: NodeView, job: ObservedJob): Finding[] {
  if (node.devices.gpus.length === 0) return [];
  const far = job.steps.flatMap((step) => {
    const tasks = step.tasks
      .filter(isRunning)
      .map((task) => ({ ...task, cpus: cpusOfGroups(task.groups) }));
    const findings = gpuFarFindings(node, allocatedCpus(step), tasks);
    return findings.map((finding) => ({ ...finding, step: step.name }));
  });
  const split = job.base === undefined ? undefined : gpusSplitFinding(node, gpusOfJob(job));
  return split ? [split, ...far] : far;
}

/** By job key. A job that is suspended, or has no process left, has given its CPUs up. */
export function diagnoseOverlaps(jobs: readonly ObservedJob[]): [string, Finding][] {
  const isActive = (job: ObservedJob) =>
    job.steps.some(
      ({ name, tasks }) =>
        name !== 'extern' && tasks.some((t) => isRunning(t) && !readStatus(t.pid)?.stopped),
    );
  return overlaps(jobs)
    .filter(([a, b]) => isActive(a) && isActive(b))
    .flatMap(([a, b, shared]): [string, Finding][] => [
      [a.key, overlapFinding(b, shared)],
      [b.key, overlapFinding(a, shared)],
    ]);
}

/** Where a script starts the ranks itself, Slurm's default of one for each core is our guess. */
function taskCount({ topology }: NodeView, job: ObservedJob): number {
  const started = job.steps.filter((step) => !isScriptStep(step.name));
  const largest = Math.max(0, ...started.map((step) => step.tasks.length));
  const cpus = allocatedCpus(job);
  if (largest > 1 || !cpus) return largest;
  const cpusPerTask = tasksOf(job).find((task) => task.cpusPerTask)?.cpusPerTask;
  return cpusPerTask ? Math.floor(cpus.size / cpusPerTask) : coresWithin(topology, cpus).length;
}
