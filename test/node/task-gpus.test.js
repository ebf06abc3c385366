import { describe, expect, test } from 'vitest';
import { gpuVariables } from '../../src/bind/decide/gpu-variables.ts';
import { plan } from '../../src/planner/plan.ts';
import { range } from '../../src/base/collections.ts';
import { visibleGpus } from '../../src/node/slurm/task-gpus.ts';
import { driFiles, kfdFiles, machine, migFiles, pciOf } from '../support/machines.js';

const FOUR = ['0-3', '0-3', '4-7', '4-7'];
const nodeWith = (options) => machine('2x4x1', { order: 'linear', ...options });

/** The task's GPUs, by their places in PCI order. */
function seen(options, variables, underSlurm = true) {
  const places = range(8).map(pciOf);
  const visible = visibleGpus(nodeWith(options), { variables, underSlurm });
  return visible.map(({ gpu }) => places.indexOf(gpu.pci));
}

/** What `auto` tells each task of a step that has the whole node. */
function launches(node, variables, tasks, spec = 'auto') {
  const visible = visibleGpus(node, { variables, underSlurm: true });
  const step = { cpus: node.topology.online, tasks, gpus: visible.map(({ gpu }) => gpu) };
  const planned = plan(node, step, spec);
  return planned.tasks.map(({ localId, cpus }) => {
    const told = gpuVariables({ step, localId, visibleGpus: visible }, planned);
    return { socket: cpus.ids[0] >> 2, ...told.export, unset: told.unset };
  });
}

const bySocket = (tasks) => tasks.toSorted((a, b) => a.socket - b.socket);

describe.each(['Name=gpu File=/dev/nvidia[0-3]', 'AutoDetect=nvidia', 'AutoDetect=nvml'])(
  'CUDA counts by PCI bus, whatever the minor numbers, under %s',
  (gres) => {
    const options = { gpus: FOUR, minors: [2, 3, 0, 1], gres };
    const constrained = { ...options, constrainsDevices: true };

    test('without ConstrainDevices, among all GPUs', () => {
      expect(seen(options, { CUDA_VISIBLE_DEVICES: '3,0' })).toEqual([3, 0]);
    });

    test("with it, among the step's", () => {
      const variables = { CUDA_VISIBLE_DEVICES: '1,0', SLURM_STEP_GPUS: '1,2' };
      expect(seen(constrained, variables)).toEqual(gres.endsWith('nvml') ? [2, 1] : [3, 0]);
    });

    test("with GPUs for each task, among the task's", () => {
      const variables = {
        CUDA_VISIBLE_DEVICES: '0,1',
        SLURM_STEP_GPUS: '0,1',
        SLURMD_TRES_BIND: 'gpu:per_task:2',
      };
      const files = { AFFINITY_GPU_FILES: '/dev/nvidia0,/dev/nvidia3' };
      expect(seen(constrained, { ...variables, ...files })).toEqual([1, 2]);
      expect(seen(constrained, variables)).toEqual([]);
    });

    test('so auto puts each task beside the GPU that it will open', () => {
      const variables = { CUDA_VISIBLE_DEVICES: '0,1,2,3', SLURM_STEP_GPUS: '0,1,2,3' };
      const tasks = launches(nodeWith(constrained), variables, 4, 'auto,one_gpu');
      expect(tasks.map((task) => `${task.CUDA_VISIBLE_DEVICES} ${task.socket}`).sort()).toEqual([
        '0 0',
        '1 0',
        '2 1',
        '3 1',
      ]);
    });
  },
);

test('a list of GPUs that a job inherited from another decides nothing', () => {
  const node = nodeWith({
    gpus: FOUR,
    gres: 'Name=gpu File=/dev/nvidia[0-3]',
    constrainsDevices: true,
  });
  const ofStep = (variables, isInScript) =>
    visibleGpus(node, {
      variables: { CUDA_VISIBLE_DEVICES: '0', ...variables },
      underSlurm: true,
      isInScript,
    }).map(({ gpu }) => gpu.pci);
  const both = { SLURM_JOB_GPUS: '3', SLURM_STEP_GPUS: '1' };
  expect(ofStep(both, true)).toEqual([pciOf(3)]);
  expect(ofStep({ ...both, SLURM_EXTERNAL_LAUNCHER: '1' }, false)).toEqual([pciOf(3)]);
  expect(ofStep(both, false)).toEqual([pciOf(1)]);
  expect(ofStep({ SLURM_STEP_GPUS: '1' }, true)).toEqual([]);
  expect(ofStep({ SLURM_JOB_GPUS: '3' }, false)).toEqual([]);
});

test('a UUID names a GPU; no list means none under Slurm, and all outside it', () => {
  const options = { gpus: FOUR, minors: [2, 3, 0, 1] };
  expect(seen(options, { CUDA_VISIBLE_DEVICES: 'GPU-2abc' })).toEqual([2]);
  expect(seen(options, {})).toEqual([]);
  expect(seen(options, {}, false)).toEqual([0, 1, 2, 3]);
  expect(seen(options, { CUDA_VISIBLE_DEVICES: '3,0' }, false)).toEqual([3, 0]);
});

