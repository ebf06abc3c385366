import { cyclic, range } from '../base/collections.ts';
import { IdSet } from '../node/ids/id-set.ts';
import type { CpuSet } from '../node/ids/ids.ts';
import { gpusOfTask, placeAutomatically, type AutoPlacement } from './placement/auto.ts';
import { unlessBetter } from './placement/improve.ts';
import { Layout } from './placement/layout.ts';
import { placeNear } from './placement/near.ts';
import { assignNics } from './placement/nics.ts';
import type { Step } from './placement/step.ts';
import type { Machine } from '../node/slurm/machine.ts';
import { canReorder } from '../node/slurm/task-gpus.ts';
import type { Gpu, Nic } from '../node/topology/devices.ts';
import { coresWithin, numaNodesOf, partsWithin } from '../node/topology/topology.ts';
import { resolveList } from './lists.ts';
import { withAdvice } from './refusal.ts';
import { sized } from './sizes.ts';
import { isList, parseSpec, type Spec, type Unit } from './spec.ts';

export interface TaskPlan {
  readonly localId: number;
  readonly cpus: CpuSet;
}

export interface Plan {
  /** As it is carried out: a site's default may have become `off`, or lost its fence. */
  readonly spec: Spec;
  readonly tasks: readonly TaskPlan[];
  /** See `AutoPlacement`. */
  readonly gpuOrder?: AutoPlacement['gpuOrder'];
  readonly ownGpus?: AutoPlacement['ownGpus'];
  /** A task's own GPUs, nearest first. */
  readonly gpusOf: (localId: number) => readonly Gpu[];
  readonly nicOf: (localId: number) => Nic | undefined;
}

/** Gives every task of the step its CPUs, or refuses with a spec that would work. */
export function plan(machine: Machine, step: Step, specText: string): Plan {
  const asked = withAdvice(machine, step, undefined, () => parseSpec(specText));
  const spec = yielding(asked, step);
  const fitted = sized(machine, step, spec);
  const { shares, gpuOrder, ownGpus } =
    spec.placement?.kind === 'auto'
      ? place(machine, fitted, spec)
      : {
          shares: withAdvice(machine, step, spec, () => sharesOf(machine, fitted, spec, step)),
          gpuOrder: undefined,
          ownGpus: undefined,
        };
  const tasks = range(step.tasks).map((localId) => ({ localId, cpus: cyclic(shares, localId) }));
  const gpusOf = (localId: number) => gpusOfTask(step, ownGpus, localId);
  let nics: readonly (Nic | undefined)[] | undefined;
  const nicOf = (localId: number) => {
    if (machine.devices.nics.length === 0) return undefined;
    nics ??= assignNics(
      machine,
      tasks.map((task) => ({ ...task, gpus: gpusOf(task.localId) })),
    );
    return nics[localId];
  };
  return { spec, tasks, gpuOrder, ownGpus, gpusOf, nicOf };
}

/** The same placement as an option that stock Slurm takes, on this node and allocation only. */
export function stockOption({ spec, tasks }: Plan): string {
  if (spec.placement?.kind === 'off') return '';
  return `--cpu-bind=mask_cpu:${tasks.map((task) => task.cpus.toMask()).join(',')}`;
}

/** A site's default gives way to what the user asked, or may have asked, of Slurm. */
function yielding(spec: Spec, { slurmBinding }: Step): Spec {
  if (!slurmBinding || !spec.placement) return spec;
  if (slurmBinding.kind === 'untouchable') return parseSpec('off');
  // Those who say --cpu-bind=none mostly bind by themselves, which a fence would make fail.
  const mayBindItself = slurmBinding.kind === 'none' && slurmBinding.mayBeAsked;
  return mayBindItself ? { ...spec, hold: 'observe' } : spec;
}

function place(machine: Machine, step: Step, { flags }: Spec): AutoPlacement {
  const placer = flags.has('near') ? placeNear : placeAutomatically;
  // With no_env we could not tell the tasks of a new order.
  const oneGpu = flags.has('one_gpu');
  const mayReorder = !flags.has('no_env') && (oneGpu || canReorder(step.gpus));
  const within = (part: Step) => placer(machine, part, mayReorder, { oneGpu });
  const { slurmBinding } = step;
  if (!slurmBinding || slurmBinding.kind === 'untouchable') return within(step);

  // Unasked, we take no CPU from the step, whatever its --cpus-per-task.
  const whole = { ...step, cpusPerTask: undefined, oneThreadPerCore: flags.has('one_thread') };
  if (slurmBinding.kind === 'none') return within({ ...whole, cpus: slurmBinding.cpus });
  const { masks, movable } = slurmBinding;
  const ours = movable ? within({ ...whole, cpus: IdSet.union(masks) }) : undefined;
  // A site that says near or one_thread has chosen to give up CPUs.
  if (ours && (flags.has('near') || flags.has('one_thread'))) return ours;
  return unlessBetter(machine, step, masks, ours);
}

/** CPU sets for the tasks to take in turn. */
function sharesOf(machine: Machine, step: Step, spec: Spec, asked: Step): CpuSet[] {
  const { placement } = spec;
  if (isList(placement)) return resolveList(machine, step.cpus, spec.numbering, placement);
  const kind = placement?.kind ?? 'none';
  if (kind === 'none' || kind === 'off' || kind === 'auto') return [step.cpus];

  const { tasks, cpusPerTask = 1, oneThreadPerCore } = step;
  const cpus = oneThreadPerCore ? Layout.of(machine.topology).firstThreads(step.cpus) : step.cpus;
  if (kind === 'rank_ldom') return unitsOf(machine, cpus, 'ldoms');
  const shares = dealUnits(unitsOf(machine, cpus, kind), step);
  // Rounded up to whole cores, the last tasks could wrap round onto the first.
  const wraps = shares.reduce((size, share) => size + share.size, 0) > cpus.size;
  const countsThreads =
    cpusPerTask > 1 || asked.oneThreadPerCore === true || spec.flags.has('one_thread');
  const splits = kind === 'cores' && wraps && countsThreads && tasks * cpusPerTask <= cpus.size;
  return splits ? dealUnits(unitsOf(machine, cpus, 'threads'), step) : shares;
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
