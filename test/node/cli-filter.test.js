import { join } from 'node:path';
import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { execute, PROJECT } from '../support/programs.js';

const DRIVER = `slurm = { SUCCESS = 0 }
  dofile("${join(PROJECT, 'daemon/slurm/cli_filter.lua')}")
  local options = { type = "srun", ["cpu-bind"] = os.getenv("BIND"), export = os.getenv("EXPORT") }
  assert(slurm_cli_pre_submit(options) == 0)
  io.write(options["cpu-bind"] or "-", " ", options.export or "-")`;

test.runIf(!spawnSync('lua5.4', ['-v']).error).each([
  [{}, '- -'],
  [{ BIND: 'verbose,map_cpu:1,0' }, 'verbose,map_cpu:1,0 -'],
  [{ BIND: 'cores', EXPORT: 'A' }, 'cores A'],
  [{ BIND: 'relative,map_cpu:1,0' }, 'none ALL,SLURM_AFFINITY_BIND=relative+map_cpu:1+0'],
  [{ BIND: 'map_cpu:0-3', EXPORT: 'A,B=c' }, 'none A,B=c,SLURM_AFFINITY_BIND=map_cpu:0-3'],
  [{ BIND: 'MAP_LDOM:0,1', EXPORT: 'NONE' }, 'none SLURM_AFFINITY_BIND=MAP_LDOM:0+1'],
  [{ BIND: 'ldoms' }, 'ldoms -'],
  [{ BIND: 'auto', SLURM_AFFINITY_BIND: 'cores' }, 'none ALL,SLURM_AFFINITY_OPTION=auto'],
])('the filter turns %j into %s', async (env, options) => {
  expect((await execute('lua5.4', ['-e', DRIVER], { env })).stdout).toBe(options);
});
