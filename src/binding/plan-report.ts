import { IdSet } from '../ids/id-set.ts';
import type { AbstractCpu, CpuSet } from '../ids/ids.ts';
import { blaming, Problem } from '../problem.ts';
import type { Machine } from '../slurm/machine.ts';
import { onlineCpusOf, requireOnline } from '../slurm/translate.ts';
import { numaIdsOf } from '../topology/topology.ts';
import { plan, stockOption } from './plan.ts';
import { formatSpec } from './spec.ts';

/** A step that does not exist yet. It takes exactly one of `cpuIds` and `cpus`. */
export interface PlanRequest {
  readonly cpuIds?: string | undefined;
  readonly cpus?: string | undefined;
  readonly tasks: number;
  readonly cpusPerTask?: number | undefined;
  readonly oneThreadPerCore?: boolean | undefined;
  readonly bind: string;
}

export type PlanReport = ReturnType<typeof reportPlan>;

/** What `affinityctl plan --json` and `POST /v1/plan` answer. */
export function reportPlan(machine: Machine, request: PlanRequest) {
  const { tasks, cpusPerTask, oneThreadPerCore } = request;
  const cpus = requestedCpus(machine, request);
  const result = plan(machine, { cpus, tasks, cpusPerTask, oneThreadPerCore }, request.bind);
  return {
    spec: formatSpec(result.spec),
    cpus: String(cpus),
    abstractCpus: String(machine.numbering.toAbstract(cpus)),
    tasks: result.tasks.map((task) => ({
      localId: task.localId,
      cpus: String(task.cpus),
      abstractCpus: String(machine.numbering.toAbstract(task.cpus)),
      numaNodes: String(numaIdsOf(machine.topology, task.cpus)),
      gpus: [] as string[],
    })),
    findings: [],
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

function parseCpus<Id extends number>(text: string): IdSet<Id> {
  const ids = blaming("the step's CPUs", () => IdSet.parse<Id>(text), 'bad-request');
  if (ids.isEmpty) throw new Problem('bad-request', "the list of the step's CPUs is empty");
  return ids;
}
