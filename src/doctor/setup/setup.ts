import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { placeOf } from '../../node/slurm/conf-edit.ts';
import { isGlob } from '../../node/slurm/glob.ts';
import { constrains, isConfigless, neededTaskPlugins } from '../../node/slurm/site-facts.ts';
import { runsEveryLine, SCRIPT_KINDS, scriptsOfKind } from '../../node/slurm/site-scripts.ts';
import type { ScriptKind } from '../../node/slurm/site-scripts.ts';
import type { SlurmFiles } from '../../node/slurm/slurm-conf.ts';
import type { SlurmVersion } from '../../node/slurm/version.ts';
import { shellWord } from '../../base/text.ts';
import { buildPluginCommand, containerPlugin, HOOK_NAME, isHook } from '../../node/slurm/wiring.ts';
import {
  isPluginTooLate,
  ourPlugin,
  wrapperName,
  type SiteScript,
  type Wiring,
} from '../../node/slurm/wiring.ts';
import { installWrapper } from '../../node/slurm/wrappers.ts';
import { notesOnHiddenJobs } from '../hidden-jobs.ts';

/** The least that the site has to do. */
export interface Edits {
  /** Shell commands to run as root on each node, before all else. */
  readonly commands: string[];
  readonly remove: { readonly file?: string; readonly line?: number; readonly text: string }[];
  /** Lines for slurm.conf, each in place of any line with the same key. */
  readonly replace: string[];
  /** Lines for slurm.conf, beside those with the same key. */
  readonly add: string[];
  readonly cgroupConf: string[];
  /** Lines for the top of plugstack.conf. */
  readonly plugstackConf: string[];
  readonly notes: string[];
}

export interface Setup extends Edits {
  readonly slurmVersion: string;
  readonly plugstackFile: string;
  /** Which jobs the daemon cannot see. Nothing needs to be done about them. */
  readonly hiddenJobs: string[];
}

interface Site {
  readonly files: SlurmFiles;
  readonly version: SlurmVersion;
  readonly wiring: Wiring;
}

/** What is still missing for Slurm to call us. All that the site runs goes on running. */
export function proposeSetup(site: Site): Setup {
  const { files, version, wiring } = site;
  const hasContainers = containerPlugin(wiring) !== undefined;
  const parts = [
    confineTasks(files),
    ...(hasContainers ? [wirePlugin(wiring)] : []),
    ...SCRIPT_KINDS.map((kind) =>
      hasContainers && kind.isInTask ? unwireScript(site, kind) : wireScript(site, kind),
    ),
  ];
  const all = <Key extends keyof Edits>(key: Key) =>
    parts.flatMap((part): Edits[Key][number][] => part[key] ?? []);
  return {
    slurmVersion: String(version),
    commands: all('commands'),
    cgroupConf: all('cgroupConf'),
    remove: all('remove'),
    replace: all('replace'),
    add: all('add'),
    plugstackFile: wiring.stackFile,
    plugstackConf: all('plugstackConf'),
    notes: all('notes'),
    hiddenJobs: notesOnHiddenJobs(files),
  };
}

function confineTasks({ slurm, cgroup }: SlurmFiles): Partial<Edits> {
  const plugins = neededTaskPlugins(slurm?.lines ?? []);
  return {
    replace: plugins === undefined ? [] : [plugins],
    cgroupConf: constrains({ cgroup }, 'ConstrainCores') ? [] : ['ConstrainCores=yes'],
  };
}

function wirePlugin(wiring: Wiring): Partial<Edits> {
  const ours = ourPlugin(wiring);
  if (ours) {
    const moved = { remove: [{ ...placeOf(ours), text: ours.text }], plugstackConf: [ours.text] };
    return isPluginTooLate(wiring) ? moved : {};
  }
  return {
    commands: wiring.isPluginBuilt ? [] : [buildPluginCommand(wiring.own)],
    plugstackConf: [`optional ${wiring.own.plugin}`],
    notes: [
      'A TaskProlog would run inside containers, whose images lack the hook, so the SPANK plugin ' +
        'binds instead. Build it again for each major release of Slurm.',
    ],
  };
}

/** Takes the hook out again, since a container task would fail on it. */
function unwireScript({ wiring, version }: Site, kind: ScriptKind): Partial<Edits> {
  const { running, overridden } = scriptsOfKind(wiring.scripts, kind, version);
  const [script] = running;
  if (!script?.callsHook) return {};
  if (script.wraps !== undefined) return { replace: [lineFor(kind, script.wraps)] };
  if (!isHook(script)) {
    return { notes: [`Take the call of ${HOOK_NAME} out of ${script.path}.`] };
  }
  const hooks = [...overridden.filter(isHook), script];
  return {
    remove: hooks.map(({ line }) => ({ ...placeOf(line), text: lineFor(kind, script.written) })),
  };
}

function wireScript(site: Site, kind: ScriptKind): Partial<Edits> {
  const { version, wiring } = site;
  const { hook } = wiring.own;
  const { running, overridden } = scriptsOfKind(wiring.scripts, kind, version);
  const last = running.at(-1);
  if (!last) return { replace: [lineFor(kind, hook)] };

  const broken = running.find(({ wraps }) => wraps !== undefined && !isAbsolute(wraps));
  if (broken?.wraps !== undefined) {
    const script = resolve(dirname(site.files.slurm?.path ?? ''), broken.wraps);
    return { commands: [installWrapper(kind, broken.path, script, hook)] };
  }
  const ousted = isHook(last) ? overridden.findLast(({ callsHook }) => !callsHook) : undefined;
  if (ousted) return chain(site, ousted);
  if (running.some(({ callsHook }) => callsHook)) return {};

  // A second line would silence the first on an older release, so a guess is not enough.
  const mayAdd = runsEveryLine(kind, version) && (!version.isAssumed || running.length > 1);
  return mayAdd ? { add: [lineFor(kind, hook)] } : chain(site, last);
}

/** Has one line run both the site's script and the hook. */
function chain({ files, wiring }: Site, { kind, written, path }: SiteScript): Partial<Edits> {
  const { hook } = wiring.own;
  if (!isAbsolute(written) && isConfigless(files.slurm?.lines ?? [])) {
    const note =
      `Slurm sends ${written} to configless nodes only while slurm.conf names it, so it cannot be ` +
      `wrapped. Have it run "${hook} ${kind.role}", or give --slurm-version if yours is 24.05 or later.`;
    return { notes: [note] };
  }
  const isPattern = kind.takesGlobs && isGlob(path);
  const link = join(dirname(path), basename(path).replaceAll('*', HOOK_NAME));
  if (isPattern && !isGlob(link)) {
    const isLast = wiring.scripts.findLast((script) => script.kind === kind)?.path === path;
    const command = `ln -s ${shellWord(hook)} ${shellWord(link)}`;
    return { commands: [command], replace: isLast ? [] : [lineFor(kind, written)] };
  }
  const folder = dirname(isPattern ? resolve(files.slurm?.path ?? '') : path);
  const wrapper = join(folder, wrapperName(kind));
  return {
    commands: [installWrapper(kind, wrapper, path, hook)],
    replace: [lineFor(kind, wrapper)],
  };
}

function lineFor({ key }: ScriptKind, path: string): string {
  const escaped = path.replace(/[#\\]/g, '\\$&');
  return `${key}=${/\s/.test(path) ? `"${escaped}"` : escaped}`;
}
