/** What a job really holds of a node, and so how many such jobs the node can run. */
import { sum } from '../../base/collections.ts';
import { count } from '../../base/text.ts';
import { lacksRealMemory } from './capacity.ts';
import type { Verdict } from './judge.ts';
import type { Share } from './share.ts';

export interface Concurrency {
  readonly jobs: number;
  /** What runs out first. */
  readonly limit: 'CPUs' | 'memory' | 'GPUs';
}

export function jobsPerNode({ job, cpu, gres, memory }: Share): Concurrency {
  const { request, policy, node } = job;
  const cpus = Math.min(sum(cpu.open) * cpu.threads, policy.maxCpusPerNode);
  const shares = request.oversubscribe ? policy.willingJobsPerCpu : policy.jobsPerCpu;
  const isAlone = request.exclusive && !policy.exclusiveBy && policy.jobsPerCpu === 1;
  const byMemory =
    memory.isUnstated && !memory.mebibytes ? 1 : (node.memoryMiB ?? Infinity) / memory.mebibytes;
  const bounds: Concurrency[] = [
    { limit: 'CPUs', jobs: Math.max(Math.floor(cpus / cpu.held), 1) * (isAlone ? 1 : shares) },
    { limit: 'GPUs', jobs: gres.jobs },
    { limit: 'memory', jobs: policy.countsMemory ? Math.floor(byMemory) : Infinity },
  ];
  return bounds.reduce((least, bound) => (bound.jobs < least.jobs ? bound : least));
}

export function describeConcurrency({ jobs, limit }: Concurrency): string {
  return `One node can run ${count(jobs, 'such job')} at a time, limited by its ${limit}`;
}

/** Where a job gets other than it asked for. Whole cores are so common that the sums alone show them. */
export function notesOnHoldings({ job, asked, cpu, memory }: Verdict): string[] {
  const { request, policy, node } = job;
  const { tasks = Infinity, tasksPerNode = 0, cpusPerTask = 1, minCpus = 1 } = asked;
  const wanted = Math.max(cpu.started * cpusPerTask, minCpus);
  const holds = `The job holds ${count(cpu.held, 'CPU')} of a node, and not ${wanted}`;
  const isMore = cpu.held > wanted;
  const hasMore = isMore && !request.exclusive;
  return [
    tasks < tasksPerNode &&
      `The job starts only ${count(tasks, 'task')}: beside --ntasks, --ntasks-per-node is just a limit. For ${tasksPerNode} on a node, remove --ntasks`,
    policy.countsMemory && lacksRealMemory(node)
      ? `The job gets 1 MiB, because ${node.line?.where ?? ''} has no RealMemory. Only an admin can mend that`
      : memory.isUnstated &&
        "The job holds all of a node's memory, because it states none and the site has no DefMemPerCPU or DefMemPerNode. Add --mem to leave room for other jobs",
    isMore &&
      policy.exclusiveBy !== undefined &&
      `${holds}: under ${policy.exclusiveBy}, it gets whole nodes`,
    hasMore &&
      request !== asked &&
      cpu.asked > wanted &&
      `${holds}: under MaxMemPerCPU=${policy.maxMemory?.mebibytes ?? 0}, its memory brings CPUs with it`,
    hasMore &&
      asked.cpusPerGpu === undefined &&
      request === asked &&
      asked.gres.length > 0 &&
      cpu.cpusPerGpu > 0 &&
      cpu.asked > wanted &&
      `${holds}: DefCpuPerGPU gives it ${cpu.cpusPerGpu} for each GPU`,
    hasMore && policy.unit === 'socket' && `${holds}: under CR_Socket, it gets whole sockets`,
  ].filter((note) => note !== false);
}
