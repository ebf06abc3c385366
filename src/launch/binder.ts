import { hostname } from 'node:os';
import type { Registrar } from '../allocations/registrar.ts';
import { chooseSpec } from '../binding/choose-spec.ts';
import { decideIntent, requireKnownStep, type Launch } from '../binding/launch.ts';
import { boundOutcome, LEFT_ALONE, type Outcome } from '../binding/outcome.ts';
import type { SitePolicy } from '../binding/site-policy.ts';
import { parseSpec, type Spec } from '../binding/spec.ts';
import type { Intents } from '../enforce/intents.ts';
import type { Credentials } from '../linux/addon.ts';
import type { LiveNode, NodeView } from '../node/live-node.ts';
import type { Step } from '../placement/step.ts';
import { isUsersMistake, Problem, unlessProblem } from '../problem.ts';
import { TaskEnvironment } from '../slurm/task-environment.ts';
import { isPairedBySlurm } from '../slurm/task-gpus.ts';
import type { TaskId } from '../state/task-store.ts';
import { GpuBarriers } from './gpu-barrier.ts';
import { identifyTarget, type Target } from './identify.ts';
import { readLaunch, type BindRequest } from './launch-facts.ts';
import { PlanCache } from './plan-cache.ts';
import type { Turns } from './turns.ts';

export const RESULTS = [
  'bound',
  'left_alone',
  'refused',
  'failed',
  'would_bind',
  'would_refuse',
] as const;

export interface Caller extends Credentials {
  hungUp(): boolean;
}

/** What became of one call. */
export interface Launched {
  readonly result: (typeof RESULTS)[number];
  /** Undefined where the caller is to get the error instead. */
  readonly outcome?: Outcome | undefined;
  readonly error?: unknown;
  /** What a dry run would have answered. */
  readonly planned?: Outcome;
  /** These are known once the caller has been identified. */
  readonly task?: TaskId;
  readonly stepName?: string | undefined;
  readonly spec?: string;
}

export interface BinderParts {
  readonly node: LiveNode;
  readonly intents: Intents;
  readonly turns: Turns;
  /** Only a daemon has these two. */
  readonly registrar?: Registrar;
  readonly policy?: () => SitePolicy;
}

/** One call, once the caller has been identified and a spec chosen. */
interface Call {
  readonly caller: Caller;
  readonly request: BindRequest;
  readonly target: Target;
  readonly task: TaskId;
  readonly spec: string;
  readonly by: 'user' | 'site';
}

/** The launch path: identify the caller, choose a spec, plan, and have the intent applied. */
export class Binder {
  readonly #plans = new PlanCache();
  readonly #barriers: GpuBarriers;
  readonly #host = hostname();

  constructor(private readonly parts: BinderParts) {
    this.#barriers = new GpuBarriers(parts.node.view.cgroups.kernel.clock);
  }

