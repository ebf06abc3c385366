import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CPU_FOLDER, cpusOf, sysfsOf } from '../support/machines.js';
import { ctl, ctlJson } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

const on = (shape, options) => ['--sysroot', scratch(sysfsOf(cpusOf(shape, options)))];

test('topology draws both numberings side by side', async () => {
  expect((await ctl(['topology', ...on('2x2x2'), '--slurm-version', '24.11'])).stdout).toBe(
    `2 packages, 2 NUMA nodes, 4 cores, 8 CPUs
Slurm 24.11: CPUs=8 Sockets=2 CoresPerSocket=2 ThreadsPerCore=2

Package 0, NUMA 0 (1024 MiB), L3 0
  machine   0,4  2,6
  abstract  0-1  2-3
  core      0    1

Package 1, NUMA 1 (1024 MiB), L3 1
  machine   1,5  3,7
  abstract  4-5  6-7
  core      2    3
`,
  );
});

test('the picture fits the terminal', async () => {
  const { stdout } = await ctl(['topology', ...on('2x32x2')], { env: { COLUMNS: 50 } });
  expect(Math.max(...stdout.split('\n').map((line) => line.length))).toBeLessThanOrEqual(50);
  expect(stdout).toContain('63,127');
});

test('translate prints one line, using the node line in slurm.conf', async () => {
  const conf = join(
    scratch({ conf: '\uFEFFNodeName=n[1-2] Sockets=2 CoresPerSocket=2\r\n' }),
    'conf',
  );
  const question = ['translate', ...on('2x2x2'), '--from', 'abstract', '--to', 'machine', '1'];
  expect((await ctl(question)).stdout).toBe('4\n');
  expect((await ctl([...question, '--slurm-conf', conf, '--node', 'n2'])).stdout).toBe('2\n');
  const unknown = await ctl([...question, '--slurm-conf', conf, '--node', 'n3']);
  expect(unknown).toMatchObject({ status: 2, stderr: expect.stringContaining('no node "n3"') });
});

test('plan needs no daemon', async () => {
  const step = ['--cpu-ids', '0,10', '--tasks', 2, '--bind', 'abstract,map_cpu:10,0'];
  expect(await ctlJson(['plan', ...on('2x10x1'), ...step])).toMatchObject({
    tasks: [
      { localId: 0, cpus: '1', gpus: [] },
      { localId: 1, cpus: '0', gpus: [] },
    ],
    findings: [],
    cpuBind: '--cpu-bind=mask_cpu:0x2,0x1',
  });
});

test.each([
  [['--cpus', '0', '-n', 1, '--bind', 'map_cpu:1'], 1, 'outside this step'],
  [['--cpus', '0', '-n', 1, '--bind', 'map_cpu:1*999999999'], 1, 'This would work'],
  [['--cpus', '0-9', '-n', 1, '--bind', 'cores'], 1, 'no machine CPU 4-9'],
  [['--cpus', '0-99999999999', '-n', 1, '--bind', 'cores'], 2, 'past the highest id'],
  [['-n', 1, '--bind', 'cores'], 2, '--cpu-ids'],
  [['--cpus', '0', '-n', 0, '--bind', 'cores'], 2, 'from 1 to'],
  [['--cpus', '0', '-n', 1, '--bind', 'cores', '--slurm-version', 'x'], 2, 'not a Slurm version'],
  [
    ['--cpus', '0', '-n', 1, '--bind', 'cores', '--node-line', 'CPUs=x'],
    2,
    '--node-line: CPUs must',
  ],
])('plan %j exits with %i', async (args, status, message) => {
  const result = await ctl(['plan', ...on('2x2x1'), ...args]);
  expect(result).toEqual({ status, stdout: '', stderr: expect.stringContaining(message) });
});

test('with --json a refusal is JSON too', async () => {
  const refusal = await ctlJson([
    'translate',
    ...on('1x1x1'),
    '--from',
    'core',
    '--to',
    'mask',
    '9',
  ]);
  expect(refusal.code).toBe('no-such-id');
});

test('unreadable input is named', async () => {
  const missing = `${CPU_FOLDER}/cpu1/topology/thread_siblings`;
  const files = sysfsOf(cpusOf('1x2x1'));
  const garbled = scratch({ ...files, [missing]: 'zz' });
  delete files[missing];
  const xml = join(scratch({ 'cut.xml': '<topology><object type="Machine">' }), 'cut.xml');
  for (const [args, named] of [
    [['--sysroot', scratch(files)], missing],
    [['--sysroot', garbled], missing],
    [['--sysroot', scratch()], `${CPU_FOLDER}/online`],
    [['--xml', xml], xml],
    [['--xml', '/nonexistent.xml'], '/nonexistent.xml'],
  ]) {
    expect(await ctl(['topology', ...args])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(named),
    });
  }
});
