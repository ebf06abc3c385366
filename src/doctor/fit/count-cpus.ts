/** The cores that a job needs of its fullest node. */
import { range, sum } from '../../base/collections.ts';
import { coreCount } from '../../node/slurm/node-line.ts';
import { count } from '../../base/text.ts';
import type { GresShare } from './count-gres.ts';
import type { Case } from './refusal.ts';

export interface CpuShare {
  /** Slurm wants room for these, and starts only those that the job has. */
  readonly tasks: number;
  readonly started: number;
  /** Those of the tasks that get CPUs of their own. */
  readonly running: number;
  readonly asked: number;
  /** As squeue would show them. */
  readonly held: number;
  /** Those of them that the job may run on. */
  readonly usable: number;
  /** The cores that hold the CPUs asked for. */
  readonly needed: number;
  /** The CPUs of a core, and those of them that the job uses. */
  readonly threads: number;
  readonly used: number;
  /** 0 where nothing sets it. */
  readonly cpusPerGpu: number;
  /** How many of each socket's cores a job may have, and how many of those suit this one's GPUs. */
  readonly open: readonly number[];
  readonly bySocket: readonly number[];
  readonly steps: readonly string[];
}

export function countCpus(job: Case, tasks: number, gres: GresShare): CpuShare {
  const { request, policy, node } = job;
  const { cpusPerTask = 1, exclusive } = request;
  // With CPUs= equal to the number of cores, a "CPU" is a core.
  const threads = node.cpus <= coreCount(node) ? 1 : node.threadsPerCore;
  const cpusPerGpu =
    request.cpusPerGpu ?? (request.cpusPerTask ? 0 : (policy.defaultCpusPerGpu ?? 0));
  const forGpus = gres.gpus * cpusPerGpu;
  const isOneEach = policy.oneTaskPerCore && policy.unit !== 'cpu' && forGpus === 0;
  const tasksPerCore = request.tasksPerCore ?? (isOneEach ? 1 : Infinity);
  const used = Math.min(threads, request.threadsPerCore ?? threads, tasksPerCore * cpusPerTask);

  const open = coresBySocket(job, threads);
  // The CPUs for a total of GPUs are looked for only on their sockets.
  const staysNear = request.enforcesBinding || (forGpus > 0 && request.isGpuTotal && !exclusive);
  const bySocket = open.map((free, socket) =>
    staysNear && gres.bySocket?.[socket] === 0 ? 0 : free,
  );
  const available = sum(bySocket);
  const running = request.overcommit && !(request.countsEachTask && exclusive) ? 1 : tasks;
  // With GPUs, a core's tasks are counted even where the job has fewer.
  const fewest = gres.gpus > 0 && !request.overcommit ? (request.tasksPerCore ?? 1) : 1;
  const asked = Math.max(Math.max(running, fewest) * cpusPerTask, request.minCpus ?? 1, forGpus);
  const ownCores = tasksPerCore === 1 ? running * Math.ceil(cpusPerTask / used) : 0;
  const needed = Math.max(Math.ceil(asked / used), ownCores);
  const sockets = Math.ceil(needed / node.coresPerSocket);
  const wholeSockets =
    policy.unit === 'socket' ? Math.min(sockets * node.coresPerSocket, available) : 0;
  const cores = Math.max(needed, exclusive ? available : wholeSockets);
  const held = policy.unit === 'cpu' && used === threads && !exclusive ? asked : cores * threads;
  const isNarrowed = (request.threadsPerCore ?? threads) < threads && policy.unit !== 'cpu';

  const started = Math.min(tasks, request.tasks ?? Infinity);
  const counted = asked === started * cpusPerTask ? '' : `, counted as ${asked}`;
  return {
    ...{ tasks, started, running, asked, held, needed, threads, used, cpusPerGpu, open, bySocket },
    usable: isNarrowed ? cores * used : held,
    steps: [
      `${count(started, 'task')} x ${count(cpusPerTask, 'CPU')} on the node${counted}, at ${count(used, 'thread')} a core: ${count(needed, 'core')}, of ${available} that jobs may use`,
      `The job holds ${count(cores, 'core')}, shown as ${count(held, 'CPU')}`,
    ],
  };
}

function coresBySocket({ request, policy, node }: Case, threads: number): number[] {
  const { sockets, coresPerSocket, reservedCores } = node;
  const { coreSpec } = request;
  return range(sockets).map((socket) => {
    // A job's own reservation replaces the node's, and takes from each socket in turn.
    const reserved =
      coreSpec === undefined
        ? (reservedCores[socket] ?? 0)
        : Math.floor((coreSpec + socket) / sockets);
    const free = Math.min(coresPerSocket - reserved, Math.floor(policy.maxCpusPerSocket / threads));
    const isSpoilt = policy.unit === 'socket' && reserved > 0 && coreSpec === undefined;
    return isSpoilt || free < (request.coresPerSocket ?? 1) ? 0 : free;
  });
}
