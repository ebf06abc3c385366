/** The GPUs and other generic resources of a request, and the counts that they imply. */
import { sum } from '../../base/collections.ts';
import { parseTresCounts, type TresCount } from '../../node/slurm/sbatch-values.ts';
import type { SlurmVersion } from '../../node/slurm/version.ts';
import { quote } from '../../base/text.ts';
import type { Options } from './options.ts';

type Scope = 'perJob' | 'perNode' | 'perSocket' | 'perTask';

/** One name and type. A count of 0 is not given. */
export interface GresRequest extends Record<Scope, number> {
  readonly name: string;
  readonly type: string;
  /** The options that ask for it. */
  readonly options: string[];
}

/** The counts of a job that follow from each other, and from its resources. */
export interface Shape {
  tasks: number | undefined;
  minNodes: number | undefined;
  maxNodes: number | undefined;
  cpusPerTask: number | undefined;
  tasksPerNode: number | undefined;
  tasksPerSocket: number | undefined;
  tasksPerGpu: number | undefined;
  socketsPerNode: number | undefined;
}

/** Of two that give the same count, the later wins. */
const SCOPES = {
  gpus: 'perJob',
  'gpus-per-node': 'perNode',
  gres: 'perNode',
  'gpus-per-socket': 'perSocket',
  'gpus-per-task': 'perTask',
  'tres-per-task': 'perTask',
} as const;
export const GRES_OPTIONS = Object.keys(SCOPES);

const NO_COUNTS = { perJob: 0, perNode: 0, perSocket: 0, perTask: 0 };

export function cpusInTres(options: Options): number | undefined {
  const cpus = options.read('tres-per-task', parseTresCounts)?.find(({ name }) => name === 'cpu');
  const rival = ['cpus-per-task', 'cpus-per-gpu'].find((name) => options.has(name));
  if (cpus && rival) {
    throw options.fault(
      `--tres-per-task=cpu and --${rival} exclude each other`,
      'tres-per-task',
      rival,
    );
  }
  if (cpus?.count === 0) {
    throw options.fault('--tres-per-task needs a count of CPUs above 0', 'tres-per-task');
  }
  return cpus?.count;
}

export function gresIn(options: Options, version: SlurmVersion): GresRequest[] {
  if (options.has('cpus-per-task')) cpusInTres(options);
  const requests: GresRequest[] = [];
  for (const [option, scope] of Object.entries(SCOPES)) {
    for (const { name, type, count } of entriesOf(options, option, version)) {
      if (count === 0) continue;
      let request = requests.find((each) => each.name === name && each.type === type);
      if (!request) requests.push((request = { name, type, options: [], ...NO_COUNTS }));
      if (request.perTask > 0) {
        throw options.fault(
          '--gpus-per-task and --tres-per-task=gres/gpu exclude each other',
          option,
          ...request.options,
        );
      }
      if (request.perNode > 0 && scope === 'perNode' && version.atLeast('26.05')) {
        throw options.fault(
          '--gpus-per-node and --gres=gpu exclude each other',
          option,
          ...request.options,
        );
      }
      request[scope] = count;
      request.options.push(option);
    }
  }
  return requests;
}

function entriesOf(options: Options, option: string, version: SlurmVersion): TresCount[] {
  const prefix = version.atLeast('23.11') ? /(^|,)gres\//g : /(^|,)gres:/g;
  const parse = (text: string): TresCount[] => {
    if (option.startsWith('gpus')) return parseTresCounts(text.replace(/(^|,)(?=.)/g, '$1gpu:'));
    if (option === 'gres') {
      return /^none$/i.test(text) ? [] : parseTresCounts(text.replace(prefix, '$1'));
    }
    return parseTresCounts(text.replace(/(^|,)(gres|license):/g, '$1$2/')).flatMap((entry) => {
      if (/^(cpu$|license\/)/.test(entry.name)) return [];
      if (entry.name.startsWith('gres/')) return { ...entry, name: entry.name.slice(5) };
      throw new Error('a list of cpu=N, gres/NAME=N and license/NAME=N');
    });
  };
  return options.read(option, parse) ?? [];
}

