// Real launchers on real CPUs, which pose as two NUMA nodes with a stand-in GPU each.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { describe, expect, onTestFinished, test } from 'vitest';
import { CAN_MAKE_CPUSETS, SlurmLikeCgroups } from '../support/cgroups.js';
import { fakeNvmlLibrary, writeNvmlState } from '../support/fake-nvml.js';
import { gpuFiles, pciOf, sysfsOf } from '../support/machines.js';
import {
  A,
  B,
  BOTH,
  cpusOfProcess,
  ctl,
  masksOfThreads,
  start,
  startDaemon,
} from '../support/programs.js';
import { scratch } from '../support/scratch.js';

const CACHE = process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache');
const pythonOf = (name) => join(CACHE, `affinityd-${name}/bin/python`);
const LOOPBACK = {
  GLOO_SOCKET_IFNAME: 'lo',
  MASTER_ADDR: '127.0.0.1',
  RAY_USAGE_STATS_ENABLED: 0,
  RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: 0,
};

/** GPU 0 is beside the second CPU, so that a guess by order would be wrong. */
async function batch(command) {
  const cpus = [A, B].map((id, index) => ({
    id: Number(id),
    socket: index,
    core: index,
    node: index,
    l3: index,
  }));
  const folder = scratch({
    ...sysfsOf(cpus),
    ...gpuFiles([B, A]),
    'slurm.conf': 'GresTypes=gpu',
    'gres.conf': 'Name=gpu File=/dev/nvidia[0-1]',
  });
  const cgroups = new SlurmLikeCgroups();
  onTestFinished(() => cgroups.remove());
  const state = join(folder, 'nvml');
  const gpus = [{ users: [] }, { users: [] }];
  writeNvmlState(state, gpus);
  const daemon = await startDaemon({
    config: `topology.sysroot = "${folder}"\nslurm.conf = "${folder}/slurm.conf"\ngpu.nvml_library = "${fakeNvmlLibrary()}"\n${cgroups.config}`,
    env: { FAKE_NVML_STATE: state },
  });
  const variables = { SLURM_LOCALID: 0, SLURM_JOB_GPUS: '0,1', CUDA_VISIBLE_DEVICES: '0,1' };
  const script = `${cgroups.task({ step: 'batch', jobCpus: BOTH }).join}; SLURM_AFFINITY_BIND=auto,ranks ${command}; exit`;
  const child = start('sh', ['-c', script], {
    cwd: scratch(),
    env: { ...LOOPBACK, ...variables, HOME: folder },
  });
  const workers = [];
  let errors = '';
  child.stderr.on('data', (text) => (errors += text));
  createInterface({ input: child.stdout }).on('line', (line) => {
    const [, gpu, pid, helper] = /^worker (\d) (\d+) (\d+)/.exec(line)?.map(Number) ?? [];
    if (gpu === undefined) return;
    workers[gpu] = { pid, helper };
    gpus[gpu] = { busy: 80, users: [{ pid }] };
    writeNvmlState(state, gpus);
  });
  await expect
    .poll(() => workers.filter(Boolean).length === 2 || child.exitCode !== null, {
      timeout: 150_000,
    })
    .toBe(true);
  expect(child.exitCode, errors).toBe(null);
  return { daemon, workers, script: child.pid };
}

describe.runIf(CAN_MAKE_CPUSETS && B)('the workers of', () => {
  test.for([
    ['spawn', 'torch'],
    ['elastic', 'torch'],
    ['lightning', 'lightning'],
    ['ray', 'apps-more'],
  ])('%s are bound beside their GPUs', async ([launcher, prefix], { skip }) => {
    skip(!existsSync(pythonOf(prefix)), `${pythonOf(prefix)} is not installed`);
    const program = join(import.meta.dirname, 'gpu-workers.py');
    const { daemon, workers, script } = await batch(`${pythonOf(prefix)} ${program} ${launcher}`);
    const masks = ({ pid, helper }) => [
      ...new Set([...masksOfThreads(pid).values(), cpusOfProcess(helper)]),
    ];
    await expect.poll(() => workers.map(masks)).toEqual([[B], [A]]);
    expect(cpusOfProcess(script)).toBe(BOTH);

    const job = await daemon.get('/v1/jobs/1');
    const rows = job.steps.flatMap(({ tasks }) => tasks);
    expect(rows.filter(({ rank, note }) => rank !== undefined || note)).toEqual([]);
    const { stdout } = await ctl(['job', 1], daemon);
    for (const [gpu, { pid }] of workers.entries()) {
      expect(rows).toContainEqual(expect.objectContaining({ pid, usesGpus: [pciOf(gpu)] }));
      expect(stdout).toMatch(new RegExp(`${pid} .*${pciOf(gpu)}`));
    }
    expect((await daemon.get('/healthz')).status).toBe('ok');
  });
});
