import { sum } from '../../base/collections.ts';
import { allocatedCpus, tasksOf, type ObservedJob } from '../../jobs/model/observed.ts';
import type { CpuSet, NumaSet } from '../../node/ids/ids.ts';
import { isScriptStep } from '../../node/slurm/cgroup-layout.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { coresWithin, numaIdsOf, partsWithin } from '../../node/topology/topology.ts';
import type { Detector, Wording } from './detector.ts';

/** Smaller differences between sockets are what any shared node hands out. */
const UNEVEN_CORES = 3;
const UNEVEN_RATIO = 1.25;

interface Imbalance {
  readonly cpus: CpuSet;
  readonly numaNodes: NumaSet;
  /** For each socket. */
  readonly cores: readonly number[];
  readonly tasks: number;
}

export const numaImbalance: Detector<Imbalance> = {
  code: 'numa-imbalance',
  detect({ node, job }) {
    const cpus = job.base === undefined ? undefined : allocatedCpus(job);
    const facts = cpus && findImbalance(node, cpus, taskCount(node, job, cpus));
    return facts ? [{ facts }] : [];
  },
  describe: describeImbalance,
};

/** Counted by Slurm's sockets, since those are what a request can balance. */
export function findImbalance(
  machine: Machine,
  cpus: CpuSet,
  tasks: number,
): Imbalance | undefined {
  const { topology, numbering } = machine;
  const parts = partsWithin(numbering.hardware.socketCpus, cpus);
  if (parts.length < 2 || tasks < parts.length) return undefined;
  const cores = parts.map((part) => coresWithin(topology, part).length);
  const [fewest, most] = [Math.min(...cores), Math.max(...cores)];
  if (most - fewest < UNEVEN_CORES || most < fewest * UNEVEN_RATIO) return undefined;
  return { cpus, numaNodes: numaIdsOf(topology, cpus), cores, tasks };
}

export function describeImbalance({ cpus, numaNodes, cores, tasks }: Imbalance): Wording {
  const split = cores.join(' + ');
  return {
    severity: 'warning',
    cause: 'uneven-allocation',
    message: `The ${sum(cores)} cores are split ${split} over the sockets (NUMA node ${numaNodes}), so tasks on the fuller one get less cache and memory bandwidth, and the others wait for them.`,
    fix: `--ntasks-per-socket=${Math.ceil(tasks / cores.length)}`,
    details: { cores: split, cpus: String(cpus) },
  };
}

/** Where a script starts the ranks itself, Slurm's default of one for each core is our guess. */
function taskCount({ topology }: Machine, job: ObservedJob, cpus: CpuSet): number {
  const started = job.steps.filter((step) => !isScriptStep(step.name));
  const sizes = started.map(
    (step) => step.tasks.filter(({ rank, isWorker }) => !rank && !isWorker).length,
  );
  if (sizes.some((size) => size > 1)) return Math.max(...sizes);
  const cpusPerTask = tasksOf(job).find((task) => task.cpusPerTask)?.cpusPerTask;
  return cpusPerTask ? Math.floor(cpus.size / cpusPerTask) : coresWithin(topology, cpus).length;
}
