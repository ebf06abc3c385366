import { decideIntent, requireKnownStep, type Launch } from '../decide/launch.ts';
import { boundOutcome } from '../decide/outcome.ts';
import { followsGpu, specForRanksBelow } from '../decide/ranks.ts';
import type { ChosenSpec } from '../../planner/intent.ts';
import type { Spec } from '../../planner/spec.ts';
import type { NodeView } from '../../node/live/live-node.ts';
import type { Step } from '../../planner/placement/step.ts';
import { isPairedBySlurm } from '../../node/slurm/task-gpus.ts';
import type { BinderParts, Call, Decision } from './call.ts';
import { GpuBarriers } from './gpu-barrier.ts';
import type { Target } from './identify.ts';
import { readLaunch } from './launch-facts.ts';
import type { PlanCache } from './plan-cache.ts';

/** Works out the intent of a task of srun or of `affinityctl run`. Changes nothing. */
export class TaskPlacer {
  readonly #barriers: GpuBarriers;

  constructor(
    private readonly parts: BinderParts,
    private readonly plans: PlanCache,
  ) {
    this.#barriers = new GpuBarriers(parts.node.view.cgroups.kernel.clock);
  }

  async place(
    node: NodeView,
    call: Call,
    { spec, by }: ChosenSpec,
    parsed?: Spec,
  ): Promise<Decision> {
    const { intents, turns, registrar } = this.parts;
    const { caller, request, target, task } = call;
    const { step: stepPath, cpusetPath: cgroup } = target.location;
    const registered = () =>
      stepPath && registrar?.registeredCpus(node, stepPath, task.job).stepCpus;
    const read = await turns.take(caller.uid, () =>
      readLaunch(node, { target, request, by }, intents, registered),
    );
    const step =
      parsed?.placement?.kind === 'auto' ? await this.#withGpus(read, target) : read.step;
    // The ranks of a lone task pick their GPUs by number, from the list as Slurm gave it.
    const launch =
      parsed?.flags.has('ranks') && step.tasks === 1 ? { ...read, visibleGpus: [] } : read;

    return turns.take(caller.uid, () => {
      call.requireWaiting();
      if (step.cpusUnknown) requireKnownStep(spec);
      const plan = this.plans.plan(node, launch === read ? step : read.step, spec);
      const decided = decideIntent(node, launch, plan);
      const { cpus, memory, hold, whyNotFenced, ownsCgroup } = decided;
      const stepCpus = step.cpusUnknown ? undefined : step.cpus;
      const ranks = specForRanksBelow(plan.spec, by);
      const held = { cpus, memory, hold, whyNotFenced, ownsCgroup, cgroup, stepCpus, ranks };
      const outcome = boundOutcome(
        node,
        launch,
        plan,
        decided,
        `${call.host} task ${read.localId}`,
      );
      // A task that a site's default left on Slurm's CPUs is not moved later either.
      const isGuess =
        step.gpus && step.tasks > 1 && (by === 'user' || !cpus.equals(read.presentCpus));
      return {
        outcome,
        intents: [{ ...task, ...held, followsGpu: isGuess ? followsGpu(plan.spec) : undefined }],
      };
    });
  }

  async #withGpus(launch: Launch, { uid, parent, location }: Target): Promise<Step> {
    const { step, localId, environment, visibleGpus } = launch;
    const gpus = visibleGpus.map(({ gpu }) => gpu);
    if (!isPairedBySlurm(environment.variables)) {
      return gpus.length > 0 ? { ...step, gpus } : step;
    }
    const key = `${parent} ${location.step?.path ?? ''}`;
    return { ...step, taskGpus: await this.#barriers.arrive(uid, key, step.tasks, localId, gpus) };
  }
}
