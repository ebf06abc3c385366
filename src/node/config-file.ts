import { existsSync } from 'node:fs';
import { isOff } from '../binding/spec.ts';
import { parseConfig, type Config } from '../config.ts';
import { DEFAULT_CONFIG } from '../paths.ts';
import type { Sources } from './discovery.ts';
import { readText } from '../linux/files.ts';

/** A file that was named must exist; the default one need not. */
export async function loadConfig(file?: string): Promise<Config> {
  const path = file ?? DEFAULT_CONFIG;
  return parseConfig(file !== undefined || existsSync(path) ? await readText(path) : '', path);
}

export function sourcesIn({ topology, slurm, gpu, binding }: Config): Sources {
  const defaults = [binding.default];
  return {
    ...topology,
    slurmConf: slurm.conf,
    node: slurm.node,
    slurmVersion: slurm.version,
    gpuLocality: gpu.locality,
    nvml: gpu,
    hasSiteDefault: defaults.some((spec) => spec !== undefined && !isOff(spec)),
  };
}
