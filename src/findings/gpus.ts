import { domainOfGpus, domainsOf, placeAutomatically } from '../placement/auto.ts';
import { farness, gradeOf } from '../placement/gpu-distance.ts';
import { dealShares } from '../placement/shares.ts';
import { cyclic, groupBy } from '../collections.ts';
import type { CpuSet } from '../ids/ids.ts';
import type { Machine } from '../slurm/machine.ts';
import type { Gpu } from '../topology/devices.ts';
import { numaIdsOf } from '../topology/topology.ts';
import type { Finding } from './finding.ts';

export interface TaskWithGpus {
  readonly localId: number | undefined;
  readonly cpus: CpuSet;
  readonly gpus: readonly Gpu[];
}

/** `shared` is the step's GPUs, where every task sees them all and picks by its local rank. */
export function gpuFarFindings(
  machine: Machine,
  stepCpus: CpuSet | undefined,
  tasks: readonly TaskWithGpus[],
  shared?: readonly Gpu[],
): Finding[] {
  const { topology } = machine;
  if (tasks.every((task) => gradeOf(topology, task) === 0)) return [];
  const taskGpus = tasks.map((task) => task.gpus);
  const cpusPerTask = Math.min(...tasks.map((task) => task.cpus.size));
  const step = stepCpus && { cpus: stepCpus, tasks: tasks.length, cpusPerTask, taskGpus };
  const rebound = step && placeAutomatically(machine, step, false).shares;
  const reordered = shared && betterOrder(machine, tasks, shared);

  return tasks.flatMap(({ localId, cpus, gpus }, index): Finding[] => {
    const grade = gradeOf(topology, { cpus, gpus });
    const gpu = gpus.find((own) => farness(topology, cpus, own) === grade);
    if (grade === 0 || !gpu?.cpus) return [];
    const better = rebound?.[index];
    const mendable = better !== undefined && gradeOf(topology, { cpus: better, gpus }) < grade;
    const remedy = mendable
      ? 'Rebinding within the allocation fixes it.'
      : 'The allocation has too few CPUs near that GPU, so the job must be resubmitted.';
    const rebind = `export SLURM_AFFINITY_BIND=auto${reordered ? `   # or, keeping the CPUs: ${reordered}` : ''}`;
    return [
      {
        code: 'gpu-far',
        severity: grade === 1 ? 'info' : 'warning',
        task: localId,
        message: `Task ${localId ?? index} runs on CPU ${cpus} (NUMA node ${numaIdsOf(topology, cpus)}), but its GPU ${gpu.id} is on ${grade === 1 ? 'another node of that socket' : 'another socket'}, near CPU ${gpu.cpus}. ${remedy}`,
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

/** Only where one socket could have held them all. */
export function gpusSplitFinding(
  { topology, devices }: Machine,
  own: readonly Gpu[],
): Finding | undefined {
  const socketOf = ({ cpus }: Gpu) => topology.packages.findIndex((p) => cpus && p.contains(cpus));
  const gpus = [...new Set(own)];
  const sockets = new Set(gpus.map(socketOf));
  if (sockets.size < 2 || sockets.has(-1)) return undefined;
  const room = Math.max(...[...groupBy(devices.gpus, socketOf).values()].map((all) => all.length));
  if (gpus.length > room) return undefined;
  const ids = gpus.map((gpu) => gpu.id).join();
  return {
    code: 'gpus-split',
    severity: 'warning',
    message: `The ${gpus.length} GPUs (${ids}) are on ${sockets.size} sockets, though one socket has enough. Traffic between them crosses the sockets' link, unless they are linked directly.`,
    fix: `--gpus-per-socket=${gpus.length} --sockets-per-node=1`,
    details: { gpus: ids, sockets: sockets.size },
  };
}

/** The order of devices that puts each rank near its own without moving any. */
function betterOrder(machine: Machine, tasks: readonly TaskWithGpus[], gpus: readonly Gpu[]) {
  if (tasks.length !== gpus.length) return undefined;
  const tree = domainsOf(machine);
  const shares = tasks.map(({ cpus }, position) => ({
    cpus,
    position,
    turn: 0,
    home: tree.around(cpus),
  }));
  const dealt = dealShares(
    tree,
    shares,
    gpus.map((gpu) => domainOfGpus(tree, [gpu])),
  );
  if (dealt.some(({ cpus }, place) => farness(machine.topology, cpus, cyclic(gpus, place)) > 0)) {
    return undefined;
  }
  const variable = gpus[0]?.vendor === 'amd' ? 'ROCR_VISIBLE_DEVICES' : 'CUDA_VISIBLE_DEVICES';
  return `${variable}=${shares.map((share) => dealt.indexOf(share)).join()}`;
}
