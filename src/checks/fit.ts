import { sum } from '../collections.ts';
import type { Finding } from '../findings/finding.ts';
import { coreCount, type Geometry } from '../slurm/node-line.ts';
import { gpuCounts, numberIn, reservedCores } from '../slurm/node-resources.ts';
import type { SlurmView } from '../slurm/numbering.ts';
import { lineSetting, setting } from '../slurm/slurm-conf.ts';
import { count } from '../text.ts';
import type { JobRequest } from './job-request.ts';

/** What the controller believes that a node has for jobs. */
export interface Capacity extends Geometry {
  readonly reservedCores: number;
  /** Undefined where unknown. */
  readonly memoryMiB: number | undefined;
  readonly gpus: number | undefined;
}

export function capacityOf(
  line: NonNullable<SlurmView['nodeLine']>,
  isComplete: boolean,
): Capacity {
  const [memory, gres] = [numberIn(line, 'RealMemory'), line.settings.get('gres')];
  return {
    ...line,
    reservedCores: reservedCores(line).size,
    memoryMiB: memory && memory - (numberIn(line, 'MemSpecLimit') ?? 0),
    gpus: gres === undefined && !isComplete ? undefined : sum([...gpuCounts(gres ?? '').values()]),
  };
}

/** Whether a request can ever run on the node, with the sums that the controller would do. */
export function fit(request: JobRequest, node: Capacity, slurm: SlurmView) {
  const cpu = countCpus(request, node, slurm);
  const memory = countMemory(request, node, slurm, cpu);
  const findings = [cpu.finding, memory.finding, checkGpus(request, node)].filter(
    (f) => f !== undefined,
  );
  return {
    fits: findings.length === 0,
    cpus: cpu.held,
    memoryMiB: memory.mebibytes,
    arithmetic: [...cpu.steps, ...memory.steps],
    findings,
  };
}

function countCpus(request: JobRequest, node: Capacity, slurm: SlurmView) {
  const { tasks, cpusPerTask, tasksPerCore, tasksPerSocket } = request;
  const unit = setting(slurm.files?.slurm?.lines ?? [], 'SelectTypeParameters') ?? '';
  // With CPUs= equal to the number of cores, a "CPU" is a core.
  const threads = node.cpus <= coreCount(node) ? 1 : node.threadsPerCore;
  const used = Math.min(request.threadsPerCore ?? threads, threads);
  const available = Math.min(node.cpus, coreCount(node)) - node.reservedCores;

  const asked = Math.max((request.overcommit ? 1 : tasks) * cpusPerTask, request.minCpus);
  const needed = Math.max(
    Math.ceil(asked / used),
    request.overcommit ? 1 : Math.ceil(tasks / (tasksPerCore ?? Infinity)),
  );
  const bySocket = Math.min(
    Math.ceil(needed / node.coresPerSocket) * node.coresPerSocket,
    available,
  );
  const cores = Math.max(
    needed,
    request.exclusive ? available : /cr_socket/i.test(unit) ? bySocket : 0,
  );
  const held =
    /cr_cpu/i.test(unit) && used === threads && !request.exclusive ? asked : cores * threads;
  const steps = [
    `${count(tasks, 'task')} x ${count(cpusPerTask, 'CPU')} on the node${asked === tasks * cpusPerTask ? '' : `, counted as ${asked}`}, at ${count(used, 'thread')} a core: ${count(needed, 'core')}, of ${available} that jobs may use`,
    `The job holds ${count(cores, 'core')}, shown as ${count(held, 'CPU')}`,
  ];

  const refusal = (message: string, fix: string): Finding => ({
    code: 'cpus-exceed-node',
    severity: 'error',
    message,
    fix,
    details: { cores: needed, available },
  });
  const tasksThatFit = Math.min(
    Math.floor((available * used) / cpusPerTask),
    available * (tasksPerCore ?? Infinity),
  );
  let finding: Finding | undefined;
  if ((request.threadsPerCore ?? 1) > node.threadsPerCore) {
    finding = refusal(
      `The node has ${count(node.threadsPerCore, 'thread')} a core.`,
      `--threads-per-core=${node.threadsPerCore}`,
    );
  } else if (needed > available) {
    const spreadable = tasksThatFit > 0 && tasksThatFit < tasks;
    const lower =
      asked === request.minCpus && asked > tasks * cpusPerTask ? 'mincpus' : 'cpus-per-task';
    const fix = spreadable
      ? `--nodes=${Math.ceil((tasks * request.nodes) / tasksThatFit)}`
      : `--${lower}=${available * used}`;
    finding = refusal(
      `The request needs ${count(needed, 'core')} on one node, which has ${available} for jobs.`,
      fix,
    );
  } else if (tasksPerSocket && tasks > tasksPerSocket * node.sockets) {
    finding = refusal(
      `${count(node.sockets, 'socket')} cannot take ${tasks} tasks at ${tasksPerSocket} each.`,
      `--ntasks-per-socket=${Math.ceil(tasks / node.sockets)}`,
    );
  }
  return { held, usable: used < threads ? cores * used : held, steps, finding };
}

