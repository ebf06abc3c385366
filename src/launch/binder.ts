import { hostname } from 'node:os';
import { chooseSpec } from '../binding/choose-spec.ts';
import { decideIntent, requireKnownStep, type Launch } from '../binding/launch.ts';
import { boundOutcome, LEFT_ALONE, type Outcome } from '../binding/outcome.ts';
import { plan, type Plan } from '../binding/plan.ts';
import { type SitePolicy } from '../binding/site-policy.ts';
import { parseSpec } from '../binding/spec.ts';
import type { Step } from '../placement/step.ts';
import type { Credentials } from '../linux/addon.ts';
import { Problem, unlessProblem } from '../problem.ts';
import { TaskEnvironment } from '../slurm/task-environment.ts';
import { isPairedBySlurm } from '../slurm/task-gpus.ts';
import type { Gpu } from '../topology/devices.ts';
import { applyIntent } from '../enforce/apply.ts';
import { identifyTarget, type Target } from './identify.ts';
import type { Intent, Intents } from '../enforce/intents.ts';
import { readLaunch, type BindRequest } from './launch-facts.ts';
import type { LiveNode, NodeView } from '../node/live-node.ts';
import type { Registrar } from '../allocations/registrar.ts';
import { RollCall } from './gpu-barrier.ts';

/** Enough for the steps that start at one moment. */
const CACHED_PLANS = 16;

export interface Caller extends Credentials {
  hungUp(): boolean;
}

/** What the daemon adds to a launch, beyond the request. */
interface Site {
  readonly registrar: Registrar;
  readonly policy: SitePolicy;
}

/** One call, once the caller has been identified. */
interface Call {
  readonly node: NodeView;
  readonly caller: Caller;
  readonly target: Target;
  readonly job: string | undefined;
  readonly request: BindRequest;
}

/** The launch path: identify the caller, plan, record the intent, apply it. */
export class Binder {
  readonly #plans = new Map<string, { node: NodeView; plan: Plan }>();
  readonly #rollCall = new RollCall();
  readonly #host = hostname();

  constructor(
    private readonly node: LiveNode,
    private readonly intents: Intents,
    private readonly site?: Site,
  ) {}

  async bind(caller: Caller, request: BindRequest): Promise<Outcome> {
    const node = await this.node.current();
    const target = identifyTarget(node.cgroups, caller, request.pid);
    const { step } = target.location;
    const job = step && (await node.cgroups.jobId(step.job, [step]));
    if (step && job) await this.site?.registrar.confine(node, step, job);
    return {
      ...(await this.#answer({ node, caller, target, job, request })),
      job,
      step: step?.name,
    };
  }

  async #answer(call: Call): Promise<Outcome> {
    const { node, target, request } = call;
    if (request.spec !== undefined) return this.#bindBy(request.spec, call);
    const environment = new TaskEnvironment(request.env ?? {});
    const { step, underSlurm } = target.location;
    const task = { environment, stepName: step?.name, underSlurm };
    const choice = chooseSpec(node, task, this.site?.policy);
    if ('outcome' in choice) return choice.outcome;
    return this.#bindBy(choice.spec, call).catch((error: unknown) => {
      // The user asked for nothing, so nothing that we cannot do may fail their task.
      if (choice.by === 'site' && error instanceof Problem) return LEFT_ALONE;
      throw error;
    });
  }

  async #bindBy(specText: string, call: Call): Promise<Outcome> {
    const { node, target, job, request } = call;
    const { step, cpusetPath } = target.location;
    const registered = () =>
      step && job ? this.site?.registrar.registeredCpus(node, step, job).stepCpus : undefined;
    const launch = readLaunch(node, target, request, registered);
    if (launch.step.cpusUnknown) requireKnownStep(specText);
    const stepPlan = this.#plan(node, await this.#withGpus(launch, target, specText), specText);
    const binding = decideIntent(node, launch, stepPlan);
    await this.#commit(call, {
      pid: target.pid,
      startTime: target.startTime,
      uid: target.uid,
      localId: launch.localId,
      cpus: binding.cpus,
      memory: binding.memory,
      hold: binding.hold,
      whyNotFenced: binding.whyNotFenced,
      applied: false,
      cgroup: cpusetPath,
      ownsCgroup: binding.ownsCgroup,
      job: job ?? `run-${target.parent}`,
      step: step?.path,
      stepCpus: launch.step.cpusUnknown ? undefined : launch.step.cpus,
    });
    const host = node.slurm.nodeName ?? this.#host;
    return boundOutcome(node, launch, stepPlan, binding, host);
  }

  /** Only `auto` places by GPUs. */
  async #withGpus(launch: Launch, target: Target, specText: string): Promise<Step> {
    const { step, localId, environment, visibleGpus } = launch;
    const gpus = visibleGpus.map(({ gpu }) => gpu);
    const isPaired = isPairedBySlurm(environment.variables);
    if (gpus.length === 0 && !isPaired) return step;
    if (unlessProblem(() => parseSpec(specText))?.placement?.kind !== 'auto') return step;
    if (!isPaired) return { ...step, gpus };
    const key = `${target.uid} ${target.parent} ${target.location.step?.path ?? ''}`;
    return { ...step, taskGpus: await this.#rollCall.answer(key, step.tasks, localId, gpus) };
  }

  /** The intent is saved before the first write, so that a restart can complete it. */
  async #commit({ node, caller, target }: Call, intent: Intent): Promise<void> {
    const key = String(intent.pid);
    const previous = this.intents.entries.get(key);
    requireWaiting(caller);
    this.intents.set(key, intent);
    try {
      await applyIntent(node.cgroups.cpusets, intent, target.threads > 1, () => {
        requireWaiting(caller);
      });
    } catch (error) {
      if (previous) this.intents.set(key, previous);
      else this.intents.delete(key);
      throw error;
    }
    // After the answer. If this line is lost, a restart only applies the intent once more.
    setImmediate(() => {
      if (this.intents.entries.get(key) === intent) {
        this.intents.set(key, { ...intent, applied: true });
      }
    });
  }

  /** Every task of a step asks the same question. */
  #plan(node: NodeView, step: Step, specText: string): Plan {
    const key = JSON.stringify([
      specText,
      { ...step, gpus: idsOf(step.gpus), taskGpus: step.taskGpus?.map(idsOf) },
    ]);
    const cached = this.#plans.get(key);
    if (cached?.node === node) return cached.plan;
    if (this.#plans.size >= CACHED_PLANS) this.#plans.clear();
    const fresh = plan(node, step, specText);
    this.#plans.set(key, { node, plan: fresh });
    return fresh;
  }
}

function idsOf(gpus: readonly Gpu[] = []): string {
  return gpus.map((gpu) => gpu.id).join();
}

/** A caller that gave up has told its user so, and its program is already running. */
function requireWaiting(caller: Caller): void {
  if (caller.hungUp()) throw new Problem('caller-gone', 'the caller stopped waiting');
}
