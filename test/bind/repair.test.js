import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { systemError } from '../support/fake-kernel.js';
import { BOB, fakeNode, ROOT } from '../support/fake-node.js';
import { ids } from '../support/machines.js';

describe('repair', () => {
  test('puts strays back, and leaves a thread that narrowed itself', async () => {
    const node = await fakeNode();
    const { kernel } = node;
    const { pid } = await node.launch({ spec: 'repair,mask_cpu:0x3' });
    const [stray, narrow, child] = [
      kernel.startThread(pid),
      kernel.startThread(pid),
      kernel.spawn({ parent: pid }),
    ];
    for (const [tid, cpus] of [
      [stray, '1-2'],
      [narrow, '1'],
      [child, '7'],
    ]) {
      kernel.taskset(tid, cpus);
    }
    await node.pass(3);
    expect([stray, narrow, child].map(kernel.cpusOf)).toEqual(['0-1', '1', '0-1']);
    expect([(await node.job()).repairs, node.codes()]).toEqual([1, []]);
  });

  test('restores a fence and its memory', async () => {
    const node = await fakeNode();
    const { cgroup } = await node.launch({ spec: 'mem_local,map_cpu:5' });
    await node.pass(5);
    await node.kernel.write(`/sys/fs/cgroup${cgroup}/cpuset.cpus`, '4-5');
    await node.kernel.write(`/sys/fs/cgroup${cgroup}/cpuset.mems`, '0-1');
    await node.pass(3);
    expect([node.kernel.cpusetOf(cgroup), node.kernel.cpusetOf(cgroup, 'mems')]).toEqual([
      '5',
      '1',
    ]);
  });

  test.each([{ uid: BOB }, { effectiveUid: 0 }])(
    'leaves alone a child that runs with %j',
    async (user) => {
      const node = await fakeNode();
      const { pid } = await node.launch({ spec: 'repair,map_cpu:1' });
      const child = node.kernel.spawn({ parent: pid, cpus: '6', ...user });
      await node.pass(20);
      expect([node.kernel.cpusOf(child), node.codes()]).toEqual(['6', []]);
    },
  );

  test("leaves alone a stray's id that has gone to the user's other job since the snapshot", async () => {
    const node = await fakeNode();
    const { kernel } = node;
    const { pid } = await node.launch({ spec: 'repair,map_cpu:1' });
    const other = node.spawnTask({ job: 2 });
    const stray = kernel.spawn({ parent: pid, cpus: '6' });
    await node.pass(0);
    kernel.before = (call, path) => {
      if (call !== 'read' || !path.endsWith('task_0/cpuset.cpus.effective')) return;
      kernel.exit(stray);
      kernel.spawn({ pid: stray, parent: other.pid, cpus: '6' });
    };
    await node.pass(1);
    expect(kernel.process(stray).parent).toBe(other.pid);
    expect(kernel.cpusOf(stray)).toBe('6');
  });

  test('pauses for a task that undoes it at once, for longer each time', async () => {
    const node = await fakeNode();
    const { pid } = await node.launch({ spec: 'repair,map_cpu:1' });
    for (let second = 0; second < 200; second++) {
      node.kernel.taskset(pid, '2');
      await node.pass(1);
    }
    expect((await node.job()).repairs).toBe(8);
    expect(node.findings()).toMatchObject([
      { code: 'drift', message: expect.stringContaining('paused') },
    ]);
  });

  test('tasks that stray now and then get a finding and few lines, until they stop', async () => {
    const node = await fakeNode({ config: 'audit.ignore = ["idle-cores"]' });
    const tasks = await Promise.all(
      range(32).map((task) => node.launch({ spec: 'repair,map_cpu:1', task, tasks: 32 })),
    );
    for (let round = 0; round < 60; round++) {
      for (const { pid } of tasks) node.kernel.taskset(pid, '2');
      await node.pass(16);
    }
    expect((await node.job()).repairs).toBe(60 * 32);
    expect(node.lines('binding restored').length).toBeLessThanOrEqual(5);
    expect(node.lines('finding')).toMatchObject([{ code: 'drift', similar: 31 }]);
    expect(node.codes()).toEqual(Array(32).fill('drift'));
    await node.pass(40);
    expect(node.codes()).toEqual([]);
  });
});

