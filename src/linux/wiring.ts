import { existsSync, realpathSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import type { Wiring } from '../advice/check-task-plugin.ts';
import { INSTALLED_HOOK } from '../paths.ts';
import { unlessProblem } from '../problem.ts';
import type { ReadText } from '../slurm/conf-syntax.ts';
import { setting, type SlurmFiles } from '../slurm/slurm-conf.ts';
import { nativeFile } from './addon.ts';
import { mountedHierarchies } from './cgroups.ts';
import type { Sources } from './discovery.ts';
import { readText, unlessGone } from './files.ts';

/** Whether Slurm's TaskProlog or its plugin stack reaches us. */
export async function readWiring(
  { slurm }: SlurmFiles,
  { sysroot, xml }: Sources,
  read: ReadText = readText,
): Promise<Wiring> {
  if (!slurm) return { hook: hookPath(), taskProlog: undefined, plugin: false };
  const script = setting(slurm.lines, 'TaskProlog');
  const stack = resolve(
    dirname(slurm.path),
    setting(slurm.lines, 'PlugStackConfig') ?? 'plugstack.conf',
  );
  const lines = await stackLines(stack, read);
  const isHere = sysroot === undefined && xml === undefined;
  return {
    hook: hookPath(),
    cgroupVersion: isHere ? mountedHierarchies().cpuset.version : undefined,
    taskProlog: script ? await callsHook(script, read) : false,
    plugin: lines.some((line) => /^\s*(optional|required)\s+(\S*\/)?affinity\.so\b/.test(line)),
  };
}

/** A package links the hook into /usr/bin. Installed by npm, it is only where it was built. */
export function hookPath(): string {
  const built = unlessProblem(() => nativeFile('affinity-hook'));
  const isLinked = unlessGone(() => realpathSync(INSTALLED_HOOK)) === built;
  return isLinked || built === undefined ? INSTALLED_HOOK : built;
}

export async function callsHook(
  script: string,
  read: ReadText = readText,
): Promise<boolean | undefined> {
  if (basename(script) === 'affinity-hook') return true;
  if (script.includes('*')) return existsSync(script.replaceAll('*', 'affinity-hook'));
  const text = await read(script).catch(() => undefined);
  return text?.split('\n').some((line) => /^[^#]*\baffinity-hook\b/.test(line));
}

/** One level of `include FOLDER/*.conf`, which is how distributions lay it out. */
async function stackLines(file: string, read: ReadText): Promise<string[]> {
  const linesOf = async (path: string) => (await read(path).catch(() => '')).split('\n');
  const lines = await linesOf(file);
  for (const line of [...lines]) {
    const pattern = /^\s*include\s+(\S+)/.exec(line)?.[1];
    if (pattern === undefined) continue;
    const folder = dirname(resolve(dirname(file), pattern));
    const [start = '', end] = basename(pattern).split('*');
    const matches = (name: string) =>
      end === undefined ? name === start : name.startsWith(start) && name.endsWith(end);
    for (const name of (await readdir(folder).catch(() => [])).filter(matches)) {
      lines.push(...(await linesOf(join(folder, name))));
    }
  }
  return lines;
}
