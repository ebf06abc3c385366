/** A site's rules, which choose a default for some jobs. They only choose, so a job's word will do. */
import type { Environment } from '../node/slurm/task-environment.ts';

/** The variable in which Slurm tells a task each thing that a rule can name. */
const RULE_VARIABLES = {
  partition: 'SLURM_JOB_PARTITION',
  account: 'SLURM_JOB_ACCOUNT',
  qos: 'SLURM_JOB_QOS',
  user: 'SLURM_JOB_USER',
} as const;

type RuleKey = keyof typeof RULE_VARIABLES;
const RULE_KEYS = Object.keys(RULE_VARIABLES) as RuleKey[];

/** It matches a job that has, for each of its keys, the name or one of the names. */
export type Rule<Value = string> = Partial<Record<RuleKey, string | readonly string[]>> & {
  readonly default: Value;
};

/** What the first rule that matches gives. */
export function ruledDefault<Value>(rules: readonly Rule<Value>[], variables: Environment) {
  const matches = (rule: Rule<Value>) =>
    RULE_KEYS.every((key) => {
      // Slurm keeps accounts and QOS in lower case, however they were typed.
      const fold = (name = '') => (key === 'account' || key === 'qos' ? name.toLowerCase() : name);
      const names = [rule[key] ?? []].flat().map(fold);
      return names.length === 0 || names.includes(fold(variables[RULE_VARIABLES[key]]));
    });
  return rules.find(matches)?.default;
}
