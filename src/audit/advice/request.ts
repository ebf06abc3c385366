/** A new request for a job: one that keeps its ranks and its memory, and that Slurm accepts. */
import { memoryOf, tasksOnNode, type JobRequest } from '../../node/slurm/job-request.ts';
import { withRemark } from './advice.ts';

/** What a job asked for, and the rules by which its partition would answer another request. */
export interface Terms {
  readonly request: JobRequest;
  /** `MaxMemPerCPU` in MiB. A job that asks for more is given more CPUs. */
  readonly maxMemPerCpu: number | undefined;
  /** Whether these options of sbatch fit a node like this one. */
  readonly fits: (words: readonly string[]) => boolean;
}

/** The fewest CPUs with which the job keeps its memory. */
export function cpusForMemory({ request, maxMemPerCpu = Infinity }: Terms): number {
  return Math.ceil((memoryOf(request) ?? 0) / maxMemPerCpu);
}

/** The options for at least `cpus` in `tasks` on each node, if there are any that differ and fit. */
export function newRequest(terms: Terms, cpus: number, tasks: number): string | undefined {
  const { request } = terms;
  const { nodes, memPerCpu, memPerNode } = request;
  const isRetasked = tasks !== tasksOnNode(request);
  // What the other nodes run cannot be seen from here.
  if (isRetasked && nodes > 1) return undefined;
  const cpusPerTask = Math.ceil(Math.max(cpus, cpusForMemory(terms)) / tasks);
  const isSmaller = tasks * cpusPerTask < request.cpus;
  if (isSmaller !== cpus < request.cpus) return undefined;

  const option = (name: string, value: number | undefined, unit = '') =>
    value === undefined ? [] : [`--${name}=${value}${unit}`];
  const changes: [string[], string[]][] = [];
  if (isRetasked && (request.tasks !== undefined || request.tasksPerNode === undefined)) {
    changes.push([option('ntasks', tasks), option('ntasks', request.tasks)]);
  }
  if (isRetasked && request.tasksPerNode !== undefined) {
    changes.push([
      option('ntasks-per-node', tasks),
      option('ntasks-per-node', request.tasksPerNode),
    ]);
  }
  if (cpusPerTask !== (request.cpusPerTask ?? 1)) {
    changes.push([
      option('cpus-per-task', cpusPerTask),
      option('cpus-per-task', request.cpusPerTask),
    ]);
  }
  if (changes.length === 0) return undefined;

  let memory = [...option('mem', memPerNode, 'M'), ...option('mem-per-cpu', memPerCpu, 'M')].slice(
    0,
    1,
  );
  if (isSmaller && memPerNode === undefined && memPerCpu !== undefined) {
    const whole = option('mem', memoryOf(request), 'M');
    changes.push([whole, memory]);
    memory = whole;
  }
  const shape = ['--nodes=1', `--ntasks=${tasks}`, `--cpus-per-task=${cpusPerTask}`];
  if (!terms.fits([...shape, ...memory])) return undefined;
  const [now, before] = [changes.flatMap(([one]) => one), changes.flatMap(([, one]) => one)];
  return withRemark(
    now.join(' '),
    before.length > 0 ? `in place of ${before.join(' ')}` : 'for sbatch',
  );
}
