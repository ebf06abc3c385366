import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { BOB } from '../support/fake-node.js';
import { gpuNode } from '../support/gpu-node.js';
import { pciOf } from '../support/machines.js';

/** Long enough for a finding, and short of the time that loading may take. */
const LONG = 90;

async function setUp(options) {
  const made = await gpuNode({ config: 'audit.idle_after = 60', ...options });
  const found = async (job) =>
    (await made.node.job(job)).findings.filter(({ code }) => code === 'gpu-idle');
  const end = async (job) => {
    made.node.endJob(job);
    await made.node.pass(5);
  };
  return { ...made, found, end };
}

describe('the account', () => {
  test('counts held and idle GPU time, also across a restart and after the end', async () => {
    const { node, script, workers, end } = await setUp();
    const [pid] = workers(await script(), [1]);
    await node.pass(100);
    await node.restart();
    await node.pass(100);
    const { gpuUse } = await node.job();
    expect(gpuUse.map(({ busyPercent, pids }) => [busyPercent, pids])).toEqual([
      [0, []],
      [90, [pid]],
      [0, []],
      [0, []],
    ]);
    await end();
    const { usage } = await node.job();
    expect(usage.allocatedGpuSeconds / 800).toBeCloseTo(1, 1);
    expect(usage.idleGpuSeconds / 600).toBeCloseTo(1, 1);
    expect((await node.job(1, { uid: BOB })).gpuUse).toBeUndefined();
  });

  test.each([
    ['its load cannot be read', (driver) => (driver.busy = { 0: null })],
    ['the probe fails', (driver) => (driver.problems = ['it died'])],
  ])('a GPU is unknown, and never idle, where %s', async (_, arrange) => {
    const { node, driver, script, found } = await setUp();
    arrange(driver);
    await script({ held: [0] });
    await node.pass(4 * LONG);
    const { usage } = await node.job();
    expect([usage.idleGpuSeconds, await found()]).toEqual([undefined, []]);
    expect(usage.unknownGpuSeconds).toBe(usage.allocatedGpuSeconds);
  });

  test('a job has no GPUs by the variables of the job that submitted it', async () => {
    const { node } = await setUp();
    await node.launch({ step: 'batch', env: { SLURM_STEP_GPUS: '0' } });
    await node.launch({ step: 0, env: { SLURM_JOB_GPUS: '1' } });
    await node.pass(10);
    const { gpus, usage } = await node.job();
    expect([gpus, usage.allocatedGpuSeconds]).toEqual([[], undefined]);
  });

  test.each([
    [[{ 0: 8, 1: 8, 2: 8, 3: 8 }], 0],
    [[0], 6],
    [[], 7],
  ])("a GPU's cores are excused while it is used: %j", async (used, idleCores) => {
    const { node, kernel, driver, script } = await setUp();
    const pid = kernel.spawn({ parent: await script(), busy: 1 });
    for (const gpus of used) driver.use(pid, gpus);
    await node.pass(200);
    expect((await node.job()).usage.lostCpuSeconds / 200).toBeCloseTo(idleCores, 0);
  });
});

