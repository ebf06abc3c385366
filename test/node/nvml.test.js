import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { CAN_MAKE_CPUSETS, SlurmLikeCgroups } from '../support/cgroups.js';
import { fakeNvmlLibrary, writeNvmlState } from '../support/fake-nvml.js';
import { filesOf, pciFiles } from '../support/machines.js';
import {
  A,
  execute,
  HOOKED_TASK,
  reportedCpus,
  start,
  startDaemon,
  taskVariables,
} from '../support/programs.js';
import { scratch } from '../support/scratch.js';

const FAKE = fakeNvmlLibrary();

const [FIRST, SECOND, THIRD] = ['0000:1a:00.0', '0000:1b:00.0', '0000:1c:00.0'];
const MIG_MINORS =
  'gpu1/gi7/access 75\ngpu1/gi7/ci0/access 76\ngpu1/gi9/access 93\ngpu1/gi9/ci0/access 94\ngpu2/gi7/access 1';

async function topologyWith(library, fault = '', more = '') {
  const files = { ...pciFiles(SECOND, {}), 'proc/driver/nvidia-caps/mig-minors': MIG_MINORS };
  const sysroot = scratch(filesOf('2x4x1', { order: 'linear', files }));
  const config = `topology.sysroot = "${sysroot}"\ngpu.nvml_library = "${library}"\n${more}`;
  const daemon = await startDaemon({ config, env: { FAKE_NVML: fault } });
  await expect.poll(() => daemon.log.map(({ msg }) => msg)).toContain('read the GPUs');
  const { gpus, sources } = await daemon.get('/v1/topology');
  return { gpus, nvml: sources.at(-1), health: await daemon.get('/healthz') };
}

test('reads identity, locality, links and MIG instances', async () => {
  const { gpus, nvml } = await topologyWith(FAKE);
  expect(nvml).toEqual({ source: 'nvml', status: 'ok' });
  expect(gpus).toMatchObject([
    { pci: FIRST, uuid: 'GPU-0', nvmlIndex: 0, minor: 2, cpus: '0-3', links: { [SECOND]: 2 } },
    {
      pci: SECOND,
      nvmlIndex: 1,
      minor: 0,
      cpus: '4-7',
      localitySource: 'nvml',
      commonAncestors: { [FIRST]: 'system', [THIRD]: 'switch' },
    },
    { pci: THIRD, file: '/dev/nvidia1', links: {} },
  ]);
  const caps = (...numbers) => numbers.map((number) => `/dev/nvidia-caps/nvidia-cap${number}`);
  expect(gpus[2].parts).toEqual([
    { uuid: 'MIG-100', profile: '1g.5gb', files: caps(75, 76) },
    { uuid: 'MIG-102', profile: '1g.5gb', files: caps(93, 94) },
  ]);
});

test.each([
  ['/nonexistent.so', '', 'no-library', 1],
  [FAKE, 'no-driver', 'no-driver', 1],
  [FAKE, 'crash', 'failed', 1],
  [FAKE, 'hang', 'timeout', 1],
  [FAKE, 'lost', 'degraded', 3],
])('%#: a fault gives its status, and all else works', async (library, fault, status, found) => {
  const { gpus, nvml, health } = await topologyWith(
    library,
    fault,
    fault === 'hang' ? 'gpu.nvml_timeout = 1' : '',
  );
  expect([nvml.status, gpus.length, health.status]).toEqual([status, found, 'degraded']);
});

test('tasks are bound, and the daemon stops, while NVML hangs', async () => {
  const config = `gpu.nvml_library = "${FAKE}"\ngpu.nvml_timeout = 3600`;
  const daemon = await startDaemon({ config, env: { FAKE_NVML: 'hang' } });
  const env = { ...daemon.env, ...taskVariables(`map_cpu:${A}`) };
  expect(reportedCpus((await execute('sh', ['-c', HOOKED_TASK], { env })).stdout)).toEqual([A]);
  expect(await daemon.stop()).toBe(0);
});

/** A folder with NVIDIA's nvml.h and stub, such as conda-forge's cuda-nvml-dev. */
const { NVML_PREFIX } = process.env;
const inPrefix = (...paths) => paths.map((path) => join(NVML_PREFIX, path)).find(existsSync);

test.runIf(NVML_PREFIX)("our declarations agree with NVIDIA's header", async () => {
  const include = join(inPrefix('include/nvml.h', 'targets/x86_64-linux/include/nvml.h'), '..');
  const source = join(import.meta.dirname, 'nvml-abi.cc');
  expect(
    await execute('c++', ['-std=c++17', '-fsyntax-only', '-isystem', include, source]),
  ).toMatchObject({ status: 0, stderr: '' });
});

test.runIf(NVML_PREFIX)("NVIDIA's stub is a library without a driver", async () => {
  const stub = inPrefix(
    'lib/stubs/libnvidia-ml.so',
    'targets/x86_64-linux/lib/stubs/libnvidia-ml.so',
  );
  expect((await topologyWith(stub)).nvml.status).toBe('no-driver');
});

test.runIf(CAN_MAKE_CPUSETS)(
  "a driver that hangs over a job's GPU shows in the health",
  async () => {
    const cgroups = new SlurmLikeCgroups();
    onTestFinished(() => cgroups.remove());
    const folder = scratch({
      'slurm.conf': 'GresTypes=gpu',
      'gres.conf': 'Name=gpu File=/dev/nvidia0',
    });
    const state = join(folder, 'nvml');
    writeNvmlState(state, [{}]);
    const daemon = await startDaemon({
      config: `slurm.conf = "${folder}/slurm.conf"\ngpu.nvml_library = "${FAKE}"\ngpu.nvml_timeout = 2\n${cgroups.config}`,
      env: { FAKE_NVML_STATE: state },
    });
    const script = `${cgroups.task({ step: 'batch' }).join}; exec sleep 600`;
    start('sh', ['-c', script], { env: { SLURM_JOB_GPUS: '0' } });
    await expect
      .poll(() => daemon.get('/metrics'))
      .toMatch(/^affinityd_job_idle_gpu_seconds_total\S+ [\d.]+$/m);
    writeNvmlState(state, [{}], 'hang');
    await expect
      .poll(async () => JSON.stringify(await daemon.get('/healthz')), { timeout: 30_000 })
      .toMatch(/degraded.*the GPUs' use: no answer within 2 s/);
    expect(await daemon.stop()).toBe(0);
  },
);