function countMemory(
  request: JobRequest,
  node: Capacity,
  slurm: SlurmView,
  cpu: { held: number; usable: number },
) {
  const memory = request.memory ?? defaultMemory(slurm);
  const limit = node.memoryMiB;
  if (!memory) return { mebibytes: 0, steps: ['No memory is asked for'], finding: undefined };
  const chargesSiblings = !slurm.version.atLeast('20.11');
  const { option } = memory;
  const times = {
    mem: 1,
    'mem-per-gpu': request.gpus,
    'mem-per-cpu': chargesSiblings ? cpu.held : cpu.usable,
  }[option];
  const mebibytes = memory.mebibytes === 0 ? (limit ?? 0) : memory.mebibytes * times;

  const isPerCpu = option === 'mem-per-cpu';
  const product =
    option === 'mem'
      ? ''
      : `${count(times, isPerCpu ? 'CPU' : 'GPU')} x ${memory.mebibytes} MiB = `;
  const rule =
    isPerCpu && cpu.usable < cpu.held
      ? ` (Slurm ${slurm.version} charges ${chargesSiblings ? 'every thread of the cores' : 'only the threads in use'})`
      : '';
  const steps = [
    `Memory: ${product}${mebibytes} MiB${rule}, ${limit === undefined ? "unchecked, as the node's is unknown" : `of ${limit}`}`,
  ];
  if (limit === undefined || mebibytes <= limit) return { mebibytes, steps, finding: undefined };

  const meant = isPerCpu
    ? memory.mebibytes * Math.min(cpu.usable, request.tasks * request.cpusPerTask)
    : mebibytes;
  const lower = meant <= limit ? `--mem=${meant}` : `--${option}=${Math.floor(limit / times)}`;
  const tasksThatFit = Math.floor((request.tasks * limit) / mebibytes);
  const spread = option !== 'mem' && tasksThatFit > 0 && !request.exclusive;
  const finding: Finding = {
    code: 'memory-exceeds-node',
    severity: 'error',
    message: `The job is charged ${product}${mebibytes} MiB${rule}, and the node has ${limit} for jobs.`,
    fix: spread
      ? `${lower}   # or --nodes=${Math.ceil((request.tasks * request.nodes) / tasksThatFit)}`
      : lower,
    details: { memoryMiB: mebibytes, available: limit },
  };
  return { mebibytes, steps, finding };
}

function defaultMemory({ files }: SlurmView): JobRequest['memory'] {
  for (const [key, option] of [
    ['DefMemPerCPU', 'mem-per-cpu'],
    ['DefMemPerNode', 'mem'],
  ] as const) {
    const line = lineSetting(files?.slurm?.lines ?? [], key);
    const mebibytes = line && numberIn(line, key);
    if (mebibytes) return { option, mebibytes };
  }
  return undefined;
}

function checkGpus({ gpus }: JobRequest, { gpus: available }: Capacity): Finding | undefined {
  if (available === undefined || gpus <= available) return undefined;
  return {
    code: 'gpus-exceed-node',
    severity: 'error',
    message: `The request needs ${count(gpus, 'GPU')} on one node, which has ${available}.`,
    fix: `--gpus-per-node=${available}`,
    details: { gpus, available },
  };
}
