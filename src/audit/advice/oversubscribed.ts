/** Why a job runs more threads than it has CPUs, and what to change. */
import { groupBy, sum } from '../../base/collections.ts';
import { count } from '../../base/text.ts';
import { together, withRemark, type Advice, type Worker } from './advice.ts';
import { settingOf, written } from './knobs.ts';
import type { Program } from './program.ts';
import { startedAs } from './runtimes.ts';
import { adviseOnThreads, asFix } from './threads.ts';

/** A process that wants more CPUs than this beyond its share has too many threads. */
const SLACK = 0.3;

export interface Crowd {
  readonly cpus: number;
  readonly nodeCpus: number;
  readonly workers: readonly Worker[];
  /** The most tasks that one step of srun runs here. */
  readonly tasks: number;
  /** The options that give the job so many CPUs, where Slurm would accept them. */
  readonly askFor: (cpus: number, ranks: number) => string | undefined;
}

export function adviseOnCrowd(crowd: Crowd): Advice {
  const { cpus, nodeCpus, tasks, askFor } = crowd;
  if (tasks > cpus) {
    return {
      cause: 'overcommit',
      why: `A step runs ${tasks} tasks on them, as --overcommit allows.`,
      fix: askFor(tasks, tasks) ?? `run at most ${count(cpus, 'task')} on each node`,
    };
  }
  const demandOf = (some: readonly Worker[]) => sum(some.map(({ demand }) => demand));
  const kinds = [...groupBy(crowd.workers, ({ name }) => name).values()];
  const [workers = [], ...others] = kinds.sort((a, b) => demandOf(b) - demandOf(a));
  const room = Math.max(1, cpus - Math.round(demandOf(others.flat())));
  const [processes, program] = [workers.length, workers.find((one) => one.program)?.program];
  const [busy, wanted] = [demandOf(workers) / processes, Math.max(1, Math.floor(room / processes))];
  const sizes = { mask: workers[0]?.cpus.size ?? cpus, node: nodeCpus };

  const [first, ...more] = [
    busy > wanted + SLACK ? adviseOnThreads({ program, processes, busy, wanted, cpus: sizes }) : [],
    processes > room ? adviseOnWorkers(crowd, program, processes, room) : [],
  ].flat();
  if (first) return together(first, ...more);
  const why = 'They belong to several programs, or to processes that end too soon to be seen.';
  return { cause: 'unknown', why, fix: `run at most ${count(cpus, 'thread')} at a time` };
}

function adviseOnWorkers(
  { nodeCpus, askFor }: Crowd,
  program: Program | undefined,
  processes: number,
  room: number,
): Advice {
  const started = program ? startedAs(program) : [];
  for (const { runtime, source } of started) {
    const from = runtime.workers?.map((knob) => settingOf(knob, source)).find(Boolean);
    // A launcher's number is for all of its nodes.
    if (!from || from.size <= room || (runtime.startsRanks && from.size !== processes)) continue;
    const why = `The option ${written(from)} starts more ${runtime.startsRanks ? 'ranks' : 'workers'} than there are CPUs.`;
    // Fewer ranks would be another computation, so they get more CPUs where they can.
    const larger = runtime.startsRanks
      ? askFor(processes, runtime.startsRanks === 'as-tasks' ? processes : 1)
      : undefined;
    const fix = larger ?? asFix([{ from, to: { ...from, size: room } }]);
    return { cause: 'worker-option', why, fix };
  }
  const counting = started.find(({ runtime }) => runtime.countsCpus)?.runtime.countsCpus;
  if (counting && processes === nodeCpus) {
    return {
      cause: 'sized-for-node',
      why: `The program starts ${processes} workers, one for each CPU of the whole node, which is what ${counting.usual} counts.`,
      fix: withRemark(counting.right, `as the number of workers, in place of ${counting.usual}`),
    };
  }
  return {
    // Young workers may not have been read yet, and a later audit can still find their option.
    cause: program ? 'too-many-workers' : 'unknown',
    why: `The job runs ${processes} workers at once.`,
    fix: askFor(processes, 1) ?? `start ${count(room, 'worker')} at a time`,
  };
}
