import { sum } from '../collections.ts';
import { Problem } from '../problem.ts';
import { gpuCounts } from '../slurm/node-resources.ts';
import { quote } from '../text.ts';

const MEMORY_KINDS = ['mem', 'mem-per-cpu', 'mem-per-gpu'] as const;
const MIB_PER_UNIT: Partial<Record<string, number>> = { k: 1 / 1024, m: 1, g: 1024, t: 1024 ** 2 };

/** What a job needs of its fullest node. */
export interface JobRequest {
  readonly nodes: number;
  readonly tasks: number;
  readonly cpusPerTask: number;
  readonly minCpus: number;
  readonly threadsPerCore: number | undefined;
  readonly tasksPerCore: number | undefined;
  readonly tasksPerSocket: number | undefined;
  readonly gpus: number;
  readonly memory:
    { readonly option: (typeof MEMORY_KINDS)[number]; readonly mebibytes: number } | undefined;
  readonly exclusive: boolean;
  readonly overcommit: boolean;
}

/** With no `--nodes`, the question is whether all of it fits on one. */
export function requestFrom(values: ReadonlyMap<string, string>): JobRequest {
  const count = (name: string, text = values.get(name)) => {
    if (text === undefined) return undefined;
    if (/^\d{1,9}$/.test(text) && Number(text) > 0) return Number(text);
    throw new Problem(
      'bad-request',
      `--${name} must be a whole number above 0, not ${quote(text)}`,
    );
  };
  const gpusIn = (name: string) => count(name, values.get(name)?.replace(/^.*:/, ''));
  const nodes = count('nodes', values.get('nodes')?.replace(/^\d+-/, '')) ?? 1;
  const perNode = (total: number | undefined) => total && Math.ceil(total / nodes);

  const stated = perNode(count('ntasks')) ?? count('ntasks-per-node');
  const [gpusPerTask, tasksPerGpu] = [gpusIn('gpus-per-task'), count('ntasks-per-gpu')];
  const gpus = Math.max(
    sum([...gpuCounts(values.get('gres') ?? '').values()]),
    gpusIn('gpus-per-node') ?? 0,
    perNode(gpusIn('gpus')) ?? 0,
    (gpusIn('gpus-per-socket') ?? 0) * (count('sockets-per-node') ?? 1),
    (gpusPerTask ?? 0) * (stated ?? 1),
  );
  const tasks =
    stated ?? Math.max(tasksPerGpu ? gpus * tasksPerGpu : gpus / (gpusPerTask ?? Infinity), 1);
  const hint = values.get('hint');
  if (hint !== undefined && !/^((no)?multithread|(compute|memory)_bound)$/.test(hint)) {
    throw new Problem('bad-request', `--hint has no ${quote(hint)}`);
  }
  return {
    nodes,
    tasks: Math.ceil(tasks),
    cpusPerTask: count('cpus-per-task') ?? 1,
    minCpus: Math.max(count('mincpus') ?? 1, gpus * (count('cpus-per-gpu') ?? 0)),
    threadsPerCore:
      count('threads-per-core') ?? (hint === undefined || hint === 'multithread' ? undefined : 1),
    tasksPerCore: count('ntasks-per-core'),
    tasksPerSocket: count('ntasks-per-socket'),
    gpus,
    memory: memoryIn(values),
    exclusive: values.get('exclusive') === '',
    overcommit: values.has('overcommit'),
  };
}

/** The command line's choice of memory option replaces the script's. */
export function overlay(
  script: ReadonlyMap<string, string>,
  commandLine: ReadonlyMap<string, string>,
) {
  const merged = new Map(script);
  if (MEMORY_KINDS.some((name) => commandLine.has(name))) {
    MEMORY_KINDS.forEach((name) => merged.delete(name));
  }
  return new Map([...merged, ...commandLine]);
}

function memoryIn(values: ReadonlyMap<string, string>): JobRequest['memory'] {
  const [option, other] = MEMORY_KINDS.filter((name) => values.has(name));
  if (!option) return undefined;
  if (other) throw new Problem('bad-request', `--${option} and --${other} exclude each other`);
  const text = values.get(option) ?? '';
  const [, digits, unit = 'm'] = /^(\d{1,12})(?:([kmgt])b?)?$/i.exec(text) ?? [];
  if (digits === undefined) {
    throw new Problem(
      'bad-request',
      `--${option} must be a whole number with K, M, G or T, not ${quote(text)}`,
    );
  }
  return { option, mebibytes: Math.ceil(Number(digits) * (MIB_PER_UNIT[unit.toLowerCase()] ?? 1)) };
}
