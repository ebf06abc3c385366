import { isOff } from '../planner/spec.ts';
import { parseConfig, type Config } from './config.ts';
import { LOCAL_FILES } from '../node/linux/site-files.ts';
import { DEFAULT_CONFIG } from '../base/paths.ts';
import type { Sources } from '../node/live/discovery.ts';

/** A file that was named must exist; the default one need not. */
export async function loadConfig(file?: string, disk = LOCAL_FILES): Promise<Config> {
  const path = file ?? DEFAULT_CONFIG;
  const isThere = file !== undefined || (await disk.areFiles([path]))[0];
  return parseConfig(isThere ? await disk.read(path) : '', path);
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