describe('CUDA counts the fastest first', () => {
  const BY_BUS = { CUDA_DEVICE_ORDER: 'PCI_BUS_ID' };
  const site = (gres, models) => ({
    gpus: FOUR,
    models,
    gres: 'AutoDetect=nvml',
    nodeLine: `CPUs=8 Gres=${gres}`,
  });

  test.each([false, true])(
    'so a display card comes last (ConstrainDevices: %s)',
    (constrainsDevices) => {
      const options = { ...site('gpu:a100:3', ['NVIDIA T400']), constrainsDevices };
      const variables = { CUDA_VISIBLE_DEVICES: '0,1,2', SLURM_STEP_GPUS: '0,1,2' };
      expect(seen(options, variables)).toEqual([1, 2, 3]);
      expect(seen(options, { ...variables, ...BY_BUS })).toEqual([0, 1, 2]);
    },
  );

  test('and we do not guess which of two models that is', () => {
    const options = site('gpu:a100:2,gpu:v100:2', ['Tesla V100', 'Tesla V100']);
    const variables = { CUDA_VISIBLE_DEVICES: '0,1', SLURM_STEP_GPUS: '2,3' };
    expect(seen(options, variables)).toEqual([]);
    expect(seen(options, { ...variables, ...BY_BUS })).toEqual([0, 1]);
    expect(seen({ ...options, constrainsDevices: true }, variables)).toEqual([2, 3]);
  });
});

test('on a dynamic node with no gres.conf, the GPUs are found', () => {
  const options = { gpus: FOUR, slurmConf: 'GresTypes=gpu', constrainsDevices: true };
  expect(seen(options, { CUDA_VISIBLE_DEVICES: '0', SLURM_STEP_GPUS: '2' })).toEqual([2]);
});

describe('AMD', () => {
  const files = kfdFiles([
    { bus: 0x10, node: 1, partitions: 2 },
    { bus: 0x11, node: 0, partitions: 2 },
  ]);
  const options = { files, gres: 'AutoDetect=full' };

  test('each partition has a number', () => {
    expect(seen(options, { ROCR_VISIBLE_DEVICES: '1,2' })).toEqual([0, 1]);
    expect(seen(options, {}, false)).toEqual([0, 0, 1, 1]);
  });

  test.each([
    [{ HIP_VISIBLE_DEVICES: '2' }, [1]],
    [{ CUDA_VISIBLE_DEVICES: '2,0' }, [1, 0]],
    [{ HIP_VISIBLE_DEVICES: '0', CUDA_VISIBLE_DEVICES: '2' }, [0]],
    [{ ROCR_VISIBLE_DEVICES: '1,2', HIP_VISIBLE_DEVICES: '1' }, [1]],
    [{ ROCR_VISIBLE_DEVICES: '2,1', CUDA_VISIBLE_DEVICES: '0' }, [1]],
    [{ ROCR_VISIBLE_DEVICES: '1', HIP_VISIBLE_DEVICES: '1' }, []],
    [{ ROCR_VISIBLE_DEVICES: '2', HIP_VISIBLE_DEVICES: '' }, [1]],
  ])("HIP's list counts what ROCr's leaves: %j", (variables, expected) => {
    expect(seen(options, variables)).toEqual(expected);
  });

  test("auto orders HIP's list where there is one, and leaves ROCr's alone", () => {
    const variables = { ROCR_VISIBLE_DEVICES: '1,2', HIP_VISIBLE_DEVICES: '0,1' };
    expect(bySocket(launches(nodeWith(options), variables, 2, 'auto,one_gpu'))).toEqual([
      { socket: 0, AFFINITY_GPUS: pciOf(1), HIP_VISIBLE_DEVICES: '1', unset: [] },
      { socket: 1, AFFINITY_GPUS: pciOf(0), HIP_VISIBLE_DEVICES: '0', unset: [] },
    ]);
  });

  test("a task that was given a later partition is on that partition's GPU", () => {
    const variables = {
      ROCR_VISIBLE_DEVICES: '0',
      SLURMD_TRES_BIND: 'gres/gpu:per_task:1',
      AFFINITY_GPU_FILES: '/dev/dri/renderD137',
    };
    expect(seen({ ...options, constrainsDevices: true }, variables)).toEqual([1]);
  });

  test('auto lists them in task order, in one variable only', () => {
    const variables = { ROCR_VISIBLE_DEVICES: '1,2', CUDA_VISIBLE_DEVICES: '1,2' };
    const unset = ['CUDA_VISIBLE_DEVICES', 'GPU_DEVICE_ORDINAL'];
    const tasks = launches(nodeWith(options), variables, 2);
    const list = tasks.map(({ socket }) => (socket === 0 ? 2 : 1)).join();
    expect(bySocket(tasks)).toEqual([
      { socket: 0, AFFINITY_GPUS: pciOf(1), ROCR_VISIBLE_DEVICES: list, unset },
      { socket: 1, AFFINITY_GPUS: pciOf(0), ROCR_VISIBLE_DEVICES: list, unset },
    ]);
  });
});

