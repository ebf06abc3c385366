/** Findings about which CPUs jobs were given. */
import { sum } from '../../base/collections.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { coresWithin, numaIdsOf, partsWithin } from '../../node/topology/topology.ts';
import type { Finding } from '../../base/finding.ts';
import { allocatedCpus, type Allocation, type ObservedJob } from '../../jobs/model/observed.ts';

/** Smaller differences between sockets are what any shared node hands out. */
const UNEVEN_CORES = 3;
const UNEVEN_RATIO = 1.25;

export function cpusetMismatches({ numbering, topology }: Machine, job: ObservedJob): Finding[] {
  const compare = ({ cpuset, registered }: Allocation, step?: string): Finding[] => {
    const expected = registered?.intersect(topology.online);
    if (!cpuset || !expected || cpuset.intersect(topology.online).equals(expected)) return [];
    const subject = step === undefined ? 'The job' : `Step ${step}`;
    return [
      {
        code: 'cpuset-mismatch',
        severity: 'error',
        step,
        message: `${subject} was allocated abstract CPU ${numbering.toAbstract(expected)}, which is machine ${expected}, but its cpuset is ${cpuset}. Something else wrote it, or slurmd numbers the node differently than slurm.conf says.`,
        fix: 'affinityctl check && systemctl restart slurmd',
        details: { intended: String(expected), actual: String(cpuset) },
      },
    ];
  };
  return [...compare(job), ...job.steps.flatMap((step) => compare(step, step.name))];
}

/** Pairs of jobs that one slurmd put on the same CPUs. */
export function overlaps(jobs: readonly ObservedJob[]): [ObservedJob, ObservedJob, CpuSet][] {
  const placed = jobs.flatMap((job) => {
    const cpus = job.base === undefined ? undefined : allocatedCpus(job);
    return cpus ? [{ job, cpus }] : [];
  });
  let taken: CpuSet | undefined;
  return placed.flatMap(({ job, cpus }, index) => {
    const earlier = taken?.overlaps(cpus) ? placed.slice(0, index) : [];
    taken = taken?.union(cpus) ?? cpus;
    return earlier
      .filter((other) => other.job.base === job.base && other.cpus.overlaps(cpus))
      .map((other): [ObservedJob, ObservedJob, CpuSet] => [
        job,
        other.job,
        cpus.intersect(other.cpus),
      ]);
  });
}

export function overlapFinding(other: ObservedJob, shared: CpuSet): Finding {
  return {
    code: 'job-overlap',
    severity: 'error',
    message: `The job shares CPU ${shared} with job ${other.id}, though Slurm is not set to oversubscribe. A node line that does not fit the hardware is the usual cause.`,
    fix: 'affinityctl check',
    details: { cpus: String(shared), otherJob: other.id },
  };
}

/** Counted by Slurm's sockets, since those are what a request can balance. */
export function imbalanceFinding(
  { topology, numbering }: Machine,
  cpus: CpuSet,
  countTasks: () => number,
): Finding | undefined {
  const parts = partsWithin(numbering.hardware.socketCpus, cpus);
  if (parts.length < 2) return undefined;
  const cores = parts.map((part) => coresWithin(topology, part).length);
  const [fewest, most] = [Math.min(...cores), Math.max(...cores)];
  if (most - fewest < UNEVEN_CORES || most < fewest * UNEVEN_RATIO) return undefined;
  const tasks = countTasks();
  if (tasks < parts.length) return undefined;
  const split = cores.join(' + ');
  return {
    code: 'numa-imbalance',
    severity: 'warning',
    message: `The ${sum(cores)} cores are split ${split} over the sockets (NUMA node ${numaIdsOf(topology, cpus)}), so tasks on the fuller one get less cache and memory bandwidth, and the others wait for them.`,
    fix: `--ntasks-per-socket=${Math.ceil(tasks / parts.length)}`,
    details: { cores: split, cpus: String(cpus) },
  };
}
