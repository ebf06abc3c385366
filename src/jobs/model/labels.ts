import { Type, type Static } from '@sinclair/typebox';
import type { Environment } from '../../node/slurm/task-environment.ts';
import { withoutGaps } from '../../base/collections.ts';

const Label = Type.Optional(Type.String({ maxLength: 64 }));

/** What Slurm calls a job and its owner. */
export const LabelsSchema = Type.Object({
  squeueId: Type.Optional(
    Type.String({
      pattern: '^\\d{1,10}[_+]\\d{1,10}$',
      description: 'Of an array task or a component',
    }),
  ),
  user: Label,
  account: Label,
  partition: Label,
});

export type Labels = Static<typeof LabelsSchema>;

/** From a Prolog's variables, or a task's. Only those that are there. */
export function labelsIn(variables: Environment): Labels {
  const joined = (first = '', mark: string, second = '') =>
    /^\d{1,10}$/.test(first) && /^\d{1,10}$/.test(second) ? first + mark + second : undefined;
  const name = (text = '') => (/^\P{C}{1,64}$/u.test(text) && text.length <= 64 ? text : undefined);
  const labels = {
    squeueId:
      joined(variables.SLURM_ARRAY_JOB_ID, '_', variables.SLURM_ARRAY_TASK_ID) ??
      joined(variables.SLURM_HET_JOB_ID, '+', variables.SLURM_HET_JOB_OFFSET),
    user: name(variables.SLURM_JOB_USER),
    account: name(variables.SLURM_JOB_ACCOUNT),
    partition: name(variables.SLURM_JOB_PARTITION),
  };
  return withoutGaps(labels);
}

/** A Prolog is told its leader's id and not its offset. Slurm numbers the components in a row. */
export function withComponentOffset(variables: Environment, job: string): Environment {
  const offset = Number(job) - Number(variables.SLURM_HET_JOB_ID);
  return offset >= 0 ? { SLURM_HET_JOB_OFFSET: String(offset), ...variables } : variables;
}

/** A task can export anything. Its user is its uid, and only the Prolog learns of components. */
export function labelsClaimedIn(variables: Environment): Labels {
  return labelsIn({ ...variables, SLURM_JOB_USER: undefined, SLURM_HET_JOB_ID: undefined });
}
