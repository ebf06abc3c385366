import { cyclic } from '../../base/collections.ts';
import type { Finding } from '../../base/finding.ts';
import { describeFarTask, findFarTasks } from '../findings/gpu-far.ts';
import { describeSplit, findSplit } from '../findings/gpus-split.ts';
import { describeImbalance, findImbalance } from '../findings/numa-imbalance.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { AbstractCpu, CpuSet } from '../../node/ids/ids.ts';
import { blaming, Problem } from '../../base/problem.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { onlineCpusOf, requireOnline } from '../../node/slurm/translate.ts';
import { quote } from '../../base/text.ts';
import {
  gpuAtSlurmIndex,
  gpuWithUuid,
  MAX_GPUS,
  normalisePci,
  type Gpu,
} from '../../node/topology/devices.ts';
import { Layout } from '../../planner/placement/layout.ts';
import { explainShare } from '../../planner/placement/explain.ts';
import { plan, stockOption } from '../../planner/plan.ts';
import { formatSpec } from '../../planner/spec.ts';

/** A step that does not exist yet. It takes exactly one of `cpuIds` and `cpus`. */
export interface PlanRequest {
  readonly cpuIds?: string | undefined;
  readonly cpus?: string | undefined;
  readonly tasks: number;
  readonly cpusPerTask?: number | undefined;
  readonly oneThreadPerCore?: boolean | undefined;
  readonly bind: string;
  readonly gpus?: string | undefined;
}

export type PlanReport = ReturnType<typeof reportPlan>;

/** What `affinityctl plan --json` and `POST /v1/plan` answer. */
export function reportPlan(machine: Machine, request: PlanRequest) {
  const { tasks, cpusPerTask, oneThreadPerCore } = request;
  const cpus = requestedCpus(machine, request);
  const gpus = requestedGpus(machine, request.gpus ?? '');
  const result = plan(machine, { cpus, tasks, cpusPerTask, oneThreadPerCore, gpus }, request.bind);
  const isAuto = result.spec.placement?.kind === 'auto';
  const ordered = result.gpuOrder?.map((place) => cyclic(gpus, place)) ?? gpus;
  const placed = result.tasks.map((task) => ({ ...task, gpus: result.gpusOf(task.localId) }));
  const layout = Layout.of(machine.topology);
  const imbalance = findImbalance(machine, cpus, tasks);
  const split = findSplit(machine, gpus, cpus);
  const far = findFarTasks(machine, cpus, placed, result.gpuOrder ? undefined : gpus);
  const findings: Finding[] = [
    ...(imbalance ? [{ code: 'numa-imbalance', ...describeImbalance(imbalance) } as const] : []),
    ...(split ? [{ code: 'gpus-split', ...describeSplit(split) } as const] : []),
    ...far.map(
      (task) => ({ code: 'gpu-far', task: task.localId, ...describeFarTask(task) }) as const,
    ),
  ];
  return {
    spec: formatSpec(result.spec),
    cpus: String(cpus),
    abstractCpus: String(machine.numbering.toAbstract(cpus)),
    tasks: placed.map((task) => ({
      localId: task.localId,
      cpus: String(task.cpus),
      abstractCpus: String(machine.numbering.toAbstract(task.cpus)),
      numaNodes: String(IdSet.of(layout.touched('node', task.cpus))),
      gpus: task.gpus.map((gpu) => gpu.id),
      nic: result.nicOf(task.localId)?.name,
      reason: isAuto ? explainShare(machine.topology, task.cpus, task.gpus) : undefined,
    })),
    findings,
    gpuOrder: result.gpuOrder && ordered.map((gpu) => gpu.id),
    cpuBind: stockOption(result),
  };
}

function requestedCpus(machine: Machine, { cpuIds, cpus }: PlanRequest): CpuSet {
  if (cpus !== undefined && cpuIds === undefined) {
    const set: CpuSet = parseCpus(cpus);
    requireOnline(machine, set);
    return set;
  }
  if (cpuIds !== undefined && cpus === undefined) {
    const ids = parseCpus<AbstractCpu>(cpuIds);
    // The kernel drops the offline CPUs that an irregular map puts into a cpuset.
    const granted = machine.numbering.toMachine(ids).intersect(machine.topology.online);
    return granted.isEmpty ? onlineCpusOf(machine, ids) : granted;
  }
  throw new Problem(
    'bad-request',
    "give the step's CPUs once: as --cpu-ids (abstract) or --cpus (machine)",
  );
}

/** Without gres.conf, a number counts the GPUs in PCI order. */
function requestedGpus({ devices, slurm }: Machine, list: string): Gpu[] {
  const names = list.match(/[^,\s]+/g) ?? [];
  if (names.length > MAX_GPUS) {
    throw new Problem('too-large', `a step may have ${MAX_GPUS} GPUs on a node`);
  }
  return names.map((name) => {
    const byNumber = slurm.gres
      ? gpuAtSlurmIndex(devices, Number(name))
      : devices.gpus[Number(name)];
    const byName = devices.gpus.find(({ id, file }) => id === normalisePci(name) || file === name);
    const gpu = byNumber ?? byName ?? gpuWithUuid(devices, name);
    if (gpu) return gpu;
    const known = devices.gpus.map(({ id }) => id).join(', ') || 'none';
    throw new Problem('no-such-id', `no GPU ${quote(name)}: this node has ${known}`);
  });
}

function parseCpus<Id extends number>(text: string): IdSet<Id> {
  const ids = blaming("the step's CPUs", () => IdSet.parse<Id>(text), 'bad-request');
  if (ids.isEmpty) throw new Problem('bad-request', "the list of the step's CPUs is empty");
  return ids;
}
