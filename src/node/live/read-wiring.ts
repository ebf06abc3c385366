import { basename, dirname, join, resolve } from 'node:path';
import { HOOK_NAME, wrapperName } from '../slurm/wiring.ts';
import type { SiteScript, StackLine, Wiring } from '../slurm/wiring.ts';
import { wrappedScript } from '../slurm/wrappers.ts';
import { mountedHierarchies } from '../linux/cgroups.ts';
import { LOCAL_FILES, type SiteFiles } from '../linux/site-files.ts';
import { messageOf } from '../../base/problem.ts';
import { isGlob, matchesGlob } from '../slurm/glob.ts';
import { scriptLines, type ScriptLine } from '../slurm/site-scripts.ts';
import { setting, type SlurmFiles } from '../slurm/slurm-conf.ts';
import { isThisMachine, type Sources } from './discovery.ts';
import { ownFiles } from './own-files.ts';

/** Bounds what a wide pattern, or files that include each other, can cost. */
const MAX_FILES = 256;

/** Reads the scripts that slurm.conf names, and the stack of SPANK plugins. */
export async function readWiring(
  { slurm }: SlurmFiles,
  sources: Sources,
  disk = LOCAL_FILES,
): Promise<Wiring> {
  const own = ownFiles();
  const stackName = setting(slurm?.lines ?? [], 'PlugStackConfig') ?? 'plugstack.conf';
  const stackFile = slurm ? resolve(dirname(slurm.path), stackName) : stackName;
  const [isPluginBuilt = false] = await disk.areFiles([own.plugin]);
  const facts = { own, isPluginBuilt, stackFile, hasSiteDefault: sources.hasSiteDefault ?? false };
  if (!slurm) return { ...facts, scripts: [], stack: [] };

  const scripts: SiteScript[] = [];
  for (const line of scriptLines(slurm)) scripts.push(await readScript(line, disk));
  const stack = await readStack(stackFile, disk).then(
    (lines) => ({ stack: lines }),
    (error: unknown) => ({ stack: [], stackError: messageOf(error) }),
  );
  return {
    ...facts,
    ...stack,
    scripts,
    cgroupVersion: isThisMachine(sources) ? mountedHierarchies().cpuset.version : undefined,
  };
}

async function readScript(script: ScriptLine, disk: SiteFiles): Promise<SiteScript> {
  const { kind, written, path } = script;
  if (written === '') return { ...script, callsHook: false };
  const read = (file: string) => disk.read(file).catch(() => undefined);
  if (basename(path) === wrapperName(kind)) {
    return { ...script, callsHook: true, wraps: wrappedScript((await read(path)) ?? '') };
  }
  const files = kind.takesGlobs && isGlob(path) ? await filesMatching(path, disk) : [path];
  let callsHook: boolean | undefined = false;
  for (const file of files) {
    const text = basename(file).includes(HOOK_NAME) ? HOOK_NAME : await read(file);
    if (text === undefined) callsHook = undefined;
    else if (/^[^#\n]*\baffinity-hook\b/m.test(text)) return { ...script, callsHook: true };
  }
  return { ...script, callsHook };
}

/** As for Slurm, a missing file is an empty one, and a line of no known kind is passed over. */
async function readStack(top: string, disk: SiteFiles): Promise<StackLine[]> {
  const stack: StackLine[] = [];
  let files = 0;
  async function add(file: string): Promise<void> {
    if (++files > MAX_FILES) {
      throw new Error(`${top} includes itself, or over ${MAX_FILES} files`);
    }
    for (const [index, line] of (await disk.read(file)).split(/\r\n?|\n/).entries()) {
      const text = line.replace(/#.*/, '').trim();
      const [word, target] = text.split(/\s+/);
      if (target === undefined) continue;
      if (word === 'include') {
        for (const other of await filesMatching(resolve(dirname(file), target), disk)) {
          await add(other);
        }
      } else if (word === 'optional' || word === 'required') {
        stack.push({ where: `${file}:${index + 1}`, text, plugin: target });
      }
    }
  }
  if ((await disk.areFiles([top]))[0]) await add(top);
  return stack;
}

/** In sorted order, as glob(3) gives them. The pattern is absolute. */
async function filesMatching(pattern: string, disk: SiteFiles): Promise<string[]> {
  let paths = ['/'];
  for (const part of pattern.split('/')) {
    const next: string[] = [];
    for (const folder of paths) {
      const names = isGlob(part)
        ? (await disk.list(folder).catch(() => [])).filter((name) => matchesGlob(part, name))
        : [part];
      next.push(
        ...names
          .sort()
          .slice(0, MAX_FILES)
          .map((name) => join(folder, name)),
      );
    }
    paths = next.slice(0, MAX_FILES);
  }
  const found = await disk.areFiles(paths);
  return paths.filter((_, index) => found[index]);
}
