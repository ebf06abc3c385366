/** The work that a request asks for, in totals that do not depend on how it is laid out. */
import { sum } from '../../../base/collections.ts';
import { count } from '../../../base/text.ts';
import { fewestNodes, type JobRequest } from '../request.ts';

/** Too little memory kills a job. Fewer CPUs only slow it, and less time may still do. */
const WEIGHTS = { tasks: 1, gpus: 1, memory: 1.5, cpus: 0.25, minutes: 0.25 };
/** For more tasks than were asked for, in a job that is already written for several. */
const WEIGHT_OF_MORE_TASKS = 0.1;

export interface Work {
  readonly nodes: number;
  readonly tasks: number;
  readonly cpus: number;
  readonly gpus: number;
  /** Of each resource other than GPUs, on a node. */
  readonly otherGres: number;
  /** 0 where the request states none. */
  readonly memoryMiB: number;
  readonly minutes: number;
}

export function workOf(request: JobRequest): Work {
  const { tasksPerNode = 1, cpusPerTask = 1, cpusPerGpu = 0, statedMinCpus = 0 } = request;
  const nodes = fewestNodes(request);
  const tasks = request.tasks ?? nodes * tasksPerNode;
  const sockets = request.socketsPerNode ?? 1;
  const [ofGpus = [], others = []] = [true, false].map((isGpu) =>
    request.gres.filter(({ name }) => (name === 'gpu') === isGpu),
  );
  const gpus = sum(
    ofGpus.map((gpu) => Math.max(gpu.perJob, nodes * gpu.perNode, nodes * sockets * gpu.perSocket)),
  );
  const cpus = Math.max(tasks * cpusPerTask, gpus * cpusPerGpu, nodes * statedMinCpus);
  const { option = 'mem', mebibytes = 0 } = request.memory ?? {};
  return {
    ...{ nodes, tasks, cpus, gpus },
    otherGres: sum(others.map(({ perNode, perTask }) => perNode + perTask)),
    memoryMiB: mebibytes * { mem: nodes, 'mem-per-cpu': cpus, 'mem-per-gpu': gpus }[option],
    minutes: request.minutes ?? 0,
  };
}

export function keepsWork(asked: Work, kept: Work): boolean {
  return (
    kept.tasks === asked.tasks &&
    kept.gpus >= asked.gpus &&
    kept.otherGres >= asked.otherGres &&
    kept.memoryMiB >= asked.memoryMiB
  );
}

/** Orders fixes that give something up. Memory and CPUs count by the task. */
export function lossOf(asked: Work, kept: Work): number {
  const lost = (of: (work: Work) => number) =>
    of(kept) < of(asked) ? 1 - of(kept) / of(asked) : 0;
  const forMore = asked.tasks > 1 ? WEIGHT_OF_MORE_TASKS : WEIGHTS.tasks;
  const perTask = (amount: number, work: Work) => amount / Math.min(work.tasks, asked.tasks);
  return sum([
    kept.tasks > asked.tasks ? forMore : WEIGHTS.tasks * lost(({ tasks }) => tasks),
    WEIGHTS.gpus * (lost(({ gpus }) => gpus) + lost(({ otherGres }) => otherGres)),
    WEIGHTS.memory * lost((work) => perTask(work.memoryMiB, work)),
    WEIGHTS.cpus * lost((work) => perTask(work.cpus, work)),
    WEIGHTS.minutes * lost(({ minutes }) => minutes),
  ]);
}

/** Such as "2 GPUs in place of 8". Undefined where the job has all that it asked for. */
export function describeLoss(asked: Work, kept: Work): string | undefined {
  const isSame = kept.tasks === asked.tasks;
  const parts = [
    !isSame && `${count(kept.tasks, 'task')} in place of ${asked.tasks}`,
    kept.gpus < asked.gpus && `${count(kept.gpus, 'GPU')} in place of ${asked.gpus}`,
    kept.cpus < asked.cpus &&
      kept.cpus > Number(!isSame) * kept.tasks &&
      `${count(kept.cpus, 'CPU')} in place of ${asked.cpus}`,
    kept.memoryMiB < asked.memoryMiB && `${kept.memoryMiB} MiB in place of ${asked.memoryMiB}`,
    kept.otherGres < asked.otherGres && 'less of a generic resource',
    kept.minutes < asked.minutes && `only ${count(kept.minutes, 'minute')}`,
  ].filter((part) => part !== false);
  return parts.join(', ') || undefined;
}
