import { hostname } from 'node:os';
import { chooseSpec } from '../decide/choose-spec.ts';
import { LEFT_ALONE, type Outcome } from '../decide/outcome.ts';
import { chooseRankSpec } from '../decide/ranks.ts';
import type { ChosenSpec } from '../../planner/intent.ts';
import { parseSpec, type Spec } from '../../planner/spec.ts';
import type { TaskIntent } from '../../jobs/state/task-intent.ts';
import { within } from '../../base/clock.ts';
import { listThreads, listTree } from '../../node/linux/procfs.ts';
import type { NodeView } from '../../node/live/live-node.ts';
import { Problem, unlessProblem } from '../../base/problem.ts';
import {
  badRank,
  bindsByDefault,
  claimsIn,
  isToldToBind,
  numberOf,
} from '../../node/slurm/rank.ts';
import { TaskEnvironment } from '../../node/slurm/task-environment.ts';
import { GPU_VARIABLES } from '../../node/slurm/task-gpus.ts';
import type { BinderParts, Call, Caller, Decision, Launched } from './call.ts';
import { identifyTarget } from './identify.ts';
import { enclosingIntent, maxTasks, type BindRequest } from './launch-facts.ts';
import { PlanCache } from './plan-cache.ts';
import type { Lineage } from './rank-lineage.ts';
import { RankPlacer } from './rank-placer.ts';
import { TaskPlacer } from './task-placer.ts';
import { verdictOn } from './verdict.ts';

const ARGUMENTS_PATIENCE_MS = 1000;

/** What has been learnt of a call so far, which is still worth telling if it fails. */
interface Progress {
  known: Pick<Launched, 'task' | 'stepName' | 'spec'>;
  wasAsked: boolean;
}

/** The launch path: identify the caller, choose a spec, place, and have the intents applied. */
export class Binder {
  readonly #plans = new PlanCache();
  readonly #endedRanks = new WeakSet<TaskIntent>();
  readonly #tasks: TaskPlacer;
  readonly #host = hostname();

  constructor(private readonly parts: BinderParts) {
    this.#tasks = new TaskPlacer(parts, this.#plans);
  }

  /** `found` is given for a rank that we came upon, and that did not call. Never rejects. */
  async bind(caller: Caller, request: BindRequest, found?: Lineage): Promise<Launched> {
    const isDryRun = this.parts.policy?.().dry_run ?? false;
    const asked = request.spec ?? new TaskEnvironment(request.env ?? {}).request;
    const progress: Progress = {
      known: {},
      wasAsked: asked !== undefined || (!found && !!request.rank),
    };
    const answer = (outcome: Outcome) => {
      const { task, stepName: step } = progress.known;
      const job = step === undefined ? undefined : task?.job;
      return { ...progress.known, outcome: { ...outcome, job, step } };
    };
    try {
      const node = await this.parts.node.current();
      const call = await this.#identify(node, caller, request);
      progress.known = { task: call.task, stepName: call.target.location.step?.name };
      const outcome = request.rank
        ? await this.#bindRank(node, call, found, progress, isDryRun)
        : await this.#bindTask(node, call, progress, isDryRun);
      if (!outcome.bound) {
        return { result: 'left_alone', ...answer(isDryRun ? LEFT_ALONE : outcome) };
      }
      if (isDryRun) return { result: 'would_bind', planned: outcome, ...answer(LEFT_ALONE) };
      return { result: 'bound', ...answer(outcome) };
    } catch (error) {
      const { wasAsked, known } = progress;
      const isIdentified = known.task !== undefined;
      const { result, callerGets } = verdictOn({ error, wasAsked, isIdentified, isDryRun });
      return { result, error, ...(callerGets === 'error' ? known : answer(LEFT_ALONE)) };
    }
  }

