import { placeAutomatically, type AutoPlacement } from '../../planner/placement/auto.ts';
import { farness, GpuSite, gradeOf } from '../../planner/placement/gpu-distance.ts';
import { Layout } from '../../planner/placement/layout.ts';
import { placeNear } from '../../planner/placement/near.ts';
import { sharesFor } from '../../planner/placement/pairing.ts';
import type { Share } from '../../planner/placement/shares.ts';
import { cyclic, sum } from '../../base/collections.ts';
import type { CpuSet, NumaSet } from '../../node/ids/ids.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { canReorder } from '../../node/slurm/task-gpus.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import { numaIdsOf } from '../../node/topology/topology.ts';
import { allocatedCpus, cpusOfGroups, isRunning, rowsOf } from '../../jobs/model/observed.ts';
import { withoutSleepers } from '../sample/threads.ts';
import type { Detector, Wording } from './detector.ts';

export interface TaskWithGpus {
  readonly localId: number | undefined;
  readonly rank?: { readonly id: number } | undefined;
  /** A worker has only a pid. */
  readonly isWorker?: boolean | undefined;
  readonly pid?: number;
  readonly cpus: CpuSet;
  readonly gpus: readonly Gpu[];
}

const REMEDIES = {
  auto: 'The job has CPUs near that GPU, so it only needs to be bound there.',
  'auto,near': 'Each task would fit beside its GPU with fewer cores, and the rest would idle.',
};

interface FarTask extends TaskWithGpus {
  /** Its place among the step's tasks. */
  readonly index: number;
  readonly numaNodes: NumaSet;
  readonly gpu: Gpu;
  readonly isOnItsSocket: boolean;
  /** The spec that brings it nearer, and the order of GPUs that does so without a move. */
  readonly spec: keyof typeof REMEDIES | undefined;
  readonly reordered: string | undefined;
}

export const gpuFar: Detector<FarTask> = {
  code: 'gpu-far',
  detect: ({ node, job, threads }) =>
    (node.devices.gpus.length === 0 ? [] : job.steps).flatMap((step) => {
      const rows = rowsOf(step)
        .filter(isRunning)
        .map((task) => ({ ...task, cpus: cpusOfGroups(withoutSleepers(task, threads).groups) }));
      // Where no driver tells, and there are ranks, it is they that use the GPUs and not their launcher.
      const ranks = rows.filter(({ rank }) => rank);
      const users = job.knowsGpuUsers
        ? rows.flatMap((row) => (row.usesGpus ? { ...row, gpus: row.usesGpus } : []))
        : ranks.length > 0
          ? ranks
          : rows;
      return findFarTasks(node, allocatedCpus(step), users).map((facts) => {
        const subject = facts.isWorker ? String(facts.pid) : undefined;
        return { step: step.name, task: facts.localId, rank: facts.rank?.id, subject, facts };
      });
    }),
  describe: describeFarTask,
};

/** `shared` is the step's GPUs, where every task sees them all and picks by its local rank. */
export function findFarTasks(
  machine: Machine,
  stepCpus: CpuSet | undefined,
  tasks: readonly TaskWithGpus[],
  shared?: readonly Gpu[],
): FarTask[] {
  const { topology } = machine;
  if (tasks.every((task) => gradeOf(topology, task) === 0)) return [];
  const remedyFor = remedies(machine, stepCpus, tasks);
  const reordered = shared && betterOrder(machine, tasks, shared);
  return tasks.flatMap((task, index) => {
    const grade = gradeOf(topology, task);
    const gpu = task.gpus.find((own) => farness(topology, task.cpus, own) === grade);
    if (grade === 0 || !gpu?.cpus) return [];
    const [numaNodes, spec] = [numaIdsOf(topology, task.cpus), remedyFor(index)];
    return { ...task, index, numaNodes, gpu, isOnItsSocket: grade === 1, spec, reordered };
  });
}

