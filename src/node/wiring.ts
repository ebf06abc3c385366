import { realpathSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import type { Wiring } from '../checks/check-task-plugin.ts';
import { INSTALLED_HOOK } from '../paths.ts';
import { unlessProblem } from '../problem.ts';
import { setting, type SlurmFiles } from '../slurm/slurm-conf.ts';
import { nativeFile } from '../linux/addon.ts';
import { mountedHierarchies } from '../linux/cgroups.ts';
import type { Sources } from './discovery.ts';
import { unlessGone } from '../linux/files.ts';
import { LOCAL_FILES, type SiteFiles } from '../linux/site-files.ts';

/** Whether Slurm's TaskProlog or its plugin stack reaches us. */
export async function readWiring(
  { slurm }: SlurmFiles,
  { sysroot, xml }: Sources,
  disk = LOCAL_FILES,
): Promise<Wiring> {
  if (!slurm) return { hook: hookPath(), taskProlog: undefined, plugin: false };
  const script = setting(slurm.lines, 'TaskProlog');
  const stack = resolve(
    dirname(slurm.path),
    setting(slurm.lines, 'PlugStackConfig') ?? 'plugstack.conf',
  );
  const lines = await stackLines(stack, disk);
  const isHere = sysroot === undefined && xml === undefined;
  return {
    hook: hookPath(),
    cgroupVersion: isHere ? mountedHierarchies().cpuset.version : undefined,
    taskProlog: script ? await callsHook(script, disk) : false,
    plugin: lines.some((line) => /^\s*(optional|required)\s+(\S*\/)?affinity\.so\b/.test(line)),
  };
}

/** A package links the hook into /usr/bin. Installed by npm, it is only where it was built. */
export function hookPath(): string {
  const built = unlessProblem(() => nativeFile('affinity-hook'));
  const isLinked = unlessGone(() => realpathSync(INSTALLED_HOOK)) === built;
  return isLinked || built === undefined ? INSTALLED_HOOK : built;
}

export async function callsHook(script: string, disk = LOCAL_FILES): Promise<boolean | undefined> {
  if (basename(script) === 'affinity-hook') return true;
  if (script.includes('*')) {
    return (await disk.areFiles([script.replaceAll('*', 'affinity-hook')]))[0];
  }
  const text = await disk.read(script).catch(() => undefined);
  return text?.split('\n').some((line) => /^[^#]*\baffinity-hook\b/.test(line));
}

/** One level of `include FOLDER/*.conf`, which is how distributions lay it out. */
async function stackLines(file: string, disk: SiteFiles): Promise<string[]> {
  const linesOf = async (path: string) => (await disk.read(path).catch(() => '')).split('\n');
  const lines = await linesOf(file);
  for (const line of [...lines]) {
    const pattern = /^\s*include\s+(\S+)/.exec(line)?.[1];
    if (pattern === undefined) continue;
    const folder = dirname(resolve(dirname(file), pattern));
    const [start = '', end] = basename(pattern).split('*');
    const matches = (name: string) =>
      end === undefined ? name === start : name.startsWith(start) && name.endsWith(end);
    for (const name of (await disk.list(folder).catch(() => [])).filter(matches)) {
      lines.push(...(await linesOf(join(folder, name))));
    }
  }
  return lines;
}
