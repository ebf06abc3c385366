import { decideIntent, type Launch } from '../decide/launch.ts';
import { showing } from '../decide/gpu-variables.ts';
import { boundOutcome, type Outcome } from '../decide/outcome.ts';
import {
  asRankSpec,
  followsGpu,
  makeRoom,
  specForRanksBelow,
  stepOfRanks,
} from '../decide/ranks.ts';
import type { PlacedGroup, RankGroup } from '../decide/ranks.ts';
import type { ChosenSpec } from '../../planner/intent.ts';
import { isList, parseSpec } from '../../planner/spec.ts';
import { cyclic, groupBy, range } from '../../base/collections.ts';
import type { Intents } from '../hold/intents.ts';
import type { RankPlace } from '../../jobs/state/task-intent.ts';
import type { TaskIntent } from '../../jobs/state/task-intent.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import { isAlive } from '../../node/linux/procfs.ts';
import type { NodeView } from '../../node/live/live-node.ts';
import { badRank, type RankNumber } from '../../node/slurm/rank.ts';
import { TaskEnvironment, type Environment } from '../../node/slurm/task-environment.ts';
import { isScriptStep } from '../../node/slurm/cgroup-layout.ts';
import { visibleGpus, type VisibleGpu } from '../../node/slurm/task-gpus.ts';
import type { TaskId } from '../../jobs/state/task-store.ts';
import type { Call, Decision } from './call.ts';
import { allowedCpus, allowedMemory, enclosingIntent } from './launch-facts.ts';
import type { PlanCache } from './plan-cache.ts';
import type { Lineage } from './rank-lineage.ts';

export interface RankCall extends Call, ChosenSpec {
  readonly rank: RankNumber;
  readonly lineage: Lineage;
  readonly variables: Environment;
  readonly setsMemoryPolicy: boolean;
}

type RankIntent = TaskIntent & { readonly place: RankPlace };

/** Works out a rank's intent, and the new ones of other launchers' ranks that must make room. */
export class RankPlacer {
  constructor(
    private readonly node: NodeView,
    private readonly intents: Pick<Intents, 'all' | 'get'>,
    private readonly plans: PlanCache,
    /** The ranks that were found to have ended. Their intents stay until the next audit. */
    private readonly ended: WeakSet<TaskIntent>,
  ) {}

  /** The rank's own intent comes first. Changes nothing. */
  place(call: RankCall): Decision {
    const { node } = this;
    const { target, task, rank: number, lineage } = call;
    const spec = asRankSpec(call.spec);
    const launcher = `${lineage.launcher.pid} ${lineage.launcher.startTime}`;
    const groups = this.#liveGroups(task);
    const siblings = groups.get(launcher) ?? [];
    groups.delete(launcher);
    requireConsistent(number, lineage.root, siblings);

    const enclosing = enclosingIntent(node, this.intents, target, lineage.launcher.pid);
    const [sibling] = siblings;
    const wanted = {
      size: number.size,
      gpus: this.#gpusOfGroup(call),
      limit: this.#limit(call, enclosing),
    };
    const group = sibling ? this.#groupOf(sibling) : wanted;
    const { cpus, moved } = sibling
      ? { cpus: cpusIn(sibling.place.cpus), moved: [] }
      : this.#newPool(spec, group, [...groups.values()], enclosing);

    const step = stepOfRanks(group, cpus);
    const plan = this.plans.plan(node, step, spec);
    const share = this.#shareOf(call, group, siblings);
    const launch = this.#launchOf(call, step, share);
    const decided = decideIntent(node, launch, plan);
    const outcome = boundOutcome(node, launch, plan, decided, `${call.host} rank ${number.id}`);
    const gpus = group.gpus.map((gpu) => gpu.id);
    const place = { launcher, root: lineage.root, within: enclosing?.pid, spec, share, gpus };
    const own = {
      ...task,
      cpus: decided.cpus,
      hold: decided.hold,
      stepCpus: group.limit,
      ownsCgroup: false,
      cgroup: target.location.cpusetPath,
      ranks: specForRanksBelow(plan.spec, call.by),
      followsGpu: followsGpu(plan.spec),
      place: { limit: String(group.limit), cpus: String(cpus), ...place },
    };
    const shown = plan.spec.flags.has('one_gpu') ? this.#shown(call, call.variables) : [];
    return { outcome: ofRank(outcome, call, group, share, shown), intents: [own, ...moved] };
  }

