import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { fakeNode, OPENMP } from '../support/fake-node.js';

const BATCH = { step: 'batch' };
const within = (truth) => ({
  asymmetricMatch: (value) => Math.abs(value - truth) <= 0.2 * truth,
  toString: () => `${truth} +-20%`,
});

async function ended(node) {
  node.endJob();
  await node.pass(3);
  return node.job();
}

describe('usage', () => {
  test('counts short processes, and goes on across a restart', async () => {
    const node = await fakeNode();
    const { pid } = node.spawnTask({ ...BATCH, jobCpus: '0-3' });
    for (const round of range(100)) {
      const [worker] = node.workers(pid, 1);
      await node.pass(0.5);
      node.kernel.exit(worker);
      await node.pass(0.5);
      if (round === 50) await node.restart(() => node.clock.pass(20_000));
    }
    const { usage } = await ended(node);
    expect(usage.allocatedCpuSeconds).toBeCloseTo(480, -1.3);
    expect(usage.usedCpuSeconds).toBeCloseTo(50, -0.5);
  });

  test('of a job that is older than the daemon starts with the job', async () => {
    const node = await fakeNode();
    await node.restart(() => {
      node.spawnTask({ ...BATCH, jobCpus: '0-1', busy: 1 });
      node.clock.pass(100_000);
    });
    expect((await node.job()).usage).toMatchObject({
      allocatedCpuSeconds: 200,
      usedCpuSeconds: 100,
    });
  });

  test('stays in the summaries for ten minutes after the end, across a restart', async () => {
    const node = await fakeNode();
    node.spawnTask({ ...BATCH, env: { SLURM_JOB_USER: 'alice', SLURM_JOB_PARTITION: 'main' } });
    await node.pass(5);
    await ended(node);
    await node.restart();
    expect(node.services.runs.recent).toMatchObject([
      { id: '1', running: false, user: 'alice', partition: 'main' },
    ]);
    await node.pass(600);
    expect(node.services.runs.recent).toEqual([]);
  });
});

describe('oversubscribed', () => {
  async function job(workers, threads, { env, config } = {}) {
    const node = await fakeNode({ config });
    const { pid } = node.spawnTask({ ...BATCH, jobCpus: '0-3' });
    const start = (count, each, more) =>
      node.workers(pid, count, { ...OPENMP, env: more }).map((worker) => {
        range(each - 1).forEach(() => node.kernel.startThread(worker, { busy: 1 }));
        return worker;
      });
    const pids = start(workers, threads, env);
    const restart = async (...args) => {
      pids.forEach((worker) => node.kernel.exit(worker));
      start(...args);
      await node.pass(30);
    };
    return { node, restart };
  }

  test('names the threads times the workers after 20 s, has no price, and ends with its fix', async () => {
    const { node, restart } = await job(4, 4, { env: { OMP_NUM_THREADS: '4' } });
    await node.pass(16);
    expect(node.codes()).toEqual([]);
    await node.pass(14);
    const [finding] = node.findings();
    expect(finding).toMatchObject({
      code: 'oversubscribed',
      seconds: within(28),
      lostCpuSeconds: undefined,
    });
    expect(finding.message).toContain('Each of 4 processes was started with OMP_NUM_THREADS=4.');
    const [, threads] = /^export OMP_NUM_THREADS=(\d+)/.exec(finding.fix);
    await restart(4, Number(threads), { OMP_NUM_THREADS: threads });
    expect(node.codes()).toEqual([]);
  });

  test('names too many workers, and ends with its fix', async () => {
    const { node, restart } = await job(8, 1);
    await node.pass(30);
    expect(node.findings()).toMatchObject([{ fix: 'start 4 workers at a time' }]);
    await restart(4, 1);
    expect(node.codes()).toEqual([]);
  });

  test.each([
    ['a few more threads than CPUs', 7, ''],
    ['a site that has turned it off', 8, 'audit.ignore = ["oversubscribed"]'],
    ['a site that allows more', 8, 'audit.oversubscribed_ratio = 3'],
  ])('is not raised for %s', async (_, workers, config) => {
    const { node } = await job(workers, 1, { config });
    await node.pass(60);
    expect(node.lines('finding')).toEqual([]);
  });
});

