/** How Slurm reaches us. src/node/live/read-wiring.ts reads it from the site's scripts and plugstack.conf. */
import { basename } from 'node:path';
import type { CgroupVersion } from './cgroup-layout.ts';
import type { ScriptKind, ScriptLine } from './site-scripts.ts';
import { shellWord } from '../../base/text.ts';

/** Where our own parts are on this node. */
export interface OwnFiles {
  readonly hook: string;
  /** Where the SPANK plugin is once the site has built it. */
  readonly plugin: string;
  readonly pluginSources: string;
}

export interface SiteScript extends ScriptLine {
  /** Undefined where it cannot be read from here. */
  readonly callsHook: boolean | undefined;
  /** Where it is a wrapper from `setup`: the site's script, as the wrapper names it. */
  readonly wraps?: string | undefined;
}

/** A plugin's line in plugstack.conf, or in a file that it includes. */
export interface StackLine {
  readonly where: string;
  readonly text: string;
  readonly plugin: string;
}

export interface Wiring {
  readonly own: OwnFiles;
  readonly isPluginBuilt: boolean;
  readonly scripts: readonly SiteScript[];
  readonly stackFile: string;
  /** In the order in which Slurm calls them. */
  readonly stack: readonly StackLine[];
  /** Why the stack is unknown, and so might hold a container plugin. */
  readonly stackError?: string | undefined;
  /** Whether the daemon binds some tasks that ask for nothing. */
  readonly hasSiteDefault: boolean;
  /** What is mounted, where the node is the one that we run on. */
  readonly cgroupVersion?: CgroupVersion | undefined;
}

export const HOOK_NAME = 'affinity-hook';

export function isHook({ path }: ScriptLine): boolean {
  return basename(path) === HOOK_NAME;
}

export function wrapperName({ role }: ScriptKind): string {
  return `affinity-${role}`;
}

export function ourPlugin({ stack }: Wiring): StackLine | undefined {
  return stack.find(({ plugin }) => basename(plugin) === 'affinity.so');
}

/** One that changes the task's root before the TaskProlog runs. Only its name can tell. */
export function containerPlugin({ stack }: Wiring): StackLine | undefined {
  return stack.find(({ plugin }) => /pyxis|shifter/i.test(basename(plugin)));
}

/** Called after a container plugin, ours no longer finds the daemon's socket. */
export function isPluginTooLate(wiring: Wiring): boolean {
  const [ours, container] = [ourPlugin(wiring), containerPlugin(wiring)];
  return !!ours && !!container && wiring.stack.indexOf(container) < wiring.stack.indexOf(ours);
}

export function buildPluginCommand({ pluginSources, plugin }: OwnFiles): string {
  return `make -C ${shellWord(pluginSources)} SLURM_INCLUDE=/usr/include PLUGIN=${shellWord(plugin)}`;
}
