import type { CpuSet } from '../../node/ids/ids.ts';
import { isScriptStep } from '../../node/slurm/cgroup-layout.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { count } from '../../base/text.ts';
import { coresWithin } from '../../node/topology/topology.ts';
import type { Finding } from '../../base/finding.ts';
import { gpusOfJob, isRunning, type ObservedJob } from '../../jobs/model/observed.ts';

/** A job that keeps 2.1 CPUs busy needs two cores, not three. */
const SLACK = 0.15;

/** What a job holds, in cores: one busy thread makes a core busy, however many it could run. */
export interface Holding {
  readonly cores: number;
  readonly threadsPerCore: number;
  /** The part of the node that goes with its GPUs. No other job could use those cores. */
  readonly coresOfGpus: number;
}

export function holdingOf({ topology, devices }: Machine, job: ObservedJob, cpus: CpuSet): Holding {
  const cores = coresWithin(topology, cpus).length;
  const gpuShare = gpusOfJob(job).length / Math.max(1, devices.gpus.length);
  const coresOfGpus = Math.ceil(topology.cores.length * gpuShare);
  return { cores, threadsPerCore: cpus.size / Math.max(1, cores), coresOfGpus };
}

export function coresNeeded({ coresOfGpus }: Holding, busyCpus: number): number {
  return Math.max(1, coresOfGpus, Math.ceil(busyCpus - SLACK));
}

export function isMostlyIdle(holding: Holding, busyCpus: number, idleShare: number): boolean {
  return holding.cores - coresNeeded(holding, busyCpus) > idleShare * holding.cores;
}

/** In the CPUs that the job was allocated, so with every thread of an idle core. */
export function idleCpus(
  { cores, threadsPerCore, coresOfGpus }: Holding,
  busyCpus: number,
): number {
  return Math.max(0, cores - Math.max(busyCpus, coresOfGpus)) * threadsPerCore;
}

/** A shell waits for its user, and an allocation without a script for their next step. */
export function isInteractive({ steps }: ObservedJob): boolean {
  const working = steps.filter(({ name, tasks }) => name !== 'extern' && tasks.some(isRunning));
  const isShell = ({ name, tasks }: (typeof steps)[number]) =>
    name === 'interactive' || tasks.some((task) => task.hasTerminal);
  return working.length === 0 || working.some(isShell);
}

/** `peak` is the most CPUs that the job has ever kept busy. A smaller request must do for that too. */
export function idleCoresFinding(
  job: ObservedJob,
  holding: Holding,
  busy: number,
  peak: number,
): Finding {
  const { cores, threadsPerCore } = holding;
  const [needed, ever] = [coresNeeded(holding, busy), coresNeeded(holding, peak)];
  const started = job.steps.filter(({ name }) => !isScriptStep(name));
  const perStep = started.map(
    ({ tasks }) => tasks.filter((task) => isRunning(task) && !task.rank).length,
  );
  const tasks = Math.max(1, ...perStep);
  const request = (enough: number) => {
    const fewer = Math.min(tasks, enough);
    const cpusPerTask = Math.ceil(enough / fewer) * Math.round(threadsPerCore);
    return `--ntasks-per-node=${fewer} --cpus-per-task=${cpusPerTask}`;
  };
  const hadBusyPhase = 2 * ever >= cores && ever > needed;
  const outlook = hadBusyPhase
    ? `It used ${ever} earlier, so this part is better run as a job of its own.`
    : `${count(ever, 'core')} would have done.`;
  return {
    code: 'idle-cores',
    severity: 'warning',
    message: `The job keeps ${busy.toFixed(1)} of its ${cores} cores busy, and the others idle. ${outlook}`,
    fix: request(hadBusyPhase ? needed : ever),
    details: {
      cores,
      busyCores: Number(busy.toFixed(2)),
      neededCores: hadBusyPhase ? needed : ever,
    },
  };
}
