/** Which spec a rank gets, and how the launchers of one job share its CPUs. */
import { cyclic, range, sum } from '../../base/collections.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import { placeAutomatically } from '../../planner/placement/auto.ts';
import type { Step } from '../../planner/placement/step.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { TaskEnvironment } from '../../node/slurm/task-environment.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import { coresWithin } from '../../node/topology/topology.ts';
import { siteDefault, type SitePolicy } from './site-policy.ts';
import {
  asksForRanks,
  formatSpec,
  isList,
  isOff,
  parseSpec,
  type Spec,
} from '../../planner/spec.ts';
import type { ChosenSpec } from '../../planner/intent.ts';

export interface RankContext {
  readonly environment: TaskEnvironment;
  /** Whether it asked by itself, through `affinity-rank`. */
  readonly isWrapped: boolean;
  /** Undefined where no bound task holds it. A bound task's request is gone from its variables. */
  readonly enclosing: { readonly ranks?: ChosenSpec | undefined } | undefined;
  readonly policy: SitePolicy | undefined;
}

export function chooseRankSpec(context: RankContext): ChosenSpec | undefined {
  const { environment, isWrapped, enclosing, policy } = context;
  const asked = environment.request;
  if (isWrapped) {
    const spec = asked ?? enclosing?.ranks?.spec ?? 'auto';
    return isOff(spec) ? undefined : { spec, by: 'user' };
  }
  if (asked !== undefined) return asksForRanks(asked) ? { spec: asked, by: 'user' } : undefined;
  if (enclosing) return enclosing.ranks;
  const given = policy && siteDefault(policy, environment.variables);
  return given !== undefined && asksForRanks(given) ? { spec: given, by: 'site' } : undefined;
}

/** What a task that was bound by `spec` passes on to its ranks. Its list was for the tasks. */
export function specForRanksBelow(spec: Spec, by: ChosenSpec['by']): ChosenSpec | undefined {
  if (!spec.flags.has('ranks')) return undefined;
  const auto = { placement: { kind: 'auto' }, numbering: 'machine' } as const;
  return { spec: formatSpec(isList(spec.placement) ? { ...spec, ...auto } : spec), by };
}

/** Ranks share their task's cgroup, so none can be fenced. */
export function asRankSpec(text: string): string {
  const spec = parseSpec(text);
  return formatSpec({ ...spec, hold: spec.hold === 'fence' ? 'repair' : spec.hold });
}

/** Whether a task or rank may be moved once its GPU is known. Its memory and its threads' pins would stay behind. */
export function followsGpu({ placement, flags }: Spec): true | undefined {
  const isTied = flags.has('omp') || flags.has('mem_local') || flags.has('mem_prefer');
  return placement?.kind === 'auto' && !isTied ? true : undefined;
}

/** The ranks of one launcher on this node. */
export interface RankGroup {
  readonly size: number;
  /** Rank i uses the i-th. */
  readonly gpus: readonly Gpu[];
  /** The CPUs of its task, or of the batch step. */
  readonly limit: CpuSet;
}

export interface PlacedGroup extends RankGroup {
  /** Those that its ranks divide. */
  readonly cpus: CpuSet;
  readonly movable: boolean;
}

export function stepOfRanks({ size, gpus }: RankGroup, cpus: CpuSet): Step {
  const taskGpus = gpus.length === 0 ? undefined : range(size).map((id) => [cyclic(gpus, id)]);
  return { cpus, tasks: size, taskGpus, ofRanks: true };
}

/**
 * The CPUs for a new launcher, and those that the others are left with. It takes what is free if
 * that is its fair share, and otherwise all ranks share the CPUs evenly.
 */
export function makeRoom(
  machine: Machine,
  newcomer: RankGroup,
  others: readonly PlacedGroup[],
): { own: CpuSet; others: CpuSet[] } {
  const cores = (cpus: CpuSet) => coresWithin(machine.topology, cpus).length;
  const without = (cpus: CpuSet, groups: readonly PlacedGroup[]) =>
    cpus.without(IdSet.union(groups.map((group) => group.cpus)));
  const { limit } = newcomer;
  const peers = others.filter((other) => other.movable && other.limit.equals(limit));
  const unshared = without(
    limit,
    others.filter((other) => !peers.includes(other)),
  );
  const room = unshared.isEmpty ? limit : unshared;
  const free = without(room, peers);
  const all = [...peers, newcomer];
  const ranks = sum(all.map(({ size }) => size));
  const isEnough =
    !free.isEmpty && cores(free) >= Math.floor((cores(room) * newcomer.size) / ranks);

  const parts = isEnough
    ? [...peers.map(({ cpus }) => cpus), free]
    : shareEvenly(machine, all, room);
  const own = cyclic(parts, peers.length);
  const leftTo = (other: PlacedGroup) => {
    // A launcher in a wider task steps aside where it can.
    const rest = other.cpus.without(own);
    return other.movable && cores(rest) >= other.size ? rest : other.cpus;
  };
  const after = (other: PlacedGroup) =>
    peers.includes(other) ? cyclic(parts, peers.indexOf(other)) : leftTo(other);
  return { own, others: others.map(after) };
}

function shareEvenly(machine: Machine, groups: readonly RankGroup[], cpus: CpuSet): CpuSet[] {
  const taskGpus = groups.flatMap(
    (group) => stepOfRanks(group, cpus).taskGpus ?? range(group.size).map(() => []),
  );
  const { shares } = placeAutomatically(machine, { cpus, tasks: taskGpus.length, taskGpus }, false);
  let next = 0;
  return groups.map(({ size }) => IdSet.union(range(size).map(() => cyclic(shares, next++))));
}
