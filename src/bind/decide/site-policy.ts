import type { Environment, TaskEnvironment } from '../../node/slurm/task-environment.ts';
import type { SlurmVersion } from '../../node/slurm/version.ts';
import type { Hold } from '../../planner/spec.ts';
import { ruledDefault, type Rule } from '../../settings/rules.ts';

/** What a site does with tasks that ask us for nothing. */
export interface SitePolicy {
  /** The spec for tasks that ask Slurm for nothing either, and that no rule matches. */
  readonly default?: string;
  readonly rules?: readonly Rule[];
  /** How to hold a plain `--cpu-bind=map_cpu` or `mask_cpu`. */
  readonly cpu_bind_hold: Hold;
  readonly dry_run?: boolean;
}

/** The spec that the site gives a task without one, if any. */
export function siteSpec(
  policy: SitePolicy,
  task: TaskEnvironment,
  version: SlurmVersion,
): string | undefined {
  switch (task.askedOfSlurm) {
    case 'nothing':
      return task.mayBeLauncherStep(version) ? undefined : siteDefault(policy, task.variables);
    case 'cpu-list':
      // A spec with only a hold keeps the task where Slurm put it.
      return policy.cpu_bind_hold === 'observe' ? undefined : policy.cpu_bind_hold;
    case 'other':
      return undefined;
  }
}

export function siteDefault(policy: SitePolicy, variables: Environment): string | undefined {
  return ruledDefault(policy.rules ?? [], variables) ?? policy.default;
}

/** Whether tasks that ask for nothing have to call the daemon. */
export function concernsAllTasks({
  default: spec,
  rules = [],
  cpu_bind_hold,
}: SitePolicy): boolean {
  return spec !== undefined || rules.length > 0 || cpu_bind_hold !== 'observe';
}
