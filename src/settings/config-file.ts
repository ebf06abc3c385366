import { dirname, join } from 'node:path';
import { isOff } from '../planner/spec.ts';
import { parseTable, withDefaults, type Config } from './config.ts';
import { mergeLayers, type Layer } from './layers.ts';
import { LOCAL_FILES, type SiteFiles } from '../node/linux/site-files.ts';
import { isGone } from '../base/files.ts';
import { DEFAULT_CONFIG } from '../base/paths.ts';
import type { Sources } from '../node/live/discovery.ts';

export async function loadConfig(file?: string, disk = LOCAL_FILES): Promise<Config> {
  return withDefaults(mergeLayers(await readLayers(file, disk)));
}

/** The main file, then those of conf.d. A file that was named must exist; the default one need not. */
export async function readLayers(file?: string, disk = LOCAL_FILES): Promise<Layer[]> {
  const main = file ?? DEFAULT_CONFIG;
  const isThere = file !== undefined || (await disk.areFiles([main]))[0];
  const paths = [...(isThere ? [main] : []), ...(await dropIns(dirname(main), disk))];
  const layers = [];
  for (const path of paths) layers.push({ path, table: parseTable(await disk.read(path), path) });
  return layers;
}

/** Editors and configuration tools give their own files a leading dot, or another ending. */
async function dropIns(home: string, disk: SiteFiles): Promise<string[]> {
  const folder = join(home, 'conf.d');
  const names = await disk.list(folder).catch((error: unknown) => {
    if (isGone((error as Error).cause)) return [];
    throw error;
  });
  return names
    .filter((name) => /^[^.].*\.toml$/.test(name))
    .sort()
    .map((name) => join(folder, name));
}

export function sourcesIn({ topology, slurm, gpu, binding, cgroup }: Config): Sources {
  const defaults = [binding, ...binding.rules].map((rule) => rule.default);
  return {
    ...topology,
    slurmConf: slurm.conf,
    node: slurm.node,
    slurmVersion: slurm.version,
    gpuLocality: gpu.locality,
    nvml: gpu,
    cgroupBase: cgroup.base,
    hasSiteDefault: defaults.some((spec) => spec !== undefined && !isOff(spec)),
  };
}
