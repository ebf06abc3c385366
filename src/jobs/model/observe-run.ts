/** How a run's record follows what is seen of its job. */
import { createHash } from 'node:crypto';
import { withoutGaps } from '../../base/collections.ts';
import { asEnded, gravestFirst, type Finding } from '../../base/finding.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { allocatedCpus, gpusOfJob, isRunning, tasksOf, type ObservedJob } from './observed.ts';
import type { Run } from './run.ts';
import { mergeSteps, reportStep } from './steps.ts';
import type { Labels } from './labels.ts';

/** From what the kernel knows, so that any daemon finds the same. A requeue makes a new cgroup. */
export function runIdOf(bootId: string, { key, inode }: Pick<ObservedJob, 'key' | 'inode'>) {
  return createHash('sha256').update([bootId, key, inode].join()).digest('hex').slice(0, 16);
}

export function newRun(id: string, run: string): Run {
  return { id, run, running: true, gpus: [], repairs: 0, steps: [], findings: [] };
}

export function observeRun(run: Run, job: ObservedJob, { numbering }: Machine): Run {
  const [tasks, cpus, gpus] = [tasksOf(job), allocatedCpus(job), gpusOfJob(job)];
  const steps = job.steps.map((step) => reportStep(step, false));
  return {
    ...withClaims(run, tasks.find(({ labels = {} }) => Object.keys(labels).length > 0)?.labels),
    ...fromProlog(job.labels),
    ...withoutGaps({
      id: job.id,
      // At its start and its end, only root's processes are in a job.
      uid: run.uid === 0 ? job.uid : (run.uid ?? job.uid),
      restarts: run.restarts ?? tasks.find((task) => task.restarts)?.restarts,
      cpus: cpus?.toString(),
      abstractCpus: cpus && String(numbering.toAbstract(cpus)),
      gpus: gpus.length > 0 ? gpus.map((gpu) => gpu.id) : undefined,
    }),
    steps: mergeSteps(run.steps ?? [], steps),
  };
}

/** A task's word fills in only what is missing. */
export function withClaims(run: Run, claims: Labels = {}): Run {
  return { ...claims, ...run };
}

/** Slurm's Prolog learns of a job's components, but not of arrays. */
export function fromProlog(labels: Labels | undefined) {
  return { ...labels, ...(labels?.squeueId !== undefined && { registered: true }) };
}

/** With its steps as they are now, and only the findings that hold. */
export function asRunning(run: Run, job: ObservedJob, holding: readonly Finding[]): Run {
  const running = job.steps.filter(({ tasks }) => tasks.some(isRunning));
  const steps = run.steps?.map((kept) => {
    const now = running.find(({ name }) => name === kept.name);
    return now ? reportStep(now, true) : kept;
  });
  return { ...run, steps, findings: gravestFirst(holding), droppedFindings: undefined };
}

/** `wallTime` is in milliseconds since 1970. */
export function endRun(run: Run, wallTime: number): Run {
  const findings = gravestFirst(run.findings?.map(asEnded) ?? []);
  const endedAt = new Date(wallTime).toISOString();
  return { ...run, running: false, suspended: undefined, endedAt, findings };
}
