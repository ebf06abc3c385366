import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { systemError } from '../support/fake-kernel.js';
import { ALICE, BOB, fakeNode } from '../support/fake-node.js';
import { filesOf, gpuFiles, numaFiles, pciFiles } from '../support/machines.js';

const GPUS = {
  gpus: ['0-3', '4-7'],
  slurm: { 'gres.conf': 'Name=gpu File=/dev/nvidia[0-1]' },
};

describe('who may bind what', () => {
  const request = (pid) => ({ pid, spec: 'map_cpu:1', localId: 0 });

  test.each([
    ["another user's process", { uid: BOB }],
    ['a process that has taken another effective uid', { effectiveUid: 0 }],
    ['a process whose real uid is not the same', { uid: BOB, effectiveUid: ALICE }],
    ["the user's own process in another step", { step: 1 }],
  ])('%s is refused', async (_, other) => {
    const node = await fakeNode();
    const [own, { pid }] = [node.spawnTask(), node.spawnTask({ task: 1, ...other })];
    expect(await node.call(own.pid, request(pid))).toMatchObject({ code: 'forbidden' });
    expect(node.kernel.cpusOf(pid)).toBe('0-7');
  });

  test("a caller whose pid has gone to another user's process is not believed", async () => {
    const node = await fakeNode();
    const { pid } = node.spawnTask();
    const caller = { uid: ALICE, process: { uid: ALICE, effectiveUid: BOB } };
    expect(await node.call(pid, request(pid), caller)).toMatchObject({ code: 'caller-gone' });
  });

  test('a fenced task that asks again can only ask for less', async () => {
    const node = await fakeNode();
    const { pid, cgroup } = await node.launch({ spec: 'mask_cpu:0x3' });
    const again = (spec) => node.call(pid, { pid, spec, localId: 0 });
    expect(await again('map_cpu:5')).toMatchObject({ code: 'outside-allocation' });
    expect((await again('none')).outcome.cpus).toBe('0-1');
    expect(node.kernel.cpusetOf(cgroup)).toBe('0-1');
  });

  test('a fenced task cannot have its sibling put outside the fence', async () => {
    const node = await fakeNode();
    const fenced = await node.launch({ spec: 'mask_cpu:0x3' });
    const { pid } = node.spawnTask({ task: 1 });
    const asked = { pid, spec: 'map_cpu:5', localId: 1 };
    expect(await node.call(fenced.pid, asked)).toMatchObject({ code: 'outside-allocation' });
  });

  test.each(['repair', 'observe'])(
    'a process inside a %s task stays inside its CPUs',
    async (hold) => {
      const node = await fakeNode();
      const task = await node.launch({ spec: `${hold},mask_cpu:0xc` });
      const run = node.kernel.spawn({ parent: task.pid });
      const pid = node.kernel.spawn({ parent: run });
      const ask = (spec) => node.call(run, { pid, spec, localId: 1, tasks: 2 });
      expect(await ask('map_cpu:7')).toMatchObject({ code: 'outside-allocation' });
      expect((await ask('auto')).outcome.cpus).toBe('3');
    },
  );

  test('an unwritten cpuset is not the whole node', async () => {
    const node = await fakeNode();
    const place = { jobCpus: '', cpus: '2-3' };
    expect(await node.launch({ ...place, spec: 'map_cpu:5' })).toMatchObject({
      code: 'outside-allocation',
    });
    expect(await node.launch({ ...place, step: 1, spec: 'auto' })).toMatchObject({
      code: 'allocation-unknown',
    });
    expect((await node.launch({ ...place, step: 2, spec: 'map_cpu:3' })).outcome.cpus).toBe('3');
  });
});

describe('a binding that fails leaves the task as it was', () => {
  async function interfered(spec, call, interfere, caller) {
    const node = await fakeNode();
    node.kernel.before = (name, ...args) => {
      if (name !== call) return;
      node.kernel.before = () => {};
      interfere(node.kernel, ...args);
    };
    const task = await node.launch({ spec }, caller);
    await node.pass(5);
    const [{ tasks }] = (await node.job()).steps;
    expect([tasks[0].intended, node.kernel.cpusOf(task.pid)]).toEqual([undefined, '0-7']);
    expect(node.kernel.cpusetOf(task.cgroup)).toBe('0-7');
    return task;
  }

  test('where the kernel refuses the mask', async () => {
    const task = await interfered('map_cpu:1', 'setAffinity', () => {
      throw systemError('EPERM');
    });
    expect(task).toMatchObject({ result: 'failed', code: 'kernel-refused' });
  });

  test('where the kernel grants less than was asked, without an error', async () => {
    const node = await fakeNode();
    const { pid } = node.spawnTask();
    const { setAffinity } = node.kernel;
    node.kernel.setAffinity = (tid, cpus) =>
      setAffinity.call(
        node.kernel,
        tid,
        cpus.filter((cpu) => cpu !== 0),
      );
    const { error } = await node.call(pid, { pid, spec: 'repair,mask_cpu:0x3', localId: 0 });
    expect(error.message).toContain('asked for CPU 0-1 and got 1');
  });

  test.each(['write', 'setAffinity'])('where the caller gives up during the %s', async (call) => {
    let isGone = false;
    const caller = { hungUp: () => isGone };
    const task = await interfered('map_cpu:1', call, () => (isGone = true), caller);
    expect(task.code).toBe('caller-gone');
  });

  test('and under the intent that it had before', async () => {
    const node = await fakeNode();
    const { pid } = await node.launch({ spec: 'repair,mask_cpu:0x3' });
    node.kernel.before = (name) => {
      if (name === 'write') throw systemError('EBUSY');
    };
    await node.call(pid, { pid, spec: 'map_cpu:1', localId: 0 });
    expect((await node.job()).steps[0].tasks).toMatchObject([{ intended: '0-1', hold: 'repair' }]);
  });
});

