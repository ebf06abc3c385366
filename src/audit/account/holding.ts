import { heldIn, type GpuUse } from '../../jobs/model/gpu-use.ts';
import { gpusOfJob, isRunning, type ObservedJob } from '../../jobs/model/observed.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import { coresWithin } from '../../node/topology/topology.ts';

/** A job that keeps 2.1 CPUs busy needs two cores, not three. */
const SLACK = 0.15;
/** A program that uses less than this of one CPU is not feeding a GPU. */
const FEEDS_A_GPU = 0.02;

/** What a job holds on this node. */
export interface Holding {
  readonly cpus: number;
  readonly cores: number;
  readonly gpus: readonly Gpu[];
  /** The part of the node that goes with its GPUs. No other job could use those cores. */
  readonly coresOfGpus: number;
}

export function holdingOf({ topology, devices }: Machine, job: ObservedJob, cpus: CpuSet): Holding {
  const gpuShare = gpusOfJob(job).length / Math.max(1, devices.gpus.length);
  return {
    cpus: cpus.size,
    cores: Math.max(1, coresWithin(topology, cpus).length),
    gpus: gpusOfJob(job),
    coresOfGpus: Math.ceil(topology.cores.length * gpuShare),
  };
}

/** A GPU's cores are excused only while it is used. Where that is not known, the CPUs' use tells. */
export function withGpusInUse(
  holding: Holding,
  busyCpus: number,
  use: GpuUse | undefined,
): Holding {
  const { gpus, coresOfGpus } = holding;
  const inUse = gpus.filter((gpu) => heldIn(use, gpu)?.isInUse ?? busyCpus >= FEEDS_A_GPU);
  return {
    ...holding,
    coresOfGpus: Math.ceil((coresOfGpus * inUse.length) / Math.max(1, gpus.length)),
  };
}

export function coresNeeded({ coresOfGpus }: Holding, busyCores: number): number {
  return Math.max(1, coresOfGpus, Math.ceil(busyCores - SLACK));
}

/** A shell waits for its user, and an allocation without a script for their next step. */
export function isInteractive({ steps }: ObservedJob): boolean {
  const working = steps.filter(({ name, tasks }) => name !== 'extern' && tasks.some(isRunning));
  const isShell = ({ name, tasks }: (typeof steps)[number]) =>
    name === 'interactive' || tasks.some((task) => task.hasTerminal);
  return working.length === 0 || working.some(isShell);
}