  /** Never rejects. */
  async bind(caller: Caller, request: BindRequest): Promise<Launched> {
    const { node, turns, registrar } = this.parts;
    const policy = this.parts.policy?.();
    const environment = new TaskEnvironment(request.env ?? {});
    const asked = request.spec ?? environment.request;
    let known: Pick<Launched, 'task' | 'stepName' | 'spec'> = {};
    const answer = (outcome: Outcome) => {
      const job = known.stepName === undefined ? undefined : known.task?.job;
      return { ...known, outcome: { ...outcome, job, step: known.stepName } };
    };
    try {
      const view = await node.current();
      const { cgroups } = view;
      const target = await turns.take(caller.uid, () =>
        identifyTarget(cgroups, caller, request.pid),
      );
      const { step, underSlurm } = target.location;
      const job = step && (await cgroups.jobId(step.job, [step]));
      if (step && job) await registrar?.confine(view, step, job);
      const { pid, startTime, uid, parent } = target;
      const localId = request.localId ?? environment.localId ?? 0;
      const place = {
        job: job ?? `run-${parent}`,
        step: step?.path,
        run: step && cgroups.inode(step.job.path),
      };
      const task = { pid, startTime, uid, localId, ...place };
      known = { task, stepName: step?.name };

      const choice =
        request.spec === undefined
          ? await turns.take(caller.uid, () =>
              chooseSpec(view, { environment, stepName: step?.name, underSlurm }, policy),
            )
          : ({ spec: request.spec, by: 'user' } as const);
      if ('outcome' in choice) {
        return { result: 'left_alone', ...answer(policy?.dry_run ? LEFT_ALONE : choice.outcome) };
      }
      known = { ...known, spec: choice.spec };
      const { outcome, apply } = await this.#decide(view, {
        caller,
        request,
        target,
        task,
        ...choice,
      });
      if (!outcome.bound) return { result: 'left_alone', ...answer(outcome) };
      if (policy?.dry_run) return { result: 'would_bind', planned: outcome, ...answer(LEFT_ALONE) };
      await apply();
      return { result: 'bound', ...answer(outcome) };
    } catch (error) {
      // A user who asked for nothing cannot have made a mistake.
      const isRefusal = asked !== undefined && isUsersMistake(error);
      const mustNotFail =
        asked === undefined && (known.task !== undefined || isUsersMistake(error));
      if (mustNotFail || policy?.dry_run) {
        return { result: isRefusal ? 'would_refuse' : 'failed', error, ...answer(LEFT_ALONE) };
      }
      return { result: isRefusal ? 'refused' : 'failed', error, ...known };
    }
  }

  /** All of a launch but the last step, which a dry run leaves out. */
  async #decide(view: NodeView, call: Call) {
    const { intents, turns, registrar } = this.parts;
    const { caller, request, target, task, by } = call;
    const spec = await turns.take(caller.uid, () => unlessProblem(() => parseSpec(call.spec)));
    const node = spec && usesDevices(spec) ? await this.parts.node.withPresentDevices() : view;
    const { step: stepPath, cpusetPath: cgroup } = target.location;
    const registered = () =>
      stepPath && registrar?.registeredCpus(node, stepPath, task.job).stepCpus;
    const launch = await turns.take(caller.uid, () =>
      readLaunch(node, { target, request, by }, intents, registered),
    );
    const step =
      spec?.placement?.kind === 'auto' ? await this.#withGpus(launch, target) : launch.step;

    return turns.take(caller.uid, () => {
      requireWaiting(caller);
      if (step.cpusUnknown) requireKnownStep(call.spec);
      const plan = this.#plans.plan(node, step, call.spec);
      const decided = decideIntent(node, launch, plan);
      const { cpus, memory, hold, whyNotFenced, ownsCgroup } = decided;
      const stepCpus = step.cpusUnknown ? undefined : step.cpus;
      const intent = { ...task, cpus, memory, hold, whyNotFenced, ownsCgroup, cgroup, stepCpus };
      return {
        outcome: boundOutcome(node, launch, plan, decided, node.slurm.nodeName ?? this.#host),
        apply: () =>
          intents.bind(node.cgroups, intent, target.threads > 1, () => {
            requireWaiting(caller);
          }),
      };
    });
  }

  async #withGpus(launch: Launch, { uid, parent, location }: Target): Promise<Step> {
    const { step, localId, environment, visibleGpus } = launch;
    const gpus = visibleGpus.map(({ gpu }) => gpu);
    if (!isPairedBySlurm(environment.variables)) return gpus.length > 0 ? { ...step, gpus } : step;
    const key = `${parent} ${location.step?.path ?? ''}`;
    return { ...step, taskGpus: await this.#barriers.arrive(uid, key, step.tasks, localId, gpus) };
  }
}

function usesDevices({ placement, flags }: Spec): boolean {
  return placement?.kind === 'auto' || flags.has('mem_local');
}

/** A caller that gave up has told its user so, and its program is already running. */
function requireWaiting(caller: Caller): void {
  if (caller.hungUp()) throw new Problem('caller-gone', 'the caller stopped waiting');
}
