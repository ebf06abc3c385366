import { dirname } from 'node:path';
import { constrains, taskPlugins } from '../slurm/site-facts.ts';
import { setting, type SlurmFiles } from '../slurm/slurm-conf.ts';
import { shellWord } from '../text.ts';

export const SCRIPT_KEYS = ['TaskProlog', 'Prolog', 'Epilog'] as const;
export type ScriptKey = (typeof SCRIPT_KEYS)[number];

const ROLES: Record<ScriptKey, string> = {
  TaskProlog: 'task-prolog',
  Prolog: 'prolog',
  Epilog: 'epilog',
};

export interface Setup {
  /** Shell commands to run as root on each node first, where the site has scripts to chain. */
  readonly commands: string[];
  /** Each replaces any line with the same key. */
  readonly slurmConf: string[];
  readonly cgroupConf: string[];
}

/** What is still missing for Slurm to call the hook. `wired` has the scripts that do already. */
export function proposeSetup(
  files: SlurmFiles,
  hook: string,
  wired: ReadonlySet<ScriptKey>,
): Setup {
  const lines = files.slurm?.lines ?? [];
  const setup: Setup = { commands: [], slurmConf: [], cgroupConf: [] };
  const plugins = taskPlugins(lines);
  if (!plugins.has('affinity') || !plugins.has('cgroup')) {
    const all = new Set(['affinity', 'cgroup', ...plugins]);
    all.delete('none');
    setup.slurmConf.push(`TaskPlugin=${[...all].map((name) => `task/${name}`).join()}`);
  }
  if (!constrains({ cgroup: files.cgroup }, 'ConstrainCores')) {
    setup.cgroupConf.push('ConstrainCores=yes');
  }

  for (const key of SCRIPT_KEYS.filter((candidate) => !wired.has(candidate))) {
    const existing = setting(lines, key);
    if (!existing) {
      setup.slurmConf.push(`${key}=${hook}`);
    } else if (existing.includes('*')) {
      setup.commands.push(
        `ln -s ${shellWord(hook)} ${shellWord(existing.replaceAll('*', 'affinity-hook'))}`,
      );
    } else {
      const wrapper = `${dirname(existing)}/affinity-${ROLES[key]}`;
      setup.commands.push(chain(key, wrapper, existing, hook));
      setup.slurmConf.push(`${key}=${wrapper}`);
    }
  }
  return setup;
}

/** The site's script keeps its say over the exit code. Ours binds last, after anything it does. */
function chain(key: ScriptKey, wrapper: string, existing: string, hook: string): string {
  const [theirs, ours] = [`${shellWord(existing)} "$@"`, `${shellWord(hook)} ${ROLES[key]}`];
  const body =
    key === 'TaskProlog' ? [`${theirs} || exit`, `exec ${ours}`] : [ours, `exec ${theirs}`];
  return [
    `install -m 755 /dev/stdin ${shellWord(wrapper)} <<'END'`,
    '#!/bin/sh',
    ...body,
    'END',
  ].join('\n');
}
