// Four GH200 modules. Each GPU adds eight NUMA nodes with no CPUs: its memory, and seven that stay
// empty until MIG divides it.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { localMemory, deviceMemory } from '../../src/node/topology/topology.ts';
import { filesOf, ids, numaFiles, pciOf, sysfsMask, topologyFrom } from '../support/machines.js';
import { ctlJson, HOOK } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

const [HOST_MIB, GPU_MIB] = [120_000, 97_280];
const coresOf = (module) => `${72 * module}-${72 * module + 71}`;

const FILES = Object.assign(
  filesOf('4x72x1', {
    order: 'linear',
    gpus: range(4).map(coresOf),
    models: Array(4).fill('NVIDIA GH200 120GB'),
  }),
  ...range(4).map((node) => numaFiles(node, sysfsMask(ids(coresOf(node))), HOST_MIB)),
  ...range(32).map((index) => numaFiles(4 + index, '00000000', index % 8 === 0 ? GPU_MIB : 0)),
);

test('auto gives each task the cores of its own module, on the whole node and on a share', async () => {
  const plan = async (...options) => {
    const args = ['plan', '--sysroot', scratch(FILES), '--bind', 'auto,mem_local', ...options];
    const { tasks, findings, detail } = await ctlJson(args);
    expect(findings, detail).toEqual([]);
    return tasks.map(({ cpus, gpus }) => [cpus, gpus]);
  };
  const gpus = (...modules) => ['--gpus', modules.map(pciOf).join()];
  expect(await plan('-n', 4, '--cpus', '0-287', ...gpus(0, 1, 2, 3))).toEqual(
    range(4).map((module) => [coresOf(module), [pciOf(module)]]),
  );
  expect(await plan('-n', 2, '--cpus', '72-79,216-223', ...gpus(1, 3))).toEqual([
    ['72-79', [pciOf(1)]],
    ['216-223', [pciOf(3)]],
  ]);
});

test("a task's memory is its module's, and the GPUs' own is never shut out", () => {
  const topology = topologyFrom(FILES);
  expect(String(localMemory(topology, ids(coresOf(2))))).toBe('2');
  expect(String(deviceMemory(topology))).toBe('4,12,20,28');
});

test("check passes a right line, and mends a wrong one with the CPUs' memory alone", async () => {
  const check = async (line) => {
    const gres = range(4).map((gpu) => `Name=gpu File=/dev/nvidia${gpu} Cores=${coresOf(gpu)}`);
    const folder = scratch({
      'slurm.conf': `TaskProlog=${HOOK}\nTaskPlugin=task/affinity,task/cgroup\nSelectType=select/cons_tres\nGresTypes=gpu\nNodeName=n1 ${line} Gres=gpu:4`,
      'cgroup.conf': 'ConstrainCores=yes\nConstrainDevices=yes',
      'gres.conf': gres.join('\n'),
    });
    const site = ['--slurm-conf', join(folder, 'slurm.conf'), '--slurm-version', '24.11'];
    return (await ctlJson(['check', '--sysroot', scratch(FILES), '--node', 'n1', ...site]))
      .findings;
  };
  const right = 'Sockets=4 CoresPerSocket=72 ThreadsPerCore=1';
  expect(await check(`${right} RealMemory=460000`)).toEqual([]);

  const [sockets] = await check('Sockets=36 CoresPerSocket=8 ThreadsPerCore=1 RealMemory=460000');
  expect(sockets).toMatchObject({
    code: 'node-line-mismatch',
    fix: expect.stringContaining('SocketsPerBoard=4 CoresPerSocket=72'),
  });
  const [memory] = await check(`${right} RealMemory=900000`);
  const mended = Number(/RealMemory=(\d+)/.exec(memory.fix)[1]);
  expect(mended).toBeGreaterThan(0.9 * 4 * HOST_MIB);
  expect(mended).toBeLessThanOrEqual(4 * HOST_MIB);
});