  /** The job's other ranks, by launcher. */
  #liveGroups({ pid, job, uid, step }: TaskId): Map<string, RankIntent[]> {
    const { kernel } = this.node.cgroups;
    // Outside Slurm each launcher is a run of its own, and a user's runs share the node.
    const isOfJob = (other: TaskIntent) =>
      step === undefined
        ? other.step === undefined
        : sameJob(other.step, step) && other.job === job;
    const isLive = (other: TaskIntent) => {
      if (isAlive(kernel, other)) return true;
      this.ended.add(other);
      return false;
    };
    const ranks = this.intents
      .all()
      .filter((other): other is RankIntent => other.place !== undefined && !this.ended.has(other))
      .filter((other) => other.pid !== pid && other.uid === uid && isOfJob(other) && isLive(other));
    return groupBy(ranks, ({ place }) => place.launcher);
  }

  /** The launcher's mask, not the rank's: Open MPI has narrowed that already. */
  #limit({ target, lineage }: RankCall, enclosing: TaskIntent | undefined): CpuSet {
    const { kernel } = this.node.cgroups;
    const allowed = allowedCpus(this.node, target, () => undefined);
    const isTask = lineage.launcher.name === 'slurmstepd';
    const inherited = lineage.launcherVariables
      ? kernel.getAffinity(lineage.launcher.pid)
      : ((isTask ? undefined : allowed) ?? kernel.getAffinity(target.pid));
    // A launcher that is a worker itself does not hand its own share down.
    const pool = enclosing?.worker && cpusIn(enclosing.worker.pool);
    const limit = [allowed, pool ?? enclosing?.cpus, this.node.topology.online].reduce<CpuSet>(
      (cpus, bound) => cpus.intersect(bound ?? cpus),
      pool && inherited.equals(enclosing.cpus) ? pool : inherited,
    );
    if (limit.isEmpty) throw badRank('its launcher has no CPU that the rank may use');
    return limit;
  }

  /** A rank that is shown only its own GPU says nothing of the others', but its launcher does. */
  #gpusOfGroup(call: RankCall): RankGroup['gpus'] {
    const own = this.#visible(call, call.variables);
    const launchers = this.#visible(call, call.lineage.launcherVariables ?? {});
    return own.length === 1 && call.rank.size > 1 && launchers.length > 1 ? launchers : own;
  }

  #visible(call: RankCall, variables: Environment) {
    return this.#shown(call, variables).map(({ gpu }) => gpu);
  }

  #shown({ target }: RankCall, variables: Environment): VisibleGpu[] {
    const { underSlurm, step } = target.location;
    const isInScript = step && isScriptStep(step.name);
    return visibleGpus(this.node, { variables, underSlurm, isInScript });
  }

  /** Its own number's share, unless a script has given it another GPU than that share is for. */
  #shareOf(call: RankCall, { size, gpus }: RankGroup, siblings: readonly RankIntent[]): number {
    const { id } = call.rank;
    const same = siblings.find(({ place }) => place.root === call.lineage.root);
    if (same) return same.place.share;
    const taken = new Set(siblings.map(({ place }) => place.share));
    const free = [id, ...range(size)].filter((share) => !taken.has(share));
    const visible = this.#visible(call, call.variables);
    const isForOwnGpu = (share: number) =>
      visible.length > 0 && gpus.length > 0 && cyclic(gpus, share) === cyclic(visible, id);
    return free.find(isForOwnGpu) ?? free[0] ?? id;
  }

  #newPool(
    spec: string,
    group: RankGroup,
    all: readonly RankIntent[][],
    enclosing: TaskIntent | undefined,
  ): { cpus: CpuSet; moved: TaskIntent[] } {
    // A list names its CPUs itself.
    if (isList(parseSpec(spec).placement)) return { cpus: group.limit, moved: [] };
    const above = new Set<string>();
    for (let outer = enclosing; outer?.place && !above.has(outer.place.launcher);) {
      above.add(outer.place.launcher);
      outer = this.intents.get(outer.place.within ?? 0);
    }
    const holders = new Set(
      this.intents.all().flatMap(({ place, worker }) => [place?.within, worker?.within]),
    );
    const rivals = all.flatMap((ranks) => {
      const first = cyclic(ranks, 0);
      const isFixed = isList(parseSpec(first.place.spec).placement);
      const cpus = isFixed ? IdSet.union(ranks.map((rank) => rank.cpus)) : cpusIn(first.place.cpus);
      const movable = !isFixed && !ranks.some(({ pid }) => holders.has(pid));
      const isRival = !above.has(first.place.launcher) && cpus.overlaps(group.limit);
      return isRival ? [{ ...this.#groupOf(first), cpus, movable, ranks }] : [];
    });
    const { own, others } = makeRoom(this.node, group, rivals);
    return {
      cpus: own,
      moved: rivals.flatMap((rival, index) => this.#move(rival, cyclic(others, index))),
    };
  }

  #move(
    group: PlacedGroup & { readonly ranks: readonly RankIntent[] },
    cpus: CpuSet,
  ): TaskIntent[] {
    if (cpus.equals(group.cpus)) return [];
    return group.ranks.map((rank) => {
      const { tasks } = this.plans.plan(this.node, stepOfRanks(group, cpus), rank.place.spec);
      const place = { ...rank.place, cpus: String(cpus) };
      return { ...rank, cpus: cyclic(tasks, place.share).cpus, place, worker: undefined };
    });
  }

  #groupOf({ rank, place }: RankIntent): RankGroup {
    const gpus = place.gpus.flatMap(
      (id) => this.node.devices.gpus.find((gpu) => gpu.id === id) ?? [],
    );
    return { size: rank?.size ?? 1, gpus, limit: cpusIn(place.limit) };
  }

  #launchOf(call: RankCall, step: Launch['step'], share: number): Launch {
    const { target, variables, setsMemoryPolicy } = call;
    return {
      step,
      localId: share,
      // Slurm's list was for the task.
      environment: new TaskEnvironment({ ...variables, SLURM_CPU_BIND_TYPE: undefined }),
      presentCpus: this.node.cgroups.kernel.getAffinity(target.pid),
      // A rank's GPUs are never reordered.
      visibleGpus: [],
      allowedMemory: () => allowedMemory(this.node, target),
      whyNoCpuset: () => 'a rank shares the cgroup of its task (affinity-rank can set the policy)',
      setsMemoryPolicy,
    };
  }
}