  async #identify(node: NodeView, caller: Caller, request: BindRequest): Promise<Call> {
    const { turns, registrar } = this.parts;
    const { cgroups } = node;
    const target = await turns.take(caller.uid, () => identifyTarget(cgroups, caller, request.pid));
    const { pid, startTime, uid, parent, location } = target;
    const { step } = location;
    const job = step && (await cgroups.jobId(step.job, [step]));
    if (step && job) await registrar?.confine(node, step, job);
    const localId = request.localId ?? new TaskEnvironment(request.env ?? {}).localId ?? 0;
    const run = step && cgroups.inode(step.job.path);
    const task = {
      pid,
      startTime,
      uid,
      localId,
      job: job ?? `run-${parent}`,
      step: step?.path,
      run,
    };
    const requireWaiting = () => {
      if (caller.hungUp()) throw new Problem('caller-gone', 'the caller stopped waiting');
    };
    return {
      caller,
      request,
      target,
      task,
      requireWaiting,
      host: node.slurm.nodeName ?? this.#host,
    };
  }

  async #bindTask(view: NodeView, call: Call, progress: Progress, isDryRun: boolean) {
    const { caller, request, target } = call;
    const { step, underSlurm } = target.location;
    const task = {
      environment: new TaskEnvironment(request.env ?? {}),
      stepName: step?.name,
      underSlurm,
    };
    const choice =
      request.spec === undefined
        ? await this.parts.turns.take(caller.uid, () =>
            chooseSpec(view, task, this.parts.policy?.()),
          )
        : ({ spec: request.spec, by: 'user' } as const);
    if ('outcome' in choice) return choice.outcome;
    const { node, parsed } = await this.#prepare(view, call, choice, progress);
    const decision = await this.#tasks.place(node, call, choice, parsed);
    if (!isDryRun) await this.#apply(node, call, decision);
    return decision.outcome;
  }

  async #bindRank(
    view: NodeView,
    call: Call,
    found: Lineage | undefined,
    progress: Progress,
    isDryRun: boolean,
  ) {
    const { intents, turns } = this.parts;
    const { caller, request, target } = call;
    const { env: variables = {}, setsMemoryPolicy = false } = request;
    progress.known = { ...progress.known, task: { ...call.task, isRank: true } };
    const lineage =
      found ?? (await this.parts.lineage.trace(view.cgroups, target, call.task.step, variables));
    const choice = await turns.take(caller.uid, () => {
      const environment = new TaskEnvironment(variables);
      const launcher = environment.request === undefined ? lineage?.launcher : undefined;
      const enclosing = launcher && enclosingIntent(view, intents, target, launcher.pid);
      return chooseRankSpec({
        environment,
        isWrapped: !found,
        enclosing,
        policy: this.parts.policy?.(),
      });
    });
    if (!choice) return LEFT_ALONE;
    if (!lineage) throw badRank(claimsIn(variables).length === 0 ? NO_RANK : NO_LAUNCHER);
    if (choice.by === 'site' && (await this.#wasPlacedOnPurpose(view, call, lineage))) {
      return LEFT_ALONE;
    }

    const { node } = await this.#prepare(view, call, choice, progress);
    const rank = numberOf(lineage.claim, maxTasks(node));
    const job = call.task.step === undefined ? `run-${lineage.launcher.pid}` : call.task.job;
    const task = { ...call.task, job, isRank: true, rank };
    progress.known = { ...progress.known, task };
    // In one turn, since the next rank's place depends on this one's.
    return turns.take(caller.uid, async () => {
      const rankCall = { ...call, ...choice, task, rank, lineage, variables, setsMemoryPolicy };
      const decision = new RankPlacer(node, intents, this.#plans, this.#endedRanks).place(rankCall);
      if (!isDryRun) await this.#apply(node, call, decision);
      return decision.outcome;
    });
  }

  /** A site's default gives way to a binding that the user asked the launcher for. */
  async #wasPlacedOnPurpose({ cgroups: { kernel } }: NodeView, call: Call, lineage: Lineage) {
    const { target, request } = call;
    const { env: variables = {} } = request;
    const { pid: launcher } = lineage.launcher;
    const isNarrowed = !kernel.getAffinity(target.pid).equals(kernel.getAffinity(launcher));
    if (isNarrowed && !bindsByDefault(lineage.claim, variables)) return true;
    if (new TaskEnvironment(variables).dependsOnSlurmsBinding) return true;
    const read = this.parts.slowReads.read(target.uid, launcher, 'cmdline');
    const words = await within(kernel.clock, ARGUMENTS_PATIENCE_MS, read);
    return words === undefined || isToldToBind(variables, words.split('\0', 1024));
  }

  async #prepare(view: NodeView, call: Call, { spec, by }: ChosenSpec, progress: Progress) {
    progress.known = { ...progress.known, spec };
    progress.wasAsked = by === 'user';
    const parsed = await this.parts.turns.take(call.caller.uid, () =>
      unlessProblem(() => parseSpec(spec)),
    );
    const needsFresh = parsed && usesDevices(parsed, call);
    const node = needsFresh ? await this.parts.node.withPresentDevices() : view;
    return { node, parsed };
  }

  /** All intents are recorded before the first wait. Another rank that cannot be moved keeps its own. */
  async #apply({ cgroups }: NodeView, { target, requireWaiting }: Call, decision: Decision) {
    const { intents } = this.parts;
    const { kernel } = cgroups;
    const [own, ...others] = decision.intents;
    if (!own || !decision.outcome.bound) return;
    const threadsOf = ({ pid, uid, place }: typeof own) => {
      if (place) return listTree(kernel, pid, uid, (child) => intents.get(child) !== undefined);
      return target.threads > 1 ? listThreads(kernel, pid) : [pid];
    };
    requireWaiting();
    const bound = intents.bind(cgroups, own, threadsOf(own), requireWaiting);
    const moved = others.map((other) => intents.bind(cgroups, other, threadsOf(other)));
    await Promise.all([bound, Promise.allSettled(moved)]);
  }
}

const NO_RANK = "it has no launcher's variable, such as LOCAL_RANK, to say which rank it is";
const NO_LAUNCHER = "its launcher's variables cannot be read";

function usesDevices({ placement, flags }: Spec, { request, target }: Call): boolean {
  const mayHaveGpus =
    !target.location.underSlurm || GPU_VARIABLES.some((name) => request.env?.[name] !== undefined);
  const asksForDevices = flags.has('nic') || flags.has('mem_local') || flags.has('mem_prefer');
  return asksForDevices || (placement?.kind === 'auto' && mayHaveGpus);
}