describe('recovery', () => {
  /** Restarts as if the last daemon had died right after it saved this task's new intent. */
  function dieBefore(node, pid, changes, meanwhile) {
    const file = join(node.folder, 'state/intents.jsonl');
    const lines = readFileSync(file, 'utf8').trim().split('\n').map(JSON.parse);
    const { key, value } = lines.findLast((line) => line.value?.pid === pid);
    return node.restart(async () => {
      appendFileSync(file, `${JSON.stringify({ key, value: { ...value, ...changes } })}\n`);
      await meanwhile?.();
    });
  }

  test('holds a task again', async () => {
    const node = await fakeNode();
    const { pid } = await node.launch({ spec: 'repair,map_cpu:1' });
    await node.restart(() => node.kernel.taskset(pid, '3'));
    expect(node.kernel.cpusOf(pid)).toBe('1');
  });

  test("never moves a task that was told that Slurm's binding stays", async () => {
    const node = await fakeNode();
    const { pid } = await node.launch({ spec: 'no_env,repair,map_cpu:1' });
    await dieBefore(node, pid, { applied: false }, () => node.kernel.taskset(pid, '0-7'));
    await node.pass(5);
    expect(node.kernel.cpusOf(pid)).toBe('0-7');
    expect((await node.job()).steps[0].tasks[0].intended).toBeUndefined();
  });

  test('keeps a binding that had taken effect', async () => {
    const node = await fakeNode();
    const { pid } = await node.launch({ spec: 'repair,map_cpu:1' });
    await dieBefore(node, pid, { applied: false });
    node.kernel.taskset(pid, '3');
    await node.pass(3);
    expect(node.kernel.cpusOf(pid)).toBe('1');
  });

  test('forgets the intent of a pid that has gone to another process', async () => {
    const node = await fakeNode();
    const { pid } = await node.launch({ spec: 'no_env,repair,map_cpu:1' });
    await dieBefore(node, pid, { startTime: -1 }, () => node.kernel.taskset(pid, '3'));
    expect((await node.job()).steps[0].tasks).toMatchObject([{ intended: undefined, actual: '3' }]);
  });
});

describe('respread', () => {
  const BUSY_ON_1 = { step: 1, jobCpus: '0-1', cpus: '1', busy: 1 };

  async function piledUp(options, hardware) {
    const node = await fakeNode(hardware);
    const task = await node.launch(options);
    const workers = node.workers(task.pid, 2);
    await node.pass(12);
    expect(node.codes()).toContain('pile-up');
    const spread = () => node.services.jobs.respread(ROOT, '1');
    return { node, ...task, workers, spread, masks: () => workers.map(node.kernel.cpusOf) };
  }

  test('ends the finding, and is no drift', async () => {
    const { node, spread, masks } = await piledUp({ spec: 'map_cpu:0' });
    await spread();
    await node.pass(20);
    expect([masks(), node.codes()]).toEqual([['0-3', '4-7'], []]);
  });

  test('is not put off by a step that starts on the idle core, as one from a login node does', async () => {
    const { node, spread, masks } = await piledUp({ spec: 'map_cpu:0', jobCpus: '0-1' });
    const { pid } = node.spawnTask(BUSY_ON_1);
    await node.pass(4);
    expect(node.codes()).toEqual(['pile-up']);
    node.kernel.exit(pid);
    await spread();
    expect(masks()).toEqual(['0', '1']);
  });

  test.each([
    ['has ended', 4, ({ node, workers }) => workers.forEach((pid) => node.kernel.exit(pid))],
    [
      'its owner has spread',
      4,
      ({ node, workers }) =>
        workers.forEach((pid, cpu) => node.kernel.setAffinity(pid, ids(`${cpu}`))),
    ],
    ['has had no idle core for long', 12, ({ node }) => node.spawnTask(BUSY_ON_1)],
  ])('finds no pile-up that %s', async (_, seconds, end) => {
    const job = await piledUp({ spec: 'observe,map_cpu:0', jobCpus: '0-1' });
    end(job);
    await job.node.pass(seconds);
    await expect(job.spread()).rejects.toThrow('no pile-up');
    expect(job.node.codes()).not.toContain('pile-up');
  });

  test('keeps processes by their memory', async () => {
    const { spread, masks } = await piledUp({ spec: 'mem_local,map_cpu:4' });
    await spread();
    expect(masks()).toEqual(['4-5', '6-7']);
  });

  test('is not offered where the idle CPUs are away from that memory', async () => {
    const { node, spread } = await piledUp({ spec: 'mem_local,map_cpu:4', jobCpus: '3-4' });
    expect(node.findings()).toMatchObject([
      { fix: 'srun --cpus-per-task=2 ...', details: { mendable: false } },
    ]);
    await expect(spread()).rejects.toThrow('no idle CPUs');
  });

  test('keeps processes by their GPU', async () => {
    const hardware = { gpus: ['4-7'], slurm: { 'gres.conf': 'Name=gpu File=/dev/nvidia0' } };
    const { spread, masks } = await piledUp(
      { spec: 'map_cpu:4', env: { CUDA_VISIBLE_DEVICES: '0' } },
      hardware,
    );
    await spread();
    expect(masks()).toEqual(['4-5', '6-7']);
  });

  test('moves all or nothing', async () => {
    const { node, spread, masks, workers, cgroup } = await piledUp({ spec: 'map_cpu:0' });
    node.kernel.before = (call, tid) => {
      if (call === 'setAffinity' && tid === workers[1]) throw systemError('EPERM');
    };
    await expect(spread()).rejects.toThrow('the kernel refused');
    expect([masks(), node.kernel.cpusetOf(cgroup)]).toEqual([['0', '0'], '0']);
    expect((await node.job()).steps[0].tasks[0].intended).toBe('0');
  });

  test("is for the job's owner", async () => {
    const { node } = await piledUp({ spec: 'map_cpu:0' });
    await expect(node.services.jobs.respread({ uid: BOB }, '1')).rejects.toThrow("another user's");
  });
});
