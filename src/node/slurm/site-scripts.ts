/** The scripts that slurm.conf names, and which of them Slurm runs. */
import { dirname, resolve } from 'node:path';
import type { ConfLine } from './conf-syntax.ts';
import { linesSetting, type ConfFile } from './slurm-conf.ts';
import type { SlurmVersion } from './version.ts';

export interface ScriptKind {
  readonly key: string;
  /** The hook's argument when it stands in this place. */
  readonly role: string;
  /** It runs inside the task, so inside any container, and Slurm reads its output. */
  readonly isInTask: boolean;
  readonly takesGlobs: boolean;
  /** From this release on, every line with the key runs. Otherwise only the last one does. */
  readonly repeatsFrom?: string;
}

export const TASK_PROLOG: ScriptKind = {
  key: 'TaskProlog',
  role: 'task-prolog',
  isInTask: true,
  takesGlobs: false,
};

export const TASK_EPILOG: ScriptKind = {
  key: 'TaskEpilog',
  role: 'task-epilog',
  isInTask: false,
  takesGlobs: false,
};

/** Every place in which the hook is called. `setup` and `check` know of no other list. */
export const SCRIPT_KINDS: readonly ScriptKind[] = [
  TASK_PROLOG,
  TASK_EPILOG,
  { key: 'Prolog', role: 'prolog', isInTask: false, takesGlobs: true, repeatsFrom: '24.05' },
  { key: 'Epilog', role: 'epilog', isInTask: false, takesGlobs: true, repeatsFrom: '24.05' },
];

export interface ScriptLine {
  readonly kind: ScriptKind;
  readonly line: ConfLine;
  readonly written: string;
  /** Absolute: a relative one starts beside slurm.conf. It may be a pattern. */
  readonly path: string;
}

export function scriptLines({ path, lines }: ConfFile): ScriptLine[] {
  return SCRIPT_KINDS.flatMap((kind) =>
    linesSetting(lines, kind.key).map((line) => {
      const written = line.settings.get(kind.key.toLowerCase()) ?? '';
      return { kind, line, written, path: resolve(dirname(path), written) };
    }),
  );
}

export function runsEveryLine({ repeatsFrom }: ScriptKind, version: SlurmVersion): boolean {
  return repeatsFrom !== undefined && version.atLeast(repeatsFrom);
}

/** Of one kind: the scripts that Slurm runs, and those that a later line overrides. */
export function scriptsOfKind<Script extends ScriptLine>(
  scripts: readonly Script[],
  kind: ScriptKind,
  version: SlurmVersion,
): Record<'running' | 'overridden', Script[]> {
  const all = scripts.filter((script) => script.kind === kind);
  const first = runsEveryLine(kind, version) ? 0 : all.length - 1;
  const named = (some: Script[]) => some.filter(({ written }) => written !== '');
  return { running: named(all.slice(first)), overridden: named(all.slice(0, first)) };
}
