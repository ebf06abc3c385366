import type { TaskEnvironment } from '../slurm/task-environment.ts';
import type { SlurmVersion } from '../slurm/version.ts';
import type { Hold } from './spec.ts';

/** What a site does with tasks that ask us for nothing. */
export interface SitePolicy {
  /** The spec for tasks that ask Slurm for nothing either. */
  readonly default?: string;
  /** How to hold a plain `--cpu-bind=map_cpu` or `mask_cpu`. */
  readonly cpu_bind_hold: Hold;
}

/** The spec that the site gives a task without one, if any. */
export function siteSpec(
  policy: SitePolicy,
  task: TaskEnvironment,
  version: SlurmVersion,
): string | undefined {
  switch (task.askedOfSlurm) {
    case 'nothing':
      return task.mayBeLauncherStep(version) ? undefined : policy.default;
    case 'cpu-list':
      // A spec with only a hold keeps the task where Slurm put it.
      return policy.cpu_bind_hold === 'observe' ? undefined : policy.cpu_bind_hold;
    case 'other':
      return undefined;
  }
}