describe('idle-cores', () => {
  const askedFor = (cpus) => ({ SLURM_CPUS_ON_NODE: `${cpus}`, SLURM_CPUS_PER_TASK: `${cpus}` });

  async function job(busy, task, hardware) {
    const node = await fakeNode(hardware);
    const { pid } = node.spawnTask({ ...BATCH, jobCpus: '0-5', ...task });
    const workers = node.workers(pid, busy);
    await node.pass(290);
    expect(node.codes()).not.toContain('idle-cores');
    await node.pass(110);
    return { node, workers, idle: node.findings().find(({ code }) => code === 'idle-cores') };
  }

  test('is priced from its start, and the request that it names raises nothing', async () => {
    const { node, idle } = await job(1, { env: askedFor(6) });
    expect(idle).toMatchObject({
      fix: '--cpus-per-task=1   # in place of --cpus-per-task=6',
      lostCpuSeconds: within(5 * 400),
    });
    expect((await ended(node)).usage.lostCpuSeconds).toEqual(within(5 * 400));
    expect((await job(1, { jobCpus: '0' })).idle).toBeUndefined();
  });

  test('counts cores, and asks for their threads', async () => {
    const smt = { shape: '1x4x2' };
    expect((await job(4, { jobCpus: '0-7' }, smt)).idle).toBeUndefined();
    expect((await job(1, { jobCpus: '0-7', env: askedFor(8) }, smt)).idle).toMatchObject({
      fix: '--cpus-per-task=2   # in place of --cpus-per-task=8',
      lostCpuSeconds: within(6 * 400),
    });
  });

  test.each([
    ['half of the cores are busy', 3, {}],
    ['the cores go with its GPU', 1, { jobCpus: '0-3', env: { CUDA_VISIBLE_DEVICES: '0' } }],
    ['it is a shell under srun', 0, { step: 0, tty: 34816, env: { SLURM_PTY_PORT: '4000' } }],
    ["it is salloc's shell", 0, { step: 'interactive' }],
    ['it is an allocation with no step', 0, { step: 'extern' }],
  ])('is not raised where %s', async (_, busy, task) => {
    const gpus = { gpus: ['0-3', '4-7'], slurm: { 'gres.conf': 'Name=gpu File=/dev/nvidia[0-1]' } };
    expect((await job(busy, task, gpus)).idle).toBeUndefined();
  });

  test("does not count a pile-up's seconds again", async () => {
    const node = await fakeNode();
    node.workers(node.spawnTask({ ...BATCH, jobCpus: '0-7' }).pid, 3, { cpus: '0' });
    await node.pass(400);
    const { findings, usage } = await ended(node);
    const lost = Object.fromEntries(
      findings.map(({ code, lostCpuSeconds }) => [code, lostCpuSeconds]),
    );
    expect(lost).toMatchObject({ 'pile-up': within(2 * 400), 'idle-cores': within(5 * 400) });
    expect(usage.lostCpuSeconds).toBeLessThanOrEqual(
      usage.allocatedCpuSeconds - usage.usedCpuSeconds,
    );
  });
});

