/** The detectors that need no more than a snapshot. */
import {
  cpusetMismatches,
  imbalanceFinding,
  overlapFinding,
  overlaps,
} from './findings/allocation.ts';
import { driftFinding } from './findings/drift.ts';
import type { Finding } from '../base/finding.ts';
import { gpuFarFindings, gpusSplitFinding } from './findings/gpus.ts';
import {
  allocatedCpus,
  cpusOfGroups,
  gpusOfJob,
  isRunning,
  rowsOf,
  tasksOf,
} from '../jobs/model/observed.ts';
import type { ObservedJob } from '../jobs/model/observed.ts';
import { readStatus } from '../node/linux/procfs.ts';
import type { NodeView } from '../node/live/live-node.ts';
import { isScriptStep } from '../node/slurm/cgroup-layout.ts';
import { coresWithin } from '../node/topology/topology.ts';
import { PerSnapshot, type Detector, type Evidence, type Round } from './detector.ts';

export function layoutDetectors(): Detector[] {
  const ofLayout = (judge: (node: NodeView, job: ObservedJob) => Finding[]): Detector => {
    const found = new PerSnapshot<Finding[]>();
    return { detect: (round, job) => found.derive(round, job.key, () => judge(round.node, job)) };
  };
  return [
    ofLayout(cpusetMismatches),
    new DriftDetector(),
    ofLayout(imbalances),
    ofLayout(gpuFindings),
    new OverlapDetector(),
  ];
}

class DriftDetector implements Detector {
  readonly #settled = new PerSnapshot<Finding[]>();

  detect(
    round: Round,
    job: ObservedJob,
    { repairs: { obstacles, isSettled } }: Evidence,
  ): Finding[] {
    const judge = () =>
      job.steps.flatMap(({ name: step, tasks }) =>
        tasks.flatMap((task) => {
          const drift = driftFinding(task, obstacles.get(task.pid));
          return drift ? [{ ...drift, step }] : [];
        }),
      );
    return isSettled ? this.#settled.derive(round, job.key, judge) : judge();
  }
}

class OverlapDetector implements Detector {
  readonly #pairs = new PerSnapshot<ReturnType<typeof overlaps>>();

  detect(round: Round, job: ObservedJob): Finding[] {
    const { node, jobs, settings } = round;
    if (settings.oversubscribed || node.sharesCores) return [];
    return this.#pairs
      .derive(round, 'all', () => overlaps(jobs))
      .filter(
        ([a, b]) => [a.key, b.key].includes(job.key) && isActive(node, a) && isActive(node, b),
      )
      .map(([a, b, shared]) => overlapFinding(a.key === job.key ? b : a, shared));
  }
}

/** A job that is suspended, by a signal or the freezer, or has no process left has given its CPUs up. */
export function isActive({ cgroups }: NodeView, job: ObservedJob): boolean {
  return job.steps.some(({ name, tasks }) => {
    const step = cgroups.layout.stepOf(`${job.key}/step_${name}`);
    if (name === 'extern' || !step || cgroups.isFrozen(step)) return false;
    return tasks.some((task) => isRunning(task) && !readStatus(cgroups.kernel, task.pid)?.stopped);
  });
}

function imbalances(node: NodeView, job: ObservedJob): Finding[] {
  const cpus = job.base === undefined ? undefined : allocatedCpus(job);
  return [(cpus && imbalanceFinding(node, cpus, () => taskCount(node, job))) ?? []].flat();
}

function gpuFindings(node: NodeView, job: ObservedJob): Finding[] {
  if (node.devices.gpus.length === 0) return [];
  const far = job.steps.flatMap((step) => {
    const rows = rowsOf(step)
      .filter(isRunning)
      .map((task) => ({ ...task, cpus: cpusOfGroups(task.groups) }));
    // Where there are ranks, it is they that use the GPUs, and not their launcher.
    const ranks = rows.filter(({ rank }) => rank);
    const findings = gpuFarFindings(node, allocatedCpus(step), ranks.length > 0 ? ranks : rows);
    return findings.map((finding) => ({ ...finding, step: step.name }));
  });
  const split =
    job.base === undefined ? undefined : gpusSplitFinding(node, gpusOfJob(job), allocatedCpus(job));
  return split ? [split, ...far] : far;
}

/** Where a script starts the ranks itself, Slurm's default of one for each core is our guess. */
function taskCount({ topology }: NodeView, job: ObservedJob): number {
  const started = job.steps.filter((step) => !isScriptStep(step.name));
  const largest = Math.max(
    0,
    ...started.map((step) => step.tasks.filter(({ rank }) => !rank).length),
  );
  const cpus = allocatedCpus(job);
  if (largest > 1 || !cpus) return largest;
  const cpusPerTask = tasksOf(job).find((task) => task.cpusPerTask)?.cpusPerTask;
  return cpusPerTask ? Math.floor(cpus.size / cpusPerTask) : coresWithin(topology, cpus).length;
}