/** Fills in the counts of `shape` that follow from the resources, and refuses those that clash. */
export function reconcile(
  given: readonly GresRequest[],
  shape: Shape,
  options: Options,
  version: SlurmVersion,
): readonly GresRequest[] {
  const { minNodes, maxNodes, tasksPerGpu } = shape;
  const requests = [...given];
  const isPerTask = requests.some(({ perTask }) => perTask > 0);
  if ((isPerTask || tasksPerGpu) && minNodes !== undefined && minNodes === maxNodes) {
    const each = tasksPerGpu ?? shape.tasksPerNode ?? (shape.cpusPerTask ? undefined : 1);
    shape.tasks ??= each && minNodes * each;
  }
  if (tasksPerGpu) requests.push(...applyTasksPerGpu(requests, shape, tasksPerGpu, options));

  const gpus = requests.filter(({ name }) => name === 'gpu');
  for (const option of ['mem-per-gpu', ...(version.atLeast('23.02') ? ['cpus-per-gpu'] : [])]) {
    if (options.has(option) && gpus.length === 0) {
      throw options.fault(`--${option} needs a request for GPUs`, option);
    }
  }
  if (gpus.length > 0 && requests.some(({ name }) => name === 'shard' || name === 'mps')) {
    throw options.fault('a job cannot have both whole GPUs and shares of them', ...GRES_OPTIONS);
  }
  for (const request of requests) {
    const { name, type } = request;
    if (type === '' && requests.some((other) => other.name === name && other !== request)) {
      throw options.fault(
        `give every request for ${quote(name)} a type, or none of them`,
        ...request.options,
      );
    }
    const cpusPerGpu = name === 'gpu' && type === '' ? Number(options.text('cpus-per-gpu')) : 0;
    deriveCounts(request, shape, options);
    if (cpusPerGpu && request.perTask) shape.cpusPerTask = cpusPerGpu * request.perTask;
  }
  return requests;
}

/** The GPUs give the number of tasks. Only where there are none do the tasks give the GPUs. */
function applyTasksPerGpu(
  requests: GresRequest[],
  shape: Shape,
  each: number,
  options: Options,
): GresRequest[] {
  const gpus = requests.filter(({ name }) => name === 'gpu');
  if (gpus.length > 0) {
    const counts = gpus.map((gpu) => Math.max(gpu.perJob, gpu.perNode * (shape.minNodes ?? 1)));
    shape.tasks = sum(counts) * each;
    return [];
  }
  if (shape.tasks === undefined) {
    throw options.fault('--ntasks-per-gpu needs --ntasks or --gpus', 'ntasks-per-gpu');
  }
  if (shape.tasks % each !== 0) {
    throw options.fault(
      '--ntasks must be a multiple of --ntasks-per-gpu',
      'ntasks-per-gpu',
      'ntasks',
    );
  }
  const givenBy = ['ntasks', 'ntasks-per-gpu'];
  return [{ name: 'gpu', type: '', options: givenBy, ...NO_COUNTS, perJob: shape.tasks / each }];
}

function deriveCounts(request: GresRequest, shape: Shape, options: Options): void {
  const fault = (cause: string) => options.fault(cause, ...request.options);
  const { perJob, perNode, perSocket, perTask } = request;
  const subject = request.options.map((option) => `--${option}`).join(' and ');
  const ratio = (whole: number, part: number, noun: string, stated?: number) => {
    if (!whole || !part) return stated;
    if (whole % part !== 0) throw fault(`${subject} do not give a whole number of ${noun}`);
    if (stated === undefined || stated === whole / part) return whole / part;
    throw fault(`${subject} give ${whole / part} ${noun}, and the job has ${stated}`);
  };
  if (perSocket && shape.socketsPerNode === undefined) {
    throw fault('--gpus-per-socket needs --sockets-per-node');
  }
  if (perJob && perSocket > perJob) throw fault('--gpus-per-socket is more than --gpus');
  const nodes = ratio(perJob, perNode, 'nodes');
  if (nodes !== undefined) {
    if (nodes < (shape.minNodes ?? 1) || nodes > (shape.maxNodes ?? Infinity)) {
      throw fault(`${subject} give a number of nodes, ${nodes}, that --nodes rules out`);
    }
    shape.minNodes = shape.maxNodes = nodes;
  }
  ratio(perNode, perSocket, 'sockets a node', shape.socketsPerNode);
  shape.tasks = ratio(perJob, perTask, 'tasks', shape.tasks);
  if (perTask) {
    if (shape.tasks === undefined) throw fault(`${subject} needs --ntasks or --gpus`);
    request.perJob = shape.tasks * perTask;
  }
  shape.tasksPerNode = ratio(perNode, perTask, 'tasks a node', shape.tasksPerNode);
  shape.tasksPerSocket = ratio(perSocket, perTask, 'tasks a socket', shape.tasksPerSocket);
  if (request.perJob === 0) return;
  if (request.perJob < (shape.minNodes ?? 1)) {
    throw fault(`${subject} must give each node at least one ${quote(request.name)}`);
  }
  shape.maxNodes &&= Math.min(shape.maxNodes, request.perJob);
}
