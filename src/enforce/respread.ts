import { placeAutomatically } from '../placement/auto.ts';
import { cyclic, groupBy } from '../collections.ts';
import type { ObservedJob, ObservedStep, ObservedTask } from '../findings/observed.ts';
import { roomFor, type Pile } from '../findings/pile-up.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import { listThreads, readStartTime, readStatus } from '../linux/procfs.ts';
import { Problem } from '../problem.ts';
import { coresWithin } from '../topology/topology.ts';
import { bindThread, setCpuset } from './apply.ts';
import type { Intent, Intents } from './intents.ts';
import type { NodeView } from '../node/live-node.ts';

export interface Move {
  readonly pid: number;
  readonly cpus: string;
}

/** Deals a pile's processes out evenly over their own and their step's idle cores. */
export async function respread(
  node: NodeView,
  intents: Intents,
  job: ObservedJob,
  pile: Pile,
): Promise<Move[]> {
  const { topology } = node;
  const moves: Move[] = [];
  let { idle } = pile;
  for (const [step, threads] of groupBy(pile.threads, (thread) => thread.step)) {
    const room = roomFor({ ...pile, idle }, step);
    const processes = [...groupBy(threads, ({ tid }) => processInJob(node, job, step, tid))]
      .flatMap(([pid, [first]]) => (pid && first ? [{ pid, task: first.task }] : []))
      .sort((a, b) => a.pid - b.pid);
    if (room.isEmpty || processes.length === 0) continue;

    const own = coresWithin(topology, step.cpuset ?? step.registered ?? room);
    const piledOn = own.filter((core) => threads.some(({ cpus }) => cpus.overlaps(core)));
    const cpus = IdSet.union([room, ...piledOn]);
    const { shares } = placeAutomatically(node, { cpus, tasks: processes.length }, false);
    const placed = processes.map((process, index) => ({
      ...process,
      cpus: cyclic(shares, index),
    }));
    for (const [task, members] of groupBy(placed, (process) => process.task)) {
      await widen(node, intents, job, step, task, IdSet.union(members.map((m) => m.cpus)));
      for (const { pid, cpus } of members) {
        for (const tid of listThreads(pid)) bindThread(tid, cpus);
        moves.push({ pid, cpus: String(cpus) });
        idle = idle.without(cpus);
      }
    }
  }
  if (moves.length > 0) return moves;
  throw new Problem(
    'cannot-hold',
    `the piled-up step of job ${job.id} has no idle CPUs of its own; it must be started again`,
  );
}

/** The thread's process, if the thread still is the job's: its id may have been reused. */
function processInJob({ cgroups }: NodeView, job: ObservedJob, step: ObservedStep, tid: number) {
  const status = readStatus(tid);
  const inStep = () => cgroups.locate(tid)?.step?.path === `${job.key}/step_${step.name}`;
  return (job.base === undefined ? status?.uid === job.uid : inStep()) ? status?.pid : undefined;
}

/** Records the task's new CPUs first, or the next audit would call the moves drift. */
async function widen(
  { cgroups }: NodeView,
  intents: Intents,
  job: ObservedJob,
  step: ObservedStep,
  task: ObservedTask,
  more: CpuSet,
): Promise<void> {
  const { pid, uid = 0, localId = 0, intended } = task;
  const [startTime, location] = [readStartTime(pid), cgroups.locate(pid)];
  if (!intended || intended.cpus.contains(more) || startTime === undefined || !location) return;
  const before: Intent = intents.entries.get(String(pid)) ?? {
    pid,
    startTime,
    uid,
    localId,
    cpus: intended.cpus,
    hold: 'observe',
    applied: true,
    cgroup: location.cpusetPath,
    ownsCgroup: false,
    job: job.id,
    step: `${job.key}/step_${step.name}`,
  };
  const intent = { ...before, cpus: before.cpus.union(more) };
  intents.set(String(pid), intent);
  if (intent.hold === 'fence') await setCpuset(cgroups.cpusets, intent.cgroup, 'cpus', intent.cpus);
}