describe('Intel', () => {
  const options = {
    files: driFiles('intel', ['4-7', '0-3']),
    gres: 'Name=gpu File=/dev/dri/card[1-2]',
  };
  // Slurm sets every vendor's variable, unless gres.conf has Flags.
  const variables = {
    ZE_AFFINITY_MASK: '0,1',
    ROCR_VISIBLE_DEVICES: '0,1',
    CUDA_VISIBLE_DEVICES: '0,1',
  };

  test('a mask has no order, and may name tiles', () => {
    expect(seen(options, { ZE_AFFINITY_MASK: '1.1,0.0' })).toEqual([0, 1]);
    expect(seen(options, { ...variables, ZE_FLAT_DEVICE_HIERARCHY: 'FLAT' })).toEqual([0, 1]);
  });

  test.each([
    [undefined, '1,2', [0, 1]],
    ['FLAT', '0,1', [0, 0]],
    ['COMBINED', '3', [1]],
    ['COMPOSITE', '1', [1]],
    ['COMPOSITE', '0.1', [0]],
    [undefined, '1.0', []],
  ])('with two stacks and the hierarchy %s, the mask %s means %j', (hierarchy, mask, expected) => {
    const ids = [0, 1].map((gpu) => [`sys/bus/pci/devices/${pciOf(gpu)}/device`, '0x0bd5']);
    const files = { ...options.files, ...Object.fromEntries(ids) };
    const told = { ZE_AFFINITY_MASK: mask, ZE_FLAT_DEVICE_HIERARCHY: hierarchy };
    expect(seen({ ...options, files }, told)).toEqual(expected);
  });

  test('one_gpu narrows the mask', () => {
    expect(bySocket(launches(nodeWith(options), variables, 2, 'auto,one_gpu'))).toEqual([
      { socket: 0, AFFINITY_GPUS: pciOf(1), ZE_AFFINITY_MASK: '1', unset: [] },
      { socket: 1, AFFINITY_GPUS: pciOf(0), ZE_AFFINITY_MASK: '0', unset: [] },
    ]);
  });

  test('otherwise the tasks go to the GPUs, which cannot be reordered', () => {
    expect(launches(nodeWith(options), variables, 2)).toEqual([
      { socket: 1, AFFINITY_GPUS: pciOf(0), ZE_AFFINITY_MASK: '0,1', unset: [] },
      { socket: 0, AFFINITY_GPUS: pciOf(1), ZE_AFFINITY_MASK: '0,1', unset: [] },
    ]);
  });
});

describe('MIG', () => {
  const files = {
    ...migFiles(0, { 1: 12, 2: 21 }),
    ...migFiles(1, { 1: 30, 2: 39 }),
  };
  files['proc/driver/nvidia-caps/mig-minors'] +=
    `\n${migFiles(0, { 1: 12, 2: 21 })['proc/driver/nvidia-caps/mig-minors']}`;
  const node = nodeWith({ gpus: ['4-7', '0-3'], files, gres: 'AutoDetect=nvml' });
  // Only NVML knows the instances' UUIDs.
  node.devices.gpus.forEach(({ parts }, gpu) =>
    parts.forEach((part, instance) => (part.uuid = `MIG-${gpu}-${instance}`)),
  );
  const ALL = ['MIG-0-0', 'MIG-0-1', 'MIG-1-0', 'MIG-1-1'];

  test("each task's own instance comes first, and is near", () => {
    const tasks = launches(node, { CUDA_VISIBLE_DEVICES: ALL.join() }, 4);
    const lists = tasks.map((task) => task.CUDA_VISIBLE_DEVICES.split(','));
    expect(lists.map(([first]) => first).sort()).toEqual(ALL);
    expect(lists.map((list) => list.toSorted())).toEqual(Array(4).fill(ALL));
    expect(tasks.map(({ socket }) => socket)).toEqual(lists.map(([first]) => 1 - first[4]));
  });

  test('with one_gpu it is alone', () => {
    const tasks = launches(node, { CUDA_VISIBLE_DEVICES: ALL.join() }, 4, 'auto,one_gpu');
    expect(tasks.map((task) => task.CUDA_VISIBLE_DEVICES).sort()).toEqual(ALL);
  });

  test('a list of numbers stays as Slurm made it', () => {
    const tasks = launches(node, { CUDA_VISIBLE_DEVICES: '0,1,2,3' }, 4);
    expect(tasks.map((task) => task.CUDA_VISIBLE_DEVICES)).toEqual(Array(4).fill('0,1,2,3'));
  });
});
