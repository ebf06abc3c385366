/** The reasons for which a node cannot give a job the CPUs that were counted. */
import { sum } from '../../base/collections.ts';
import { count } from '../../base/text.ts';
import type { CpuShare } from './count-cpus.ts';
import type { GresShare } from './count-gres.ts';
import type { Case, Refusal } from './refusal.ts';

/** Gives its message where it is broken. */
type Rule = (job: Case, cpu: CpuShare, gres: GresShare) => string | false;

export function cpuRefusal(job: Case, cpu: CpuShare, gres: GresShare): Refusal | undefined {
  for (const rule of [
    shape,
    cores,
    tasksBySocket,
    partitionLimit,
    fewestTasks,
    unusedCpus,
    cpusOfGpus,
  ]) {
    const message = rule(job, cpu, gres);
    if (!message) continue;
    const details = { cores: cpu.needed, available: sum(cpu.bySocket) };
    return { code: 'cpus-exceed-node', message, details };
  }
  return undefined;
}

const shape: Rule = ({ request }, { threads, open }) => {
  const { socketsPerNode = 1, coresPerSocket = 1, threadsPerCore = 1 } = request;
  if (threadsPerCore > threads) {
    return `The node has ${count(threads, 'thread')} a core for jobs.`;
  }
  const sockets = open.filter((free) => free > 0).length;
  const message = `The request needs ${count(socketsPerNode, 'socket')} of ${count(coresPerSocket, 'free core')}, and the node has ${sockets}.`;
  return sockets < socketsPerNode && message;
};

const cores: Rule = (_, { needed, bySocket }) =>
  needed > sum(bySocket) &&
  `The request needs ${count(needed, 'core')} on one node, which has ${sum(bySocket)} for jobs.`;

const tasksBySocket: Rule = ({ request, node }, { running, asked, threads, used, bySocket }) => {
  const { tasksPerSocket, cpusPerTask = 1 } = request;
  if (tasksPerSocket === undefined) return false;
  const cpus = node.coresPerSocket * threads;
  if (tasksPerSocket > cpus) {
    return `A socket has ${count(cpus, 'CPU')}, too few for ${tasksPerSocket} tasks.`;
  }
  const room = (limit: number) => sum(bySocket.map((free) => Math.min(free * used, limit)));
  const cpusOfTasks = Math.ceil((tasksPerSocket * cpusPerTask) / used) * used;
  const message = `At ${count(tasksPerSocket, 'task')} a socket, the node cannot give ${count(running, 'task')} ${count(asked, 'CPU')} in all.`;
  const isShort = running > room(tasksPerSocket) || asked > room(cpusOfTasks);
  return isShort && message;
};

/** Reserved cores count against the limit, as if another job held them. */
function allowedCpus({ policy, node }: Case, { threads }: CpuShare): number {
  return policy.maxCpusPerNode - sum(node.reservedCores) * threads;
}

const partitionLimit: Rule = (job, cpu) => {
  const allowed = allowedCpus(job, cpu);
  const message = `The job would hold ${count(cpu.held, 'CPU')} of one node, and MaxCPUsPerNode leaves ${allowed} for jobs.`;
  const isOver = (job.request.exclusive ? cpu.held : cpu.asked) > allowed;
  return isOver && message;
};

const fewestTasks: Rule = (job, cpu) => {
  const { fewestTasks: fewest, cpusPerTask = 1 } = job.request;
  const room = Math.min(sum(cpu.bySocket) * cpu.used, allowedCpus(job, cpu));
  const message = `The node has no room for ${count(fewest, 'task')}, the fewest that the layout allows.`;
  return fewest * cpusPerTask > room && message;
};

/** Newer releases refuse a job whose CPUs and tasks do not match. */
const unusedCpus: Rule = ({ request, version }, { tasks }) => {
  const { tasksPerNode, cpusPerTask = 1, statedMinCpus = 0, gres, exclusive } = request;
  if (request.overcommit && request.countsEachTask && !exclusive && tasks > 1) {
    return `--overcommit holds the CPUs of one task, and with a count for each task, this Slurm wants those of all ${tasks}.`;
  }
  if (tasksPerNode === undefined || exclusive || !version.atLeast('23.11')) return false;
  if (version.atLeast('25.05') && (request.tasks ?? Infinity) < tasksPerNode) {
    return '--ntasks is less than --ntasks-per-node.';
  }
  const message = `--mincpus is more than the CPUs of the node's ${count(tasks, 'task')}.`;
  return gres.length === 0 && statedMinCpus > tasks * cpusPerTask && message;
};

const cpusOfGpus: Rule = (
  { request, version, policy },
  { tasks, used, cpusPerGpu, bySocket },
  gres,
) => {
  if (cpusPerGpu === 0 || gres.gpus === 0) return false;
  const served = gres.bySocket?.map((gpus, socket) =>
    Math.min(gpus, Math.floor(((bySocket[socket] ?? 0) * used) / cpusPerGpu)),
  );
  if (request.enforcesBinding && served && sum(served) < gres.gpus) {
    return `The GPUs' sockets do not have ${count(cpusPerGpu, 'CPU')} for each.`;
  }
  // Where the tasks of a node are left open, Slurm gives it no more than its GPUs bring CPUs for.
  const { tasksPerNode, cpusPerTask = 1 } = request;
  const isOpen = tasksPerNode === undefined && request.maxNodes !== 1 && policy.unit !== 'socket';
  const cpus = gres.asked * cpusPerGpu;
  const most = Math.max(request.fewestTasks, Math.floor(cpus / cpusPerTask));
  const message = `Its GPUs bring ${count(cpus, 'CPU')} on each node, too few for ${tasks} tasks.`;
  return version.atLeast('23.11') && isOpen && tasks > most && message;
};