describe('plans', () => {
  test('follow a change to the node', async () => {
    const node = await fakeNode({ order: 'interleaved' });
    const launch = async (step) =>
      (await node.launch({ step, spec: 'abstract,map_cpu:1' })).outcome.cpus;
    expect(await launch(0)).toBe('2');
    node.writeFiles(filesOf('2x4x1', { order: 'linear' }));
    await node.reload();
    expect(await launch(1)).toBe('1');
  });

  test('wait for all of the GPUs that Slurm has paired with the tasks', async () => {
    const node = await fakeNode(GPUS);
    const tasks = ['1', '0'].map((gpu, task) => {
      const env = { SLURMD_TRES_BIND: 'gpu:per_task:1', CUDA_VISIBLE_DEVICES: gpu };
      return node.launch({ spec: 'auto', task, tasks: 2, env });
    });
    expect((await Promise.all(tasks)).map(({ outcome }) => outcome.cpus)).toEqual(['4-7', '0-3']);
  });

  test('use a GPU, a link and a memory node that came up a moment ago', async () => {
    const port = 'sys/bus/pci/devices/0000:50:00.0/infiniband/mlx5_0/ports/1/state';
    const files = {
      ...pciFiles('0000:50:00.0', { code: '0x020700', cpus: '4-7' }),
      [port]: '1: DOWN',
    };
    const node = await fakeNode({ files, slurm: GPUS.slurm });
    const ask = async (step) => {
      const env = { CUDA_VISIBLE_DEVICES: '1' };
      return (await node.launch({ step, spec: 'auto', env: { ...env, SLURM_CPUS_PER_TASK: '2' } }))
        .outcome.export;
    };
    expect(await ask(0)).not.toHaveProperty('AFFINITY_NIC');
    node.writeFiles({ [port]: '4: ACTIVE', ...gpuFiles(GPUS.gpus), ...numaFiles(4, '0', 0) });
    expect(await ask(1)).toMatchObject({ AFFINITY_NIC: 'mlx5_0', AFFINITY_GPUS: '0000:11:00.0' });
    node.writeFiles(numaFiles(4, '0', 96_000));
    await ask(2);
    expect(node.services.node.view.topology.numaNodes.at(-1)).toMatchObject({
      id: 4,
      memoryMiB: 96_000,
    });
  });
});

describe('what is told of a launch that bound nothing', () => {
  const launchAll = (node, options) =>
    Promise.all(range(8).map((task) => node.launch({ task, tasks: 8, ...options })));

  test('a refused step gets one warning, with its job, step and user, and a trace', async () => {
    const node = await fakeNode();
    await launchAll(node, { job: 7, step: 3, spec: 'map_cpu:77' });
    node.endJob(7);
    await node.pass(3);
    expect(node.lines('request refused')).toMatchObject([
      { level: 'warn', job: '7', step: '3', uid: ALICE, code: 'outside-allocation' },
    ]);
    const { tasks } = (await node.job(7)).steps[0];
    expect(tasks.map(({ note }) => note.result)).toEqual(Array(8).fill('refused'));
  });

  test("a site's default that cannot be applied fails no task, and is logged once", async () => {
    const node = await fakeNode({ config: 'binding.default = "map_cpu:77"' });
    for (const { result, outcome } of await launchAll(node)) {
      expect({ result, outcome }).toMatchObject({
        result: 'failed',
        outcome: { bound: false, messages: [] },
      });
    }
    expect(node.lines('binding failed')).toMatchObject([{ level: 'error', spec: 'map_cpu:77' }]);
  });

  test('a task that asked for nothing runs even if it is not ours to touch', async () => {
    const node = await fakeNode({ config: 'binding.default = "auto"' });
    expect((await node.launch({ effectiveUid: 0 })).outcome).toMatchObject({ bound: false });
  });
});