describe('pile-up', () => {
  test('is found among workers that live for less than an audit, and is priced', async () => {
    const node = await fakeNode();
    const { pid } = node.spawnTask({ ...BATCH, jobCpus: '0-3' });
    const xargs = node.kernel.spawn({ parent: pid, cpus: '0' });
    for (let seconds = 0; seconds < 30; seconds += 1.5) {
      const workers = node.workers(xargs, 4);
      await node.pass(1.5);
      workers.forEach((worker) => node.kernel.exit(worker));
    }
    const { findings } = await ended(node);
    expect(findings).toMatchObject([{ code: 'pile-up', lostCpuSeconds: within(3 * 30) }]);
    expect(findings[0].fix).not.toContain('--respread');
  });

  test('in more steps than a job keeps findings for is priced whole', async () => {
    const node = await fakeNode({ config: 'audit.ignore = ["idle-cores"]' });
    node.spawnTask({ ...BATCH, jobCpus: '0-3' });
    for (const step of range(400)) {
      const { pid, stepPath } = node.spawnTask({ step, jobCpus: '0-3' });
      node.workers(pid, 4, { cpus: '0' });
      await node.pass(30);
      node.kernel.removeCgroup(stepPath);
    }
    const { usage, droppedFindings } = await ended(node);
    expect([usage.lostCpuSeconds, droppedFindings]).toEqual([within(3 * 30 * 400), 144]);
    expect(node.services.runs.recent).toMatchObject([
      { findings: [{ code: 'pile-up', lostCpuSeconds: expect.closeTo(usage.lostCpuSeconds) }] },
    ]);
  });

  test("blames OpenMP's pinning in unbound ranks", async () => {
    const node = await fakeNode();
    const { pid } = node.spawnTask({ name: 'hydra_pmi_proxy', jobCpus: '0-3' });
    for (const rank of range(2)) {
      const env = { MPI_LOCALRANKID: String(rank), MPI_LOCALNRANKS: '2', OMP_PROC_BIND: 'close' };
      const [worker] = node.workers(pid, 1, { ...OPENMP, env, cpus: '0' });
      node.kernel.taskset(node.kernel.startThread(worker, { busy: 1 }), '1');
    }
    await node.pass(14);
    expect(node.findings()).toMatchObject([
      { message: expect.stringContaining('OpenMP'), nextTime: 'unset OMP_PROC_BIND' },
    ]);
  });
});

test('gpus-split is not raised for a job whose CPUs cannot fit one socket', async () => {
  const node = await fakeNode({
    gpus: ['0-3', '0-3', '4-7'],
    slurm: { 'gres.conf': 'Name=gpu File=/dev/nvidia[0-2]' },
  });
  node.spawnTask({ ...BATCH, env: { CUDA_VISIBLE_DEVICES: '0,2' } });
  await node.pass(7);
  expect([(await node.job()).gpus.length, node.codes()]).toEqual([2, []]);
});

test('memory-remote in a batch script gets advice that a script can follow', async () => {
  const node = await fakeNode();
  node.spawnTask({
    ...BATCH,
    jobCpus: '0-1',
    anonymousMiB: 200,
    numaMaps: '7f00 default anon=1 N1=51200 kernelpagesize_kB=4',
  });
  await node.pass(7);
  expect((await ended(node)).findings).toMatchObject([{ fix: 'numactl --preferred=0 ...' }]);
});

test('bound tasks that end within an audit keep their rows', async () => {
  const node = await fakeNode();
  const tasks = range(4).map((task) =>
    node.spawnTask({ task, tasks: 4, spec: 'cores', name: 'slurmstepd' }),
  );
  await node.pass(1);
  for (const { pid } of tasks) await node.call(pid, { pid, env: node.kernel.process(pid).env });
  const rows = (await ended(node)).steps[0].tasks;
  expect(rows.map(({ intended, name }) => [intended, name])).toEqual(
    range(4).map((cpu) => [String(cpu), '']),
  );
});

test('a job answers to the ids that squeue shows, while it runs and after', async () => {
  const node = await fakeNode();
  node.spawnTask({
    job: 17,
    jobCpus: '0',
    env: { SLURM_ARRAY_JOB_ID: '12', SLURM_ARRAY_TASK_ID: '5' },
  });
  for (const step of [1, 2]) node.spawnTask({ job: 15, jobCpus: '1', step });
  await node.pass(5);
  const asked = () => Promise.all(['12_5', '14+1', '15.2'].map((id) => node.job(id)));
  const expected = [{ id: '17' }, { id: '15' }, { id: '15', steps: [{ name: '2' }] }];
  expect(await asked()).toMatchObject(expected);
  [17, 15].forEach(node.endJob);
  await node.pass(3);
  await node.restart();
  expect((await node.services.jobs.ended({ uid: 0 })).map(({ id }) => id).sort()).toEqual([
    '15',
    '17',
  ]);
  expect([await asked(), await node.services.jobs.ended({ uid: 5 })]).toMatchObject([expected, []]);
});
