import { describe, expect, test } from 'vitest';
import { range } from '../../src/collections.ts';
import { visibleGpus } from '../../src/slurm/task-gpus.ts';
import { reportTopology } from '../../src/slurm/topology-report.ts';
import { kfdFiles, machine, numaFiles, pciFiles, pciOf } from '../support/machines.js';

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

describe('where minor numbers do not follow PCI order', () => {
  const node = (options) =>
    machine('2x4x1', { gpus: Array(4).fill('0-3'), minors: [2, 3, 0, 1], ...options });
  const seenBy = (options, variables, underSlurm = true) =>
    visibleGpus(node(options), { variables, underSlurm }).map(({ gpu }) => gpu.pci);
  const byFile = 'Name=gpu File=/dev/nvidia[0-3]';

  test.each([
    [byFile, [2, 3, 0, 1]],
    ['AutoDetect=nvidia', [2, 3, 0, 1]],
    ['AutoDetect=nvml', [0, 1, 2, 3]],
  ])("Slurm's IDX under %s", (gres, indices) => {
    expect(node({ gres }).devices.gpus.flatMap((gpu) => gpu.slurmIndices)).toEqual(indices);
  });

  test.each([
    ['without ConstrainDevices', false, { CUDA_VISIBLE_DEVICES: '3,0' }, [1, 2]],
    ['with it', true, { CUDA_VISIBLE_DEVICES: '1,0', SLURM_STEP_GPUS: '0,3' }, [1, 2]],
    [
      'with a GPU for each task',
      true,
      {
        CUDA_VISIBLE_DEVICES: '0',
        SLURM_STEP_GPUS: '0',
        SLURMD_TRES_BIND: 'gpu:per_task:1',
        AFFINITY_GPU_FILES: '/dev/nvidia3',
      },
      [1],
    ],
    [
      'as unknown, where the hook did not look',
      true,
      { CUDA_VISIBLE_DEVICES: '0', SLURM_STEP_GPUS: '0', SLURMD_TRES_BIND: 'gres/gpu:closest' },
      [],
    ],
    ['by UUID', true, { CUDA_VISIBLE_DEVICES: 'GPU-2abc' }, [2]],
    ['as none', true, {}, []],
  ])("a task's GPUs are found %s", (_, constrainsDevices, variables, expected) => {
    expect(seenBy({ gres: byFile, constrainsDevices }, variables)).toEqual(expected.map(pciOf));
  });

  test('outside Slurm, a CUDA ordinal counts in PCI order', () => {
    expect(seenBy({}, { CUDA_VISIBLE_DEVICES: '3,0' }, false)).toEqual([pciOf(3), pciOf(0)]);
  });
});
