import { hostname } from 'node:os';
import { decideBinding, requireKnownStep, spreadsTasks } from '../binding/launch.ts';
import {
  boundOutcome,
  LEFT_ALONE,
  suspectedLauncherOutcome,
  type Outcome,
} from '../binding/outcome.ts';
import { plan, type Plan } from '../binding/plan.ts';
import { parseSpec } from '../binding/spec.ts';
import type { Step } from '../binding/step.ts';
import type { Credentials } from '../linux/addon.ts';
import { Problem, unlessProblem } from '../problem.ts';
import { isScriptStep } from '../slurm/cgroup-layout.ts';
import { TaskEnvironment } from '../slurm/task-environment.ts';
import { applyIntent } from './apply.ts';
import { identifyTarget, type Target } from './identify.ts';
import type { Intent } from './intent.ts';
import { readLaunch, type BindRequest } from './launch-facts.ts';
import type { LiveNode, NodeView } from './live-node.ts';

/** Enough for the steps that start at one moment. */
const CACHED_PLANS = 16;

export interface Caller extends Credentials {
  hungUp(): boolean;
}

export interface IntentStore {
  readonly entries: ReadonlyMap<string, Intent>;
  set(pid: string, intent: Intent): Promise<void>;
  delete(pid: string): Promise<void>;
}

/** The launch path: identify the caller, plan, record the intent, apply it. */
export class Binder {
  readonly #plans = new Map<string, { node: NodeView; plan: Plan }>();
  readonly #host = hostname();

  constructor(
    private readonly node: LiveNode,
    private readonly intents: IntentStore,
  ) {}

  async bind(caller: Caller, request: BindRequest): Promise<Outcome> {
    const node = await this.node.current();
    const target = identifyTarget(node.cgroups, caller, request.pid);
    const { step } = target.location;
    const job = step && (await node.cgroups.jobId(step));
    return { ...(await this.#bindTarget(node, caller, target, request)), job, step: step?.name };
  }

  async #bindTarget(
    node: NodeView,
    caller: Caller,
    target: Target,
    request: BindRequest,
  ): Promise<Outcome> {
    const environment = new TaskEnvironment(request.env ?? {});
    const specText = request.spec ?? environment.request;
    if (specText === undefined) return LEFT_ALONE;
    if (request.spec === undefined) {
      if (onlyPassesRequestsOn(target, environment)) return LEFT_ALONE;
      if (environment.mayBeLauncherStep(node.slurm.version)) {
        const spec = unlessProblem(() => parseSpec(specText));
        if (spec && spreadsTasks(spec)) return suspectedLauncherOutcome(spec);
      }
    }

    const launch = readLaunch(node, target, request);
    if (launch.step.cpusUnknown) requireKnownStep(specText);
    const stepPlan = this.#plan(node, launch.step, specText);
    const binding = decideBinding(node, launch, stepPlan);
    await this.#commit(node, caller, target, {
      pid: target.pid,
      startTime: target.startTime,
      uid: target.uid,
      localId: launch.localId,
      cpus: binding.cpus,
      memory: binding.memory,
      hold: binding.hold,
      cgroup: target.location.cpusetPath,
      ownsCgroup: launch.whyNoCpuset === undefined,
      step: target.location.step?.path,
      whyNotFenced: binding.whyNotFenced,
    });
    const host = node.slurm.nodeName ?? this.#host;
    return boundOutcome(node, stepPlan.spec, binding, { localId: launch.localId, host });
  }

  /** The intent is saved before the first write, so that a restart can complete it. */
  async #commit(node: NodeView, caller: Caller, target: Target, intent: Intent): Promise<void> {
    const key = String(intent.pid);
    const previous = this.intents.entries.get(key);
    requireWaiting(caller);
    try {
      await this.intents.set(key, intent);
      requireWaiting(caller);
      await applyIntent(node.cgroups.cpusets, intent, target.threads > 1);
    } catch (error) {
      await (previous ? this.intents.set(key, previous) : this.intents.delete(key));
      throw error;
    }
  }

  /** Every task of a step asks the same question. */
  #plan(node: NodeView, step: Step, specText: string): Plan {
    const key = JSON.stringify([step, specText]);
    const cached = this.#plans.get(key);
    if (cached?.node === node) return cached.plan;
    if (this.#plans.size >= CACHED_PLANS) this.#plans.clear();
    const fresh = plan(node, step, specText);
    this.#plans.set(key, { node, plan: fresh });
    return fresh;
  }
}

/** Scripts and launchers inherit the variable, but it is meant for the tasks that they start. */
function onlyPassesRequestsOn({ location }: Target, environment: TaskEnvironment): boolean {
  if (environment.isLauncherStep) return true;
  return location.step
    ? isScriptStep(location.step.name)
    : location.underSlurm && !environment.isSrunTask;
}

/** A caller that gave up has told its user so, and its program is already running. */
function requireWaiting(caller: Caller): void {
  if (caller.hungUp()) throw new Problem('caller-gone', 'the caller stopped waiting');
}
