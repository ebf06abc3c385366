import { named } from '../../base/text.ts';
import { cpusOfGroups, straysOf, taskName, threadCount } from '../../jobs/model/observed.ts';
import type { Obstacle, ObservedIntent, ObservedTask } from '../../jobs/model/observed.ts';
import type { ThreadGroup } from '../../node/linux/sweep.ts';
import { adviseOnDrift } from '../advice/drift.ts';
import { withoutSleepers } from '../sample/threads.ts';
import { placeOf, type Detector } from './detector.ts';
import { whoAndWhen, workersWith } from './workers.ts';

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

  describe({ task, intent, strays, obstacle }, evidence) {
    const tids = (strays.length > 0 ? strays : task.groups).flatMap((group) => group.tids);
    const workers = workersWith(evidence, tids);
    const { cause, why, fix } = adviseOnDrift(task, workers[0]?.program);
    const finding = { severity: 'warning', cause, fix, ...whoAndWhen(evidence, workers) } as const;
    const bound = `${taskName(task)} is bound to ${named('CPU', intent.cpus)}`;
    const place = { pid: task.pid, intended: String(intent.cpus) };
    if (obstacle?.kind === 'recurring') {
      return {
        ...finding,
        message: `${bound}, but keeps moving away: it has been put back ${obstacle.repairs} times. ${why}`,
        details: { ...place, repairs: obstacle.repairs },
      };
    }
    const [threads, actual] = [threadCount(strays), cpusOfGroups(strays)];
    const strayed = `${bound}, but ${threads} of its threads may run on ${named('CPU', actual)}.`;
    const details = { ...place, actual: String(actual), threads };
    if (obstacle?.kind === 'undone') {
      const message = `${strayed} It undid ${obstacle.repairs} repairs, so they are paused. ${why}`;
      return { ...finding, message, details };
    }
    const failure = obstacle?.kind === 'refused' ? ` The repair failed: ${obstacle.cause}.` : '';
    return {
      ...finding,
      message: `${strayed}${failure} ${why}`,
      fix: `taskset --all-tasks --cpu-list --pid ${intent.cpus} ${task.pid}`,
      nextTime: fix,
      details,
    };
  },
};
