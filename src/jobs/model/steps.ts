/** A run's steps and tasks, as they are reported and kept. */
import { Type, type Static } from '@sinclair/typebox';
import { oneOf } from '../../base/schema.ts';
import { HOOK_NAME } from '../../node/slurm/wiring.ts';
import { HOLDS } from '../../planner/spec.ts';
import { NoteSchema } from './note.ts';
import { allocatedCpus, cpusOfGroups, rowsOf, straysOf, threadCount } from './observed.ts';
import type { ObservedStep, ObservedTask } from './observed.ts';

/** Of those that have ended. A job may run a hundred thousand. */
const KEPT_STEPS = 8;

const TaskSchema = Type.Object({
  localId: Type.Optional(Type.Integer()),
  rank: Type.Optional(
    Type.Integer({ description: 'Its local rank, where mpirun or torchrun started it' }),
  ),
  worker: Type.Optional(
    Type.Boolean({ description: 'It is neither a task nor a rank, but uses a GPU' }),
  ),
  pid: Type.Integer(),
  name: Type.String(),
  intended: Type.Optional(Type.String({ description: 'Absent where nobody bound the task' })),
  hold: Type.Optional(oneOf(HOLDS)),
  source: Type.Optional(oneOf(['affinityd', 'slurm'])),
  whyNotFenced: Type.Optional(Type.String()),
  actual: Type.String({ description: 'The CPUs on which any of its threads may run' }),
  threads: Type.Integer(),
  strays: Type.Integer(),
  gpus: Type.Array(Type.String()),
  usesGpus: Type.Optional(
    Type.Array(Type.String(), {
      description: 'As the driver shows it. Several where none stands out',
    }),
  ),
  note: Type.Optional(NoteSchema),
});

export const StepSchema = Type.Object({
  name: Type.String(),
  running: Type.Boolean(),
  cpus: Type.Optional(Type.String()),
  tasks: Type.Array(TaskSchema),
});

export type StepReport = Static<typeof StepSchema>;
type TaskReport = Static<typeof TaskSchema>;

export function reportStep(step: ObservedStep, running: boolean): StepReport {
  const tasks = rowsOf(step).map(reportTask).sort(inOrder);
  return { name: step.name, running, cpus: allocatedCpus(step)?.toString(), tasks };
}

function reportTask(task: ObservedTask): TaskReport {
  const { localId, pid, name, intent, groups, note } = task;
  return {
    localId,
    rank: task.rank?.id,
    worker: task.isWorker,
    pid,
    name,
    intended: intent?.cpus.toString(),
    hold: intent?.hold,
    source: intent?.source,
    whyNotFenced: intent?.whyNotFenced,
    actual: String(cpusOfGroups(groups)),
    threads: threadCount(groups),
    strays: threadCount(straysOf(task)),
    gpus: task.gpus.map((gpu) => gpu.id),
    usesGpus: task.usesGpus?.map((gpu) => gpu.id),
    note,
  };
}

/** Keeps each step as it was when most of its tasks ran. */
export function mergeSteps(earlier: readonly StepReport[], later: readonly StepReport[]) {
  const steps = new Map(earlier.map((step) => [step.name, step]));
  for (const step of later) steps.set(step.name, fuller(steps.get(step.name) ?? step, step));
  const latest = new Set(later.map(({ name }) => name));
  for (const { name, tasks } of steps.values()) {
    if (isQuestion(tasks, latest.has(name)) && /^\d/.test(name)) steps.delete(name);
  }
  const forgotten = [...steps.keys()].filter((name) => !latest.has(name)).slice(0, -KEPT_STEPS);
  for (const name of forgotten) steps.delete(name);
  return [...steps.values()];
}

/**
 * A login node asks about a job by running the hook as a step of it (src/cli/login). Seen only
 * before or after that, such a step is like any that tells nothing.
 */
function isQuestion(tasks: readonly TaskReport[], isRunning: boolean): boolean {
  // A task has no name before its exec.
  const names = isRunning ? [HOOK_NAME] : [HOOK_NAME, 'env', ''];
  const isOurs = (task: TaskReport) => names.includes(task.name) && !hasCalled(task);
  return tasks.length > 0 ? tasks.every(isOurs) : !isRunning;
}

/** Whether the task asked the daemon for a binding. */
export function hasCalled({ note, source }: TaskReport): boolean {
  return note !== undefined || source === 'affinityd';
}

/** The view with more tasks running, and beside it every task that called the daemon. */
function fuller(earlier: StepReport, later: StepReport): StepReport {
  const running = ({ tasks }: StepReport) => tasks.filter(({ threads }) => threads > 0).length;
  const isLater = running(later) >= running(earlier) && later.tasks.length > 0;
  const [best, other] = isLater ? [later, earlier] : [earlier, later];
  const idOf = ({ localId, rank }: TaskReport) => (rank === undefined ? localId : `rank ${rank}`);
  const callers = new Set(best.tasks.filter(hasCalled).map(idOf));
  const missed = other.tasks.filter((task) => hasCalled(task) && !callers.has(idOf(task)));
  const missedPids = new Set(missed.map(({ pid }) => pid));
  const tasks = [...best.tasks.filter(({ pid }) => !missedPids.has(pid)), ...missed];
  return { ...best, tasks: tasks.sort(inOrder) };
}

function inOrder(a: TaskReport, b: TaskReport): number {
  return (
    Number(a.worker ?? false) - Number(b.worker ?? false) ||
    (a.rank ?? -1) - (b.rank ?? -1) ||
    (a.localId ?? 0) - (b.localId ?? 0)
  );
}
