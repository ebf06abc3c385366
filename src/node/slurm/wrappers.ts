/** Scripts that call both the hook and a site's own script, where Slurm takes only one. */
import { isGlob } from './glob.ts';
import type { ScriptKind } from './site-scripts.ts';
import { shellWord } from '../../base/text.ts';

/** The command that writes one. The site's script keeps its say over the exit code. */
export function installWrapper(kind: ScriptKind, wrapper: string, script: string, hook: string) {
  const body = bodyOf(kind, script, `${shellWord(hook)} ${kind.role}`);
  const command = `install -m 755 /dev/stdin ${shellWord(wrapper)} <<'END'`;
  return [command, '#!/bin/sh', ...body, 'END'].join('\n');
}

function bodyOf({ isInTask, takesGlobs }: ScriptKind, script: string, ours: string): string[] {
  const theirs = `${shellWord(script)} "$@"`;
  // Ours binds last, after anything that theirs does. `echo` ends a line that theirs left open.
  if (isInTask) return [`${theirs} || exit`, 'echo', `exec ${ours}`];
  if (!takesGlobs || !isGlob(script)) return [ours, `exec ${theirs}`];
  // As Slurm does: from the last match to the first, until one fails.
  const pattern = script.replace(/[^\w/.*?[\]!-]/gu, '\\$&');
  return [
    ours,
    'set --',
    `for script in ${pattern}; do [ "$script" = "$0" ] || set -- "$script" "$@"; done`,
    'for script; do "$script" || exit; done',
  ];
}

/** The one script that a wrapper's text calls beside the hook. */
export function wrappedScript(text: string): string | undefined {
  const word = /^(?:exec )?([^\s']+|'.*') "\$@"(?: \|\| exit)?$/m.exec(text)?.[1];
  return word?.replace(/'([^']*)'|\\(')/g, '$1$2');
}
