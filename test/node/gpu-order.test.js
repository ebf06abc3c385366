import { describe, expect, test } from 'vitest';
import { driFiles, kfdFiles, machine, migFiles } from '../support/machines.js';

const FOUR = ['0-3', '0-3', '4-7', '4-7'];
const LINE = 'Sockets=2 CoresPerSocket=4';

/** Each GPU's indices, in PCI order. */
function indices({ line, ...options }) {
  const nodeLine = line === undefined ? undefined : `${LINE} ${line}`;
  const { devices } = machine('2x4x1', { order: 'linear', gpus: FOUR, nodeLine, ...options });
  return devices.gpus.map(({ slurmIndices }) => slurmIndices.join('+') || '-').join(' ');
}

test.each([
  ['Name=gpu File=/dev/nvidia[0-3]', '2 3 0 1'],
  ['AutoDetect=nvidia', '2 3 0 1'],
  ['AutoDetect=nvml', '0 1 2 3'],
  ['AutoDetect=full', '0 1 2 3'],
  ['AutoDetect=rsmi', '- - - -'],
])("where minor numbers do not follow PCI order, Slurm's IDX under %s is %s", (gres, expected) => {
  expect(indices({ gres, minors: [2, 3, 0, 1] })).toBe(expected);
});

describe('without AutoDetect', () => {
  const gres = 'Name=gpu Type=V100 File=/dev/nvidia[0-1]\nName=gpu Type=a100 File=/dev/nvidia[2-3]';
  test.each([
    ['Gres=gpu:a100:2,gpu:v100:2', '2 3 0 1'],
    ['Gres=gpu:v100:2,mps:100,gpu:a100:2', '0 1 2 3'],
    ['Gres=gpu:a100:1,gpu:v100:2', '1 2 0 -'],
    ['Gres=gpu:a100:2', '- - 0 1'],
    ['Gres=gpu:3', '0 1 2 -'],
    [undefined, '0 1 2 3'],
  ])('the node line decides: %s gives %s', (line, expected) => {
    expect(indices({ gres, line })).toBe(expected);
  });
});

describe('under AutoDetect', () => {
  const models = [
    'NVIDIA T400 4GB',
    'NVIDIA A100-SXM4-40GB',
    'NVIDIA A10',
    'NVIDIA A100-SXM4-40GB',
  ];
  test.each([
    ['Gres=gpu:a100:2', '', '- 0 - 1'],
    ['Gres=gpu:a10:1,gpu:a100:2', '', '- 0 1 2'],
    ['Gres=gpu:3', 'Name=gpu File=/dev/nvidia[1-3]', '- 0 1 2'],
    // With no type, Slurm takes the first files, whatever they are.
    ['Gres=gpu:3', '', '0 1 2 -'],
    ['Gres=gpu:h100:4', '', '- - - -'],
  ])('a card that is dropped does not count: %s %s gives %s', (line, more, expected) => {
    expect(indices({ gres: `AutoDetect=nvml\n${more}`, line, models })).toBe(expected);
  });

  test.each([
    ['24.11', '2+3 0 1'],
    ['22.05', '0+1 2 3'],
  ])('Slurm %s gives MIG instances and whole GPUs %s', (version, expected) => {
    const options = { gpus: FOUR.slice(1), files: migFiles(0, { 1: 12, 2: 21 }), version };
    const line = 'Gres=gpu:a100:2,gpu:3g.20gb:2';
    expect(indices({ gres: 'AutoDetect=nvml', line, ...options })).toBe(expected);
  });

  const amd = kfdFiles([
    { bus: 0x10, node: 0, partitions: 2 },
    { bus: 0x11, node: 1 },
  ]);
  test.each([
    ['full', 'Gres=gpu:mi300x:3', amd, '0+1 2'],
    ['rsmi', 'Gres=gpu:3', amd, '0+1 2'],
    ['full', 'Gres=gpu:2', driFiles('intel', ['0-3', '4-7']), '0 1'],
    ['oneapi', 'Gres=gpu:max_1100:2', driFiles('intel', ['0-3', '4-7']), '0 1'],
  ])("%s finds other vendors' GPUs for %s", (mode, line, files, expected) => {
    expect(indices({ gres: `AutoDetect=${mode}`, line, gpus: [], files })).toBe(expected);
  });
});

test('gres.conf may name a GPU by its card', () => {
  const files = driFiles('amd', ['0-3', '4-7']);
  expect(indices({ gres: 'Name=gpu File=/dev/dri/card[2,1]', gpus: [], files })).toBe('1 0');
});

test.each([
  ['a dynamic node', undefined, '0 1 2 3'],
  ['a node line with GPUs', 'Gres=gpu:4', '0 1 2 3'],
  ['a node line without', '', '- - - -'],
])('with no gres.conf, %s gives %s', (_, line, expected) => {
  expect(indices({ slurmConf: 'GresTypes=gpu', line })).toBe(expected);
});

test.each([
  ['Name=gpu File=/dev/dri/renderD128', 'amd'],
  ['Name=gpu File=/dev/dri/renderD128 Flags=intel_gpu_env', 'intel'],
  ['AutoDetect=oneapi\nName=gpu File=/dev/dri/renderD128', 'intel'],
])('a GPU known only from %j is from %s', (gres, vendor) => {
  expect(machine('1x2x1', { gres }).devices.gpus).toMatchObject([{ vendor, slurmIndices: [0] }]);
});
