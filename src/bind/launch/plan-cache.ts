import { plan, type Plan } from '../../planner/plan.ts';
import type { NodeView } from '../../node/live/live-node.ts';
import type { Step } from '../../planner/placement/step.ts';
import type { Gpu } from '../../node/topology/devices.ts';

/** Enough for the steps that start at one moment. */
const KEPT_PLANS = 16;

/** Every task of a step asks the same question. */
export class PlanCache {
  readonly #plans = new Map<string, Plan>();

  plan(node: NodeView, step: Step, spec: string): Plan {
    const { gpus, taskGpus, ...counts } = step;
    const key = JSON.stringify([node.revision, spec, counts, idsOf(gpus), taskGpus?.map(idsOf)]);
    const found = this.#plans.get(key) ?? plan(node, step, spec);
    this.#plans.delete(key);
    this.#plans.set(key, found);
    const [oldest = key] = this.#plans.keys();
    if (this.#plans.size > KEPT_PLANS) this.#plans.delete(oldest);
    return found;
  }
}

function idsOf(gpus: readonly Gpu[] = []): string {
  return gpus.map((gpu) => gpu.id).join();
}
