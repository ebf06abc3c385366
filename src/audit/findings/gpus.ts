import { placeAutomatically, type AutoPlacement } from '../../planner/placement/auto.ts';
import { farness, GpuSite, gradeOf } from '../../planner/placement/gpu-distance.ts';
import { Layout } from '../../planner/placement/layout.ts';
import { placeNear } from '../../planner/placement/near.ts';
import { sharesFor } from '../../planner/placement/pairing.ts';
import type { Share } from '../../planner/placement/shares.ts';
import { cyclic, groupBy, sum } from '../../base/collections.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { canReorder } from '../../node/slurm/task-gpus.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import { numaIdsOf } from '../../node/topology/topology.ts';
import type { Finding } from '../../base/finding.ts';

export interface TaskWithGpus {
  readonly localId: number | undefined;
  readonly rank?: { readonly id: number } | undefined;
  readonly cpus: CpuSet;
  readonly gpus: readonly Gpu[];
}

const REMEDIES = {
  auto: 'Rebinding within the allocation fixes it.',
  'auto,near': 'Smaller shares would fit beside the GPUs, at the price of idle cores.',
};

/** `shared` is the step's GPUs, where every task sees them all and picks by its local rank. */
export function gpuFarFindings(
  machine: Machine,
  stepCpus: CpuSet | undefined,
  tasks: readonly TaskWithGpus[],
  shared?: readonly Gpu[],
): Finding[] {
  const { topology } = machine;
  if (tasks.every((task) => gradeOf(topology, task) === 0)) return [];
  const remedyFor = remedies(machine, stepCpus, tasks);
  const reordered = shared && betterOrder(machine, tasks, shared);

  return tasks.flatMap(({ localId, rank, cpus, gpus }, index): Finding[] => {
    const grade = gradeOf(topology, { cpus, gpus });
    const gpu = gpus.find((own) => farness(topology, cpus, own) === grade);
    if (grade === 0 || !gpu?.cpus) return [];
    const spec = remedyFor(index);
    const mendable = spec !== undefined;
    const remedy = mendable
      ? REMEDIES[spec]
      : 'The allocation has too few CPUs near that GPU, so the job must be resubmitted.';
    const rebind = `export SLURM_AFFINITY_BIND=${spec ?? ''}${rank ? ',ranks' : ''}${reordered ? `   # or, keeping the CPUs: ${reordered}` : ''}`;
    return [
      {
        code: 'gpu-far',
        severity: grade === 1 ? 'info' : 'warning',
        task: localId,
        rank: rank?.id,
        message: `${rank ? `Rank ${rank.id}` : `Task ${localId ?? index}`} runs on CPU ${cpus} (NUMA node ${numaIdsOf(topology, cpus)}), but its GPU ${gpu.id} is on ${grade === 1 ? 'another node of that socket' : 'another socket'}, near CPU ${gpu.cpus}. ${remedy}`,
        fix: mendable ? rebind : '--gres-flags=enforce-binding',
        details: {
          gpu: gpu.id,
          cpus: String(cpus),
          gpuCpus: String(gpu.cpus),
          rebindable: mendable,
        },
      },
    ];
  });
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

/** Only where one socket could have held them all, and the job's CPUs too. */
export function gpusSplitFinding(
  { topology, devices }: Machine,
  own: readonly Gpu[],
  cpus: CpuSet | undefined,
): Finding | undefined {
  if (cpus && topology.packages.every(({ size }) => size < cpus.size)) return undefined;
  const socketOf = ({ cpus: near }: Gpu) =>
    topology.packages.findIndex((p) => near && p.contains(near));
  const gpus = [...new Set(own)];
  const sockets = new Set(gpus.map(socketOf));
  if (sockets.size < 2 || sockets.has(-1)) return undefined;
  const room = Math.max(...[...groupBy(devices.gpus, socketOf).values()].map((all) => all.length));
  if (gpus.length > room) return undefined;
  const ids = gpus.map((gpu) => gpu.id).join();
  return {
    code: 'gpus-split',
    severity: 'warning',
    message: `The ${gpus.length} GPUs (${ids}) are on ${sockets.size} sockets, though one socket has enough. Traffic between them crosses the sockets' link, unless they are linked directly. Keep asking for ${gpus.length} GPUs as well, or the fix may take that many on every socket.`,
    fix: `--gpus-per-socket=${gpus.length} --sockets-per-node=1`,
    details: { gpus: ids, sockets: sockets.size },
  };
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
