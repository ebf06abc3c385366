import type { CpuSet } from '../../node/ids/ids.ts';
import { count } from '../../base/text.ts';
import type { Finding } from '../../base/finding.ts';
import {
  cpusOfGroups,
  straysOf,
  taskName,
  threadCount,
  type ObservedIntent,
  type ObservedTask,
} from '../../jobs/model/observed.ts';

/** Why a task that should be held in place is not. */
export type Obstacle =
  | { readonly kind: 'undone' | 'recurring'; readonly repairs: number }
  | { readonly kind: 'refused'; readonly cause: string }
  | { readonly kind: 'cpuset'; readonly granted: CpuSet };

const STOP_PINNING = 'unset GOMP_CPU_AFFINITY KMP_AFFINITY OMP_PLACES; export OMP_PROC_BIND=true';

/** What to say of a task's place. Strays that were put back once or twice are not worth a word. */
export function driftFinding(task: ObservedTask, obstacle?: Obstacle): Finding | undefined {
  const { intent } = task;
  if (!intent) return undefined;
  if (obstacle?.kind === 'cpuset') return lostCpus(task, intent.cpus, obstacle.granted);
  if (obstacle?.kind === 'recurring') return keepsLeaving(task, intent.cpus, obstacle.repairs);
  if (intent.hold !== 'observe' && !obstacle) return undefined;
  const strays = straysOf(task);
  if (strays.length === 0) return undefined;

  const [threads, actual] = [threadCount(strays), cpusOfGroups(strays)];
  const strayed = `${taskName(task)} is bound to CPU ${intent.cpus}, but ${count(threads, 'thread')} of it may run on ${actual}.`;
  const finding = {
    code: 'drift',
    severity: 'warning',
    task: task.localId,
    rank: task.rank?.id,
    details: { pid: task.pid, intended: String(intent.cpus), actual: String(actual), threads },
    nextTime: intent.hold === 'observe' && task.rank === undefined ? holdAs(intent) : STOP_PINNING,
    fix: `taskset --all-tasks --cpu-list --pid ${intent.cpus} ${task.pid}`,
  } as const;
  switch (obstacle?.kind) {
    case 'undone':
      return {
        ...finding,
        message: `${strayed} It undid ${obstacle.repairs} repairs, so they are paused. A runtime that pins its own threads is the usual cause.`,
        fix: STOP_PINNING,
      };
    case 'refused':
      return { ...finding, message: `${strayed} The repair failed: ${obstacle.cause}.` };
    default:
      return { ...finding, message: `${strayed} Its binding is only observed, not held.` };
  }
}

/** A spec with only a hold keeps the task where Slurm put it. */
function holdAs({ source }: ObservedIntent): string {
  return source === 'slurm'
    ? 'export SLURM_AFFINITY_BIND=fence'
    : 'remove observe from SLURM_AFFINITY_BIND';
}

function keepsLeaving(task: ObservedTask, intended: CpuSet, repairs: number): Finding {
  return {
    code: 'drift',
    severity: 'warning',
    task: task.localId,
    rank: task.rank?.id,
    message: `${taskName(task)} is bound to CPU ${intended} and keeps leaving it: it has been put back ${repairs} times. A runtime that pins its own threads is the usual cause.`,
    fix: STOP_PINNING,
    details: { pid: task.pid, intended: String(intended), repairs },
  };
}

function lostCpus(task: ObservedTask, intended: CpuSet, granted: CpuSet): Finding {
  return {
    code: 'cpuset-mismatch',
    severity: 'warning',
    task: task.localId,
    rank: task.rank?.id,
    message: `${taskName(task)} is bound to CPU ${intended}, but its cpuset now grants ${granted}: a CPU went offline, or something rewrote the step's cpuset.`,
    nextTime: 'start the job again; the node has changed under it',
    fix: `chcpu --enable ${intended.without(granted)}   # if offline; else start the step again`,
    details: { pid: task.pid, intended: String(intended), actual: String(granted) },
  };
}
