import { cyclic, range } from '../collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import type { Machine } from '../slurm/machine.ts';
import { canReorder } from '../slurm/task-gpus.ts';
import { coresWithin, numaNodesOf, partsWithin } from '../topology/topology.ts';
import { placeAutomatically } from '../placement/auto.ts';
import { resolveList } from './lists.ts';
import { withAdvice } from './refusal.ts';
import { isList, parseSpec, type Spec, type Unit } from './spec.ts';
import type { Step } from '../placement/step.ts';

export interface TaskPlan {
  readonly localId: number;
  readonly cpus: CpuSet;
}

export interface Plan {
  readonly spec: Spec;
  readonly tasks: readonly TaskPlan[];
  /** See `AutoPlacement`. */
  readonly gpuOrder?: readonly number[] | undefined;
}

/** Gives every task of the step its CPUs, or refuses with a spec that would work. */
export function plan(machine: Machine, step: Step, specText: string): Plan {
  const spec = withAdvice(machine, step, undefined, () => parseSpec(specText));
  const oneThreadPerCore = step.oneThreadPerCore === true || spec.flags.has('one_thread');
  const asked = { ...step, oneThreadPerCore };
  // With no_env we could not tell the tasks of a new order.
  const { shares, gpuOrder } =
    spec.placement?.kind === 'auto'
      ? placeAutomatically(
          machine,
          asked,
          !spec.flags.has('no_env') && (spec.flags.has('one_gpu') || canReorder(step.gpus)),
        )
      : {
          shares: withAdvice(machine, step, spec, () => sharesOf(machine, asked, spec)),
          gpuOrder: undefined,
        };
  const tasks = range(step.tasks).map((localId) => ({ localId, cpus: cyclic(shares, localId) }));
  return { spec, tasks, gpuOrder };
}

/** The same placement as an option that stock Slurm takes, on this node and allocation only. */
export function stockOption({ tasks }: Plan): string {
  return `--cpu-bind=mask_cpu:${tasks.map((task) => task.cpus.toMask()).join(',')}`;
}

/** CPU sets for the tasks to take in turn. */
function sharesOf(machine: Machine, step: Step, spec: Spec): CpuSet[] {
  const { placement } = spec;
  if (isList(placement)) return resolveList(machine, step.cpus, spec.numbering, placement);
  const kind = placement?.kind ?? 'none';
  if (kind === 'none' || kind === 'off' || kind === 'auto') return [step.cpus];

  const cpus = step.oneThreadPerCore ? firstThreads(machine, step.cpus) : step.cpus;
  if (kind === 'rank_ldom') return unitsOf(machine, cpus, 'ldoms');
  return dealUnits(unitsOf(machine, cpus, kind), step);
}

function firstThreads({ topology }: Machine, cpus: CpuSet): CpuSet {
  return IdSet.of(coresWithin(topology, cpus).flatMap((core) => core.ids.slice(0, 1)));
}

function unitsOf({ topology, numbering }: Machine, cpus: CpuSet, unit: Unit): CpuSet[] {
  const cores = coresWithin(topology, cpus);
  switch (unit) {
    case 'threads':
      return cores.flatMap((core) => core.ids.map((cpu) => IdSet.of([cpu])));
    case 'cores':
      return cores;
    case 'sockets':
      return partsWithin(numbering.hardware.socketCpus, cpus);
    case 'ldoms':
      return numaNodesOf(topology, cpus).map((node) => node.cpus.intersect(cpus));
  }
}

/** Each task takes the next units until it has its `--cpus-per-task`. */
function dealUnits(units: readonly CpuSet[], { tasks, cpusPerTask = 1, cpus }: Step): CpuSet[] {
  if (units.length === 0) return [cpus];
  let next = 0;
  return range(tasks).map(() => {
    const taken: CpuSet[] = [];
    for (let size = 0; size < cpusPerTask && taken.length < units.length;) {
      const unit = cyclic(units, next++);
      taken.push(unit);
      size += unit.size;
    }
    return IdSet.union(taken);
  });
}
