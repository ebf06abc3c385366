import { unlessProblem } from '../../base/problem.ts';
import { isScriptStep } from '../../node/slurm/cgroup-layout.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { TaskEnvironment } from '../../node/slurm/task-environment.ts';
import { spreadsTasks } from './launch.ts';
import { LEFT_ALONE, suspectedLauncherOutcome, type Outcome } from './outcome.ts';
import { siteSpec, type SitePolicy } from './site-policy.ts';
import { isOff, parseSpec } from '../../planner/spec.ts';

/** A task that Slurm is about to start. */
export interface SlurmTask {
  readonly environment: TaskEnvironment;
  /** As its cgroup tells, if it is in a step's. */
  readonly stepName: string | undefined;
  readonly underSlurm: boolean;
}

/** The spec to bind a task by and whose it is, or the answer for a task that is left to Slurm. */
export type Choice =
  { readonly spec: string; readonly by: 'user' | 'site' } | { readonly outcome: Outcome };

/** A user's own request beats the site's. */
export function chooseSpec(machine: Machine, task: SlurmTask, policy?: SitePolicy): Choice {
  const { environment } = task;
  if (onlyPassesRequestsOn(task)) return { outcome: LEFT_ALONE };
  const { version } = machine.slurm;

  const asked = environment.request;
  if (asked !== undefined) {
    if (isOff(asked) || isOnlyForRanks(asked, environment)) return { outcome: LEFT_ALONE };
    const mayBeLauncher = environment.mayBeLauncherStep(version);
    const spec = mayBeLauncher ? unlessProblem(() => parseSpec(asked)) : undefined;
    return spec && spreadsTasks(spec)
      ? { outcome: suspectedLauncherOutcome(spec) }
      : { spec: asked, by: 'user' };
  }
  const given = policy && siteSpec(policy, environment, version);
  return given === undefined || isOff(given) || isOnlyForRanks(given, environment)
    ? { outcome: LEFT_ALONE }
    : { spec: given, by: 'site' };
}

/** With `ranks`, a list or a unit is meant for those of a lone task, which it would only squeeze. */
function isOnlyForRanks(text: string, { localTasks = 1 }: TaskEnvironment): boolean {
  const spec = localTasks === 1 ? unlessProblem(() => parseSpec(text)) : undefined;
  return spec?.flags.has('ranks') === true && spec.placement?.kind !== 'auto';
}

/** Scripts and launchers inherit the variable, but it is meant for the tasks that they start. */
function onlyPassesRequestsOn({ environment, stepName, underSlurm }: SlurmTask): boolean {
  if (environment.isMarkedAsLauncherStep) return true;
  // A user's own --mem-bind=none looks the same, and `strict` must never pass in silence.
  if (environment.looksLikeLauncherStep && !isStrict(environment.request)) return true;
  return stepName === undefined ? underSlurm && !environment.isSrunTask : isScriptStep(stepName);
}

function isStrict(text = ''): boolean {
  return unlessProblem(() => parseSpec(text))?.flags.has('strict') ?? false;
}
