import { named } from '../../base/text.ts';
import { taskName, type Allocation, type ObservedTask } from '../../jobs/model/observed.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import { placeOf, type Detector } from './detector.ts';

/** Of the job, of one step, or of a task whose step has lost a CPU. */
interface Mismatch {
  readonly intended: CpuSet;
  readonly actual: CpuSet;
  readonly step?: string | undefined;
  readonly task?: ObservedTask;
}

export const cpusetMismatch: Detector<Mismatch> = {
  code: 'cpuset-mismatch',

  detect({ node: { topology }, job, obstacles }) {
    const compare = ({ cpuset: actual, registered }: Allocation, step?: string) => {
      const intended = registered?.intersect(topology.online);
      if (!actual || !intended || actual.intersect(topology.online).equals(intended)) return [];
      return [{ step, facts: { intended, actual, step } }];
    };
    const ofTasks = job.steps.flatMap(({ name, tasks }) =>
      tasks.flatMap((task) => {
        const obstacle = obstacles.get(task.pid);
        if (obstacle?.kind !== 'cpuset' || !task.intent) return [];
        const facts = { intended: task.intent.cpus, actual: obstacle.granted, task };
        return [{ ...placeOf(name, task), facts }];
      }),
    );
    return [...compare(job), ...job.steps.flatMap((step) => compare(step, step.name)), ...ofTasks];
  },

  describe({ intended, actual, step, task }, { node: { numbering } }) {
    const details = { intended: String(intended), actual: String(actual) };
    if (task) {
      return {
        severity: 'warning',
        cause: 'cpu-lost',
        message: `${taskName(task)} is bound to ${named('CPU', intended)}, but may now use only ${actual}. Either a CPU went offline, or something rewrote the step's cpuset.`,
        nextTime: 'start the job again; the node has changed under it',
        fix: `chcpu --enable ${intended.without(actual)}   # as root, if it is offline; if not, start the step again`,
        details: { pid: task.pid, ...details },
      };
    }
    return {
      severity: 'error',
      message: `${step === undefined ? 'The job' : `Step ${step}`} was allocated abstract CPU ${numbering.toAbstract(intended)}, which is machine ${intended}, but its cpuset is ${actual}. Something else wrote it, or slurmd numbers the node differently than slurm.conf says.`,
      fix: 'affinityctl check && systemctl restart slurmd',
      details,
    };
  },
};
