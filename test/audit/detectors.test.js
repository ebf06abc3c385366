import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { systemError } from '../support/fake-kernel.js';
import { BASE, BOB, fakeNode } from '../support/fake-node.js';

const slurmBound = (cpu) => ({
  cpus: cpu,
  env: { SLURM_CPU_BIND_TYPE: 'map_cpu:', SLURM_CPU_BIND_LIST: cpu },
});
const REMOTE = { anonymousMiB: 200, numaMaps: '7f00 default anon=1 N1=51200 kernelpagesize_kB=4' };

describe('pile-up', () => {
  test.each([
    [3, 0.6, ['pile-up']],
    [2, 0.55, []],
    [8, 0.3, []],
  ])('%i threads that each want %f of one CPU', async (count, busy, codes) => {
    const node = await fakeNode();
    node.workers((await node.launch({ spec: 'map_cpu:0' })).pid, count, { busy });
    await node.pass(14);
    expect(node.codes()).toEqual(codes);
  });

  test('must last', async () => {
    const node = await fakeNode();
    const workers = node.workers((await node.launch({ spec: 'map_cpu:0' })).pid, 4);
    await node.pass(5);
    workers.forEach((pid) => node.kernel.exit(pid));
    await node.pass(20);
    expect(node.lines('finding')).toEqual([]);
  });

  test.each([
    ['tasks of one step were put there on purpose', { task: 1 }, []],
    ['two steps that meet on a CPU were not', { step: 1 }, ['pile-up']],
  ])('%s', async (_, second, codes) => {
    const node = await fakeNode();
    for (const place of [{}, second]) {
      await node.launch({ spec: 'map_cpu:0', tasks: 2, busy: 1, ...place });
    }
    await node.pass(14);
    expect(node.codes()).toEqual(codes);
    expect(node.lines('finding').map(({ level }) => level)).toEqual(codes.map(() => 'error'));
  });
});

test("drift from Slurm's own binding is reported, and ends with its fix", async () => {
  const node = await fakeNode();
  const { pid } = node.spawnTask(slurmBound('2'));
  node.kernel.taskset(pid, '2-3');
  await node.pass(7);
  expect(node.findings()).toMatchObject([
    { code: 'drift', fix: `taskset --all-tasks --cpu-list --pid 2 ${pid}` },
  ]);
  node.kernel.taskset(pid, '2');
  await node.pass(2);
  expect(node.codes()).toEqual([]);
});

describe('memory-remote', () => {
  test('is found, and ends once the pages have moved', async () => {
    const node = await fakeNode();
    const { pid } = await node.launch({ spec: 'map_cpu:0', ...REMOTE });
    await node.pass(7);
    expect(node.findings()).toMatchObject([{ code: 'memory-remote', details: { remoteMiB: 200 } }]);
    node.kernel.process(pid).numaMaps = REMOTE.numaMaps.replace('N1', 'N0');
    await node.pass(5);
    expect(node.codes()).toEqual([]);
  });

  test("is found while other users' processes hold their memory locks for ever", async () => {
    const node = await fakeNode();
    const stuck = range(3).map(
      (user) =>
        node.spawnTask({ job: 2 + user, uid: BOB + user, jobCpus: `${5 + user}`, ...REMOTE }).pid,
    );
    node.kernel.before = (call, path) =>
      call === 'readInBackground' &&
      stuck.includes(+/^\/proc\/(\d+)\/(environ|cmdline|\w*maps)/.exec(path)?.[1]) &&
      new Promise(() => {});
    await node.pass(5);
    node.spawnTask({ jobCpus: '0-1', name: 'solver', ...slurmBound('0'), ...REMOTE });
    await node.pass(9);
    expect(node.findings()).toMatchObject([{ code: 'memory-remote', job: '1', task: 0 }]);
  });
});

test('a job that keeps starting processes still has its memory and its new tasks read', async () => {
  const node = await fakeNode();
  const { kernel } = node;
  kernel.before = (call, path) =>
    call === 'readInBackground' &&
    path.endsWith('/environ') &&
    new Promise((resolve) => kernel.clock.after(300, resolve));
  const { pid } = node.spawnTask({ jobCpus: '0-1', name: 'solver', ...slurmBound('0') });
  for (let second = 0; second < 20; second++) {
    if (second === 5) {
      Object.assign(kernel.process(pid), REMOTE);
      node.spawnTask({ step: 1, jobCpus: '0-1', ...slurmBound('1'), cpus: '0' });
    }
    kernel.spawn({ parent: pid });
    await node.pass(1);
  }
  expect(node.codes().sort()).toEqual(['drift', 'memory-remote']);
});