describe('gpu-idle', () => {
  test('follows audit.idle_after, for a GPU that was never opened', async () => {
    const { node, script, found } = await setUp();
    await script({ held: [2] });
    await node.pass(55);
    expect(await found()).toEqual([]);
    await node.pass(15);
    expect(await found()).toMatchObject([
      {
        cause: 'never-opened',
        message: `The job's GPU (${pciOf(2)}) ran nothing for 100% of the time. No process was seen to open it.`,
      },
    ]);
  });

  test('with fewer tasks than GPUs, its fix asks for those that were used', async () => {
    const { node, driver, tasks, found, end } = await setUp();
    const run = async (job, held) => {
      (await tasks(2, { job, held })).forEach((pid, task) => driver.use(pid, task));
      await node.pass(LONG);
      await end(job);
      return found(job);
    };
    const [finding] = await run(1, range(4));
    expect(finding).toMatchObject({ cause: 'fewer-tasks-than-gpus', details: { idleGpus: 2 } });
    expect(await run(2, range(Number(/^--gres=gpu:(\d+)/.exec(finding.fix)[1])))).toEqual([]);
  });

  /** A program that takes the first GPU that it sees. */
  const takeFirst = ({ kernel, driver }, pid) =>
    driver.use(pid, parseInt(kernel.process(pid).env.CUDA_VISIBLE_DEVICES));

  test("with all of srun's tasks on one GPU, its fix gives each its own", async () => {
    const made = await setUp();
    const { node, tasks, found, end } = made;
    const run = async (job, env) => {
      for (const pid of await tasks(4, { job, env })) takeFirst(made, pid);
      await node.pass(LONG);
      await end(job);
      return found(job);
    };
    const [finding] = await run(1);
    expect(finding.cause).toBe('all-on-one-gpu');
    expect(finding.message).toMatch(/^3 of the job's 4 GPUs .* All 4 tasks used the same GPU\.$/);
    const [, name, value] = /^export (\w+)=(\S+)$/.exec(finding.fix);
    expect(await run(2, { [name]: value })).toEqual([]);
  });

  test("with all of mpirun's ranks on one GPU, so does the wrapper", async () => {
    const made = await setUp();
    const { node, kernel, script, ranks, found, end } = made;
    const run = async (job, spec) => {
      for (const pid of ranks(await script({ job }), [0, 0, 0, 0])) {
        const env = { ...kernel.process(pid).env, SLURM_AFFINITY_BIND: spec };
        if (spec) await node.call(pid, { pid, rank: true, env });
        takeFirst(made, pid);
      }
      await node.pass(LONG);
      await end(job);
      return found(job);
    };
    const [finding] = await run(1);
    expect(finding.cause).toBe('all-on-one-gpu');
    expect(await run(2, /^affinity-rank --bind (\S+) PROGRAM/.exec(finding.fix)[1])).toEqual([]);
  });

  test.each([
    [4, /^--cpus-per-task=4 +# in place of --cpus-per-task=1$/],
    [1, /^prepare the data/],
  ])('with %i busy loaders on its one core, the CPUs cannot feed it', async (loaders, fix) => {
    const { node, driver, script, workers, found } = await setUp({ gpus: ['0-3', '4-7'] });
    const env = { SLURM_CPUS_ON_NODE: '1', SLURM_CPUS_PER_TASK: '1' };
    const [pid] = workers(await script({ held: [0], jobCpus: '0', env }), [0]);
    node.workers(pid, loaders);
    driver.busy = { 0: 6 };
    await node.pass(LONG);
    expect(await found()).toMatchObject([{ cause: 'cpu-bound', fix: expect.stringMatching(fix) }]);
  });

  test('a program that holds its GPU and stops working has no known cause', async () => {
    const { node, driver, script, workers, found } = await setUp();
    workers(await script({ held: [0] }), [0]);
    await node.pass(30);
    driver.busy = { 0: 0 };
    await node.pass(LONG);
    expect(await found()).toMatchObject([{ cause: 'unknown' }]);
  });

  test.each([true, false])(
    'loading data at the start raises nothing (GPU open: %s)',
    async (isOpen) => {
      const { node, kernel, driver, script, found, end } = await setUp();
      const pid = kernel.spawn({ parent: await script({ held: [0], jobCpus: '0' }), busy: 1 });
      driver.busy = { 0: 0 };
      if (isOpen) driver.use(pid, 0);
      await node.pass(isOpen ? 150 : 40);
      driver.use(pid, 0);
      driver.busy = {};
      await node.pass(40);
      await end();
      expect([await found(), node.lines('finding')]).toEqual([[], []]);
    },
  );

  test('nor does a GPU that works most of the time, or an interactive shell', async () => {
    const { node, driver, script, workers, found } = await setUp();
    workers(await script({ held: [0] }), [0]);
    await script({ job: 2, held: [1], step: 'interactive' });
    for (const turn of range(12)) {
      driver.busy = { 0: turn % 3 === 2 ? 0 : 70 };
      await node.pass(30);
    }
    expect([await found(1), await found(2)]).toEqual([[], []]);
    expect((await node.job(2)).usage.idleGpuSeconds).toBeGreaterThan(340);
  });
});