export function describeFarTask(task: FarTask): Wording {
  const { localId, rank, index, cpus, numaNodes, gpu, isOnItsSocket, spec, reordered } = task;
  const remedy = spec
    ? REMEDIES[spec]
    : 'The allocation has too few CPUs near that GPU, so only a new job can mend it.';
  const who = task.isWorker
    ? `Process ${task.pid ?? ''}`
    : rank
      ? `Rank ${rank.id}`
      : `Task ${localId ?? index}`;
  const rebind = `export SLURM_AFFINITY_BIND=${spec ?? ''}${rank || task.isWorker ? ',ranks' : ''}${reordered ? `   # or, keeping the CPUs: ${reordered}` : ''}`;
  return {
    severity: isOnItsSocket ? 'info' : 'warning',
    cause: spec ? 'far-binding' : 'far-allocation',
    message: `${who} runs on CPU ${cpus} (NUMA node ${numaNodes}), but its GPU ${gpu.id} is on ${isOnItsSocket ? 'another NUMA node of that socket' : 'another socket'}, near CPU ${String(gpu.cpus)}. ${remedy}`,
    fix: spec ? rebind : '--gres-flags=enforce-binding',
    details: { gpu: gpu.id, cpus: String(cpus), gpuCpus: String(gpu.cpus), rebindable: !!spec },
  };
}

/** For each task, the spec that brings it nearer, and the step as a whole too. */
function remedies(
  machine: Machine,
  cpus: CpuSet | undefined,
  tasks: readonly TaskWithGpus[],
): (task: number) => keyof typeof REMEDIES | undefined {
  if (!cpus) return () => undefined;
  const { topology } = machine;
  const taskGpus = tasks.map((task) => task.gpus);
  const now = tasks.map((task) => gradeOf(topology, task));
  // We cannot see whether the step has a --cpus-per-task, so a remedy must work either way.
  const sizes = [Math.min(...tasks.map((task) => task.cpus.size)), undefined];
  const mended = (placer: typeof placeAutomatically): boolean[] => {
    const gradesIn = ({ shares }: AutoPlacement) =>
      shares.map((share, task) => gradeOf(topology, { cpus: share, gpus: cyclic(taskGpus, task) }));
    const outcomes = sizes.map((cpusPerTask) =>
      gradesIn(placer(machine, { cpus, tasks: tasks.length, cpusPerTask, taskGpus }, false)),
    );
    const helps = outcomes.every((grades) => sum(grades) < sum(now));
    return now.map((grade, task) => helps && outcomes.every((all) => cyclic(all, task) < grade));
  };
  const byAuto = mended(placeAutomatically);
  const isReachable = (task: number) =>
    gradeOf(topology, { cpus, gpus: cyclic(taskGpus, task) }) === 0;
  const tryNear = now.some((grade, task) => grade > 0 && !byAuto[task] && isReachable(task));
  const byNear = tryNear ? mended(placeNear) : [];
  const needsNear = byNear.some((yes, task) => yes && !byAuto[task]);
  return (task) => (needsNear && byNear[task] ? 'auto,near' : byAuto[task] ? 'auto' : undefined);
}

/** The order of devices that puts each rank near its own without moving any. */
function betterOrder(machine: Machine, tasks: readonly TaskWithGpus[], gpus: readonly Gpu[]) {
  if (tasks.length !== gpus.length || !canReorder(gpus)) return undefined;
  const { topology } = machine;
  const shares = tasks.map(({ cpus }, position) => ({ cpus: cpus.ids, position, turn: 0 }));
  const sites = gpus.map((gpu) => [GpuSite.of(topology, gpu)]);
  const dealt = sharesFor(Layout.of(topology), shares, sites);
  const isFar = ({ position }: Share, place: number) =>
    farness(topology, cyclic(tasks, position).cpus, cyclic(gpus, place)) > 0;
  if (dealt.some(isFar)) return undefined;
  const variable = gpus[0]?.vendor === 'amd' ? 'ROCR_VISIBLE_DEVICES' : 'CUDA_VISIBLE_DEVICES';
  return `${variable}=${shares.map((share) => dealt.indexOf(share)).join()}`;
}