describe('job-overlap', () => {
  test.each([
    ['frozen', (node, task) => node.kernel.freeze(`${task.stepPath}/user`)],
    ['stopped', (node, task) => (node.kernel.process(task.pid).stopped = true)],
  ])('ends when one job is %s', async (_, suspend) => {
    const node = await fakeNode();
    const [task] = [1, 2].map((job) => node.spawnTask({ job, jobCpus: '0-1' }));
    await node.pass(5);
    expect(node.codes()).toEqual(['job-overlap', 'job-overlap']);
    suspend(node, task);
    await node.pass(2);
    expect(node.codes()).toEqual([]);
  });
});

test('cpuset-mismatch: a cpuset that is not the allocation, and a step that lost a CPU', async () => {
  const node = await fakeNode();
  const { stepPath } = await node.launch({ spec: 'map_cpu:1', jobCpus: '0-1' });
  await node.services.registrar.register('1', { cpuIds: '0-2' }, 1);
  await node.kernel.write(`/sys/fs/cgroup${stepPath}/user/cpuset.cpus`, '0');
  await node.pass(5);
  expect(node.findings()).toMatchObject([
    { code: 'cpuset-mismatch', severity: 'error', details: { intended: '0-2', actual: '0-1' } },
    { code: 'cpuset-mismatch', severity: 'warning', details: { intended: '1', actual: '0' } },
  ]);
});

test('numa-imbalance', async () => {
  const node = await fakeNode();
  for (const task of range(5)) node.spawnTask({ task, jobCpus: '0-4' });
  await node.pass(5);
  expect(node.findings()).toMatchObject([{ code: 'numa-imbalance', details: { cores: '4 + 1' } }]);
});

test('gpu-far and gpus-split', async () => {
  const node = await fakeNode({
    gpus: ['0-3', '0-3', '4-7'],
    slurm: { 'gres.conf': 'Name=gpu File=/dev/nvidia[0-2]' },
  });
  for (const [task, gpu] of ['0', '2'].entries()) {
    node.spawnTask({ task, jobCpus: '0-1', cpus: `${task}`, env: { CUDA_VISIBLE_DEVICES: gpu } });
  }
  await node.pass(7);
  expect(node.findings()).toMatchObject([{ code: 'gpu-far', task: 1 }, { code: 'gpus-split' }]);
});

describe("one job's error costs only that job", () => {
  test.each([
    ['its cgroup', (path) => path === `/sys/fs/cgroup${BASE}/job_1/cpuset.cpus`],
    ['its process', (path, pid) => path === `/proc/${pid}/status`],
  ])('where %s cannot be read', async (_, isBroken) => {
    const node = await fakeNode();
    const first = await node.launch({ spec: 'observe,map_cpu:0', jobCpus: '0-3' });
    const { pid } = await node.launch({ job: 2, spec: 'repair,map_cpu:4', jobCpus: '4-7' });
    await node.pass(3);
    node.kernel.before = (call, path) => {
      if (call === 'read' && isBroken(path, first.pid)) throw systemError('EIO');
    };
    node.spawnTask({ task: 1 });
    node.kernel.taskset(pid, '5');
    await node.pass(5);
    expect([node.kernel.cpusOf(pid), (await node.job(1)).running]).toEqual(['4', true]);
    expect(node.problems()).toEqual([expect.stringContaining('job_1: EIO')]);
    expect(node.lines('cannot audit a job')).toHaveLength(1);
    node.kernel.before = () => {};
    await node.pass(3);
    expect(node.problems()).toEqual([]);
  });
});

test('no timer runs once the last job has ended', async () => {
  const node = await fakeNode();
  await node.launch({ spec: 'map_cpu:0' });
  await node.pass(5);
  node.endJob();
  await node.pass(5);
  expect(node.clock.pending).toBe(0);
});

test('drift must be seen twice in a row, and is news only once', async () => {
  const node = await fakeNode();
  const { pid } = node.spawnTask(slurmBound('2'));
  await node.pass(5);
  const news = [];
  for (const cpus of ['3', '2', '3', '3', '3']) {
    node.kernel.taskset(pid, cpus);
    await node.pass(2);
    news.push(node.lines('finding').length);
  }
  expect(news).toEqual([0, 0, 0, 1, 1]);
});