/** A false number must move nobody else, so whoever was there first is believed. */
function requireConsistent(
  { id, size }: RankNumber,
  root: number,
  siblings: readonly RankIntent[],
) {
  for (const { rank, place, pid } of siblings) {
    if (rank?.size !== size) {
      throw badRank(`it counts ${size} ranks, but others of its launcher count ${rank?.size ?? 0}`);
    }
    if (rank.id === id && place.root !== root) {
      throw badRank(`process ${pid} is rank ${id} already`);
    }
  }
}

/** `shown` are the GPUs that the rank sees, where it is to keep only its own. */
function ofRank(
  outcome: Outcome,
  { rank: number }: RankCall,
  { gpus }: RankGroup,
  share: number,
  shown: readonly VisibleGpu[],
): Outcome {
  if (Object.keys(outcome.export).length === 0) return outcome;
  const own: Record<string, string> = { AFFINITY_LOCAL_ID: String(number.id) };
  if (gpus.length > 0) own.AFFINITY_GPUS = cyclic(gpus, share).id;
  if (shown.length < 2) return { ...outcome, export: { ...outcome.export, ...own } };
  const { export: list, unset } = showing([cyclic(shown, number.id)]);
  return {
    ...outcome,
    export: { ...outcome.export, ...own, ...list },
    unset: [...outcome.unset, ...unset],
  };
}

/** Two slurmds on one host each have their own cgroup for a job. */
function sameJob(a: string | undefined, b: string): boolean {
  const jobOf = (step = '') => step.slice(0, step.lastIndexOf('/'));
  return jobOf(a) === jobOf(b);
}

function cpusIn(list: string): CpuSet {
  return IdSet.parse(list);
}
