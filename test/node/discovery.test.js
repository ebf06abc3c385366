import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { reportTopology } from '../../src/node/slurm/topology-report.ts';
import { driFiles, kfdFiles, machine, numaFiles, pciFiles, pciOf } from '../support/machines.js';

const report = (options) => reportTopology(machine('2x4x1', { order: 'linear', ...options }));

test('a console chip is no GPU, and silent firmware is not "all CPUs"', () => {
  const files = pciFiles('0000:01:00.0', { code: '0x030000', vendor: '0x1002', device: '0x515e' });
  expect(report({ gpus: ['4-7', undefined], files }).gpus).toMatchObject([
    { pci: pciOf(0), cpus: '4-7', localitySource: 'sysfs', uuid: 'GPU-0abc', model: 'NVIDIA A100' },
    { pci: pciOf(1), cpus: null, localitySource: 'unknown' },
  ]);
});

test("the site's word comes first, and gres.conf last", () => {
  const gres = 'Name=gpu File=/dev/nvidia[0-2] Cores=0-3';
  const gpuLocality = { '10:00.0': '6-7', '0000:99:00.0': '0' };
  const { gpus, warnings } = report({ gpus: ['4-7', '4-7', undefined], gres, gpuLocality });
  expect(gpus.map(({ cpus, localitySource }) => `${cpus} ${localitySource}`)).toEqual([
    '6-7 config',
    '4-7 sysfs',
    '0-3 gres.conf',
  ]);
  expect(warnings).toEqual([expect.stringContaining('0000:99:00.0')]);
});

test("a GPU's own memory node is no place for CPUs", () => {
  const { gpus, numaNodes } = report({ gpus: ['0-3'], files: numaFiles(4, '0', 96_000) });
  expect([gpus[0].cpus, numaNodes.at(-1)]).toEqual(['0-3', { id: 4, cpus: '', memoryMiB: 96_000 }]);
});

test("Intel's GPUs are found with both of their files, but not a processor's own graphics", () => {
  const builtIn = pciFiles('0000:00:02.0', { code: '0x030000', vendor: '0x8086' });
  expect(report({ files: { ...builtIn, ...driFiles('intel', ['4-7']) } }).gpus).toMatchObject([
    { vendor: 'intel', cpus: '4-7', file: '/dev/dri/renderD128', cardFile: '/dev/dri/card1' },
  ]);
});

describe('AMD', () => {
  test("partitions take their parent's address and place", () => {
    const { gpus } = report({
      files: kfdFiles([
        { bus: 0x10, node: 1, partitions: 6 },
        { bus: 0x11, node: 0 },
      ]),
      gres: 'AutoDetect=rsmi',
    });
    expect(gpus).toMatchObject([
      {
        pci: pciOf(0),
        cpus: '4-7',
        localitySource: 'kfd',
        slurmIndices: range(6),
        links: { [pciOf(1)]: 1 },
      },
      { pci: pciOf(1), cpus: '0-3', file: '/dev/dri/renderD136', slurmIndices: [6] },
    ]);
    expect(gpus[0].parts.at(-1).files).toEqual(['/dev/dri/renderD133']);
  });

  test('sources that disagree are named', () => {
    const files = {
      ...kfdFiles([{ bus: 0x10, node: 1 }]),
      ...pciFiles(pciOf(0), { code: '0x038000', vendor: '0x1002', device: '0x7408', cpus: '0-3' }),
    };
    expect(report({ files }).warnings).toEqual([
      `GPU ${pciOf(0)}: sysfs puts it near CPU 0-3, kfd near 4-7; using sysfs`,
    ]);
  });
});

test('a broken source costs only its own facts', () => {
  const { sources, gpus } = report({ gpus: ['nonsense'] });
  expect(sources[0]).toMatchObject({
    source: 'pci',
    status: 'failed',
    detail: expect.stringContaining('local_cpulist'),
  });
  expect(gpus).toMatchObject([{ minor: 0, cpus: null }]);
});
