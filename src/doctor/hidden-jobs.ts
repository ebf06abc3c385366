import { wordsOf } from '../node/slurm/conf-syntax.ts';
import { setting, type SlurmFiles } from '../node/slurm/slurm-conf.ts';

/** Each gives every job an extern step on all its nodes, from its start. */
const CONTAINING_FLAGS = ['contain', 'x11', 'runinjob'];

/** What `setup` and `check` say where the site's settings leave some jobs without a cgroup. */
export function notesOnHiddenJobs({ slurm }: SlurmFiles): string[] {
  if (!slurm) return [];
  const flags = wordsOf(setting(slurm.lines, 'PrologFlags'));
  const tracker = setting(slurm.lines, 'ProctrackType') ?? 'cgroup';
  if (CONTAINING_FLAGS.some((flag) => flags.has(flag))) return [];
  const needs = /cgroup/i.test(tracker) ? '' : ', which needs ProctrackType=proctrack/cgroup';
  return [
    'Without PrologFlags=Contain, a job has no cgroup on a node where it runs no step, as with an ' +
      'idle salloc. affinityd cannot see such a job, or count its idle time. To change that, add ' +
      `Contain to PrologFlags${needs}.`,
  ];
}
