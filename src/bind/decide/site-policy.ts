import type { Environment, TaskEnvironment } from '../../node/slurm/task-environment.ts';
import type { SlurmVersion } from '../../node/slurm/version.ts';
import type { Hold } from '../../planner/spec.ts';

/** The variable in which Slurm tells a task each thing that a rule can name. */
const RULE_VARIABLES = {
  partition: 'SLURM_JOB_PARTITION',
  account: 'SLURM_JOB_ACCOUNT',
  qos: 'SLURM_JOB_QOS',
  user: 'SLURM_JOB_USER',
} as const;

type RuleKey = keyof typeof RULE_VARIABLES;
const RULE_KEYS = Object.keys(RULE_VARIABLES) as RuleKey[];

/** It matches a task that has, for each of its keys, the name or one of the names. */
export type Rule = Partial<Record<RuleKey, string | readonly string[]>> & {
  readonly default: string;
};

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

/** The first rule that matches, then the default. It only chooses, so the task's word will do. */
export function siteDefault(policy: SitePolicy, variables: Environment): string | undefined {
  const { rules = [] } = policy;
  const matches = (rule: Rule) =>
    RULE_KEYS.every((key) => {
      // Slurm keeps accounts and QOS in lower case, however they were typed.
      const fold = (name = '') => (key === 'account' || key === 'qos' ? name.toLowerCase() : name);
      const names = [rule[key] ?? []].flat().map(fold);
      return names.length === 0 || names.includes(fold(variables[RULE_VARIABLES[key]]));
    });
  return rules.find(matches)?.default ?? policy.default;
}

/** Whether tasks that ask for nothing have to call the daemon. */
export function concernsAllTasks({
  default: spec,
  rules = [],
  cpu_bind_hold,
}: SitePolicy): boolean {
  return spec !== undefined || rules.length > 0 || cpu_bind_hold !== 'observe';
}
