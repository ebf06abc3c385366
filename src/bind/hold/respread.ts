import { cyclic, groupBy } from '../../base/collections.ts';
import type { ObservedJob, ObservedStep, ObservedTask } from '../../jobs/model/observed.ts';
import type { Pile } from '../../jobs/model/pile.ts';
import { planSpread } from './spread.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import { listThreads, readStartTime, readStatus, runsAs } from '../../node/linux/procfs.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import type { NodeView } from '../../node/live/live-node.ts';
import { Problem } from '../../base/problem.ts';
import { allOrNothing, bindThreads, rememberMasks, type Undo } from './apply.ts';
import type { Intents } from './intents.ts';
import type { TaskIntent } from '../../jobs/state/task-intent.ts';

export interface Move {
  readonly pid: number;
  readonly cpus: string;
}

/** Deals a pile's processes out over their own and their step's idle cores: all of them, or none. */
export async function respread(
  node: NodeView,
  intents: Intents,
  job: ObservedJob,
  pile: Pile,
): Promise<Move[]> {
  const { cgroups } = node;
  const { kernel } = cgroups;
  const placed = planSpread(node, pile, ({ tid, step, task }) => {
    // The thread's id may have been reused since the snapshot.
    const status = readStatus(kernel, tid);
    const isInStep = cgroups.locate(tid)?.step?.path === stepPath(job, step);
    return status && isInStep && runsAs(status, task.uid) ? status.pid : undefined;
  });
  if (placed.length === 0) {
    throw new Problem(
      'cannot-hold',
      `the piled-up step of job ${job.id} has no idle CPUs that it may use; it must be started again`,
    );
  }
  await allOrNothing(async (undoCpusets: Undo[], undoMasks: Undo[]) => {
    for (const [task, members] of groupBy(placed, (process) => process.task)) {
      // All of the task's threads: before Linux 6.2 a cpuset write resets each one's mask.
      const tids = task.groups.flatMap((group) => group.tids);
      undoMasks.push(rememberMasks(kernel, tids));
      const cpus: CpuSet = IdSet.union(members.map((member) => member.cpus));
      const intent = intents.get(task.pid) ?? adopt(cgroups, job, cyclic(members, 0));
      // The intent comes first, or the next audit would call the moves drift.
      if (intent && !intent.cpus.contains(cpus)) {
        await intents.widen(cgroups, intent, cpus, undoCpusets);
      }
      for (const { pid, cpus } of members) bindThreads(kernel, listThreads(kernel, pid), cpus);
    }
  });
  return placed.map(({ pid, cpus }) => ({ pid, cpus: String(cpus) }));
}

function stepPath(job: ObservedJob, step: ObservedStep): string | undefined {
  return job.base === undefined ? undefined : `${job.key}/step_${step.name}`;
}

/** Slurm's own binding, as an intent of ours that can be widened. */
function adopt(
  cgroups: SlurmCgroups,
  job: ObservedJob,
  { step, task }: { step: ObservedStep; task: ObservedTask },
): TaskIntent | undefined {
  const { pid, uid = 0, localId = 0, intent } = task;
  const [startTime, location] = [readStartTime(cgroups.kernel, pid), cgroups.locate(pid)];
  if (!intent || startTime === undefined || !location) return undefined;
  const id = { pid, startTime, uid, localId, job: job.id, step: stepPath(job, step) };
  const cgroup = location.cpusetPath;
  return { ...id, cpus: intent.cpus, hold: 'observe', applied: true, cgroup, ownsCgroup: false };
}
