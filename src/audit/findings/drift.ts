import { count } from '../../base/text.ts';
import { cpusOfGroups, straysOf, taskName, threadCount } from '../../jobs/model/observed.ts';
import type { Obstacle, ObservedIntent, ObservedTask } from '../../jobs/model/observed.ts';
import type { ThreadGroup } from '../../node/linux/sweep.ts';
import { withoutSleepers } from '../sample/threads.ts';
import { placeOf, type Detector } from './detector.ts';

const STOP_PINNING = 'unset GOMP_CPU_AFFINITY KMP_AFFINITY OMP_PLACES; export OMP_PROC_BIND=true';

interface Drift {
  readonly task: ObservedTask;
  readonly intent: ObservedIntent;
  readonly strays: readonly ThreadGroup[];
  readonly obstacle: Obstacle | undefined;
}

/** Strays that were put back once or twice are not worth a word. */
export const drift: Detector<Drift> = {
  code: 'drift',

  detect: ({ job, obstacles, threads }) =>
    job.steps.flatMap(({ name, tasks }) =>
      tasks.flatMap((task) => {
        const [{ intent }, obstacle] = [task, obstacles.get(task.pid)];
        if (!intent || obstacle?.kind === 'cpuset') return [];
        if (intent.hold !== 'observe' && !obstacle) return [];
        const strays = straysOf(obstacle ? task : withoutSleepers(task, threads));
        if (strays.length === 0 && obstacle?.kind !== 'recurring') return [];
        return { ...placeOf(name, task), facts: { task, intent, strays, obstacle } };
      }),
    ),

  describe({ task, intent, strays, obstacle }) {
    const bound = `${taskName(task)} is bound to CPU ${intent.cpus}`;
    const place = { pid: task.pid, intended: String(intent.cpus) };
    if (obstacle?.kind === 'recurring') {
      return {
        severity: 'warning',
        message: `${bound} and keeps leaving it: it has been put back ${obstacle.repairs} times. A runtime that pins its own threads is the usual cause.`,
        fix: STOP_PINNING,
        details: { ...place, repairs: obstacle.repairs },
      };
    }
    const [threads, actual] = [threadCount(strays), cpusOfGroups(strays)];
    const strayed = `${bound}, but ${count(threads, 'thread')} of it may run on ${actual}.`;
    const finding = {
      severity: 'warning',
      details: { ...place, actual: String(actual), threads },
      nextTime: intent.hold === 'observe' && !task.rank ? holdAs(intent) : STOP_PINNING,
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
  },
};

/** A spec with only a hold keeps the task where Slurm put it. */
function holdAs({ source }: ObservedIntent): string {
  return source === 'slurm'
    ? 'export SLURM_AFFINITY_BIND=fence'
    : 'remove observe from SLURM_AFFINITY_BIND';
}
