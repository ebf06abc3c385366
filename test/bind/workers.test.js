import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { BOB } from '../support/fake-node.js';
import { ASKED, gpuNode } from '../support/gpu-node.js';

const SITE = { config: 'binding.default = "auto,ranks"' };
const socketsOf = (lists) => lists.map((list) => parseInt(list) >> 2);

/** Counts the threads whose masks are set from now on. */
function countMoves(kernel) {
  const moves = [];
  kernel.before = (call, tid) => void (call === 'setAffinity' && moves.push(tid));
  return moves;
}

describe('a process that uses a GPU', () => {
  test('is beside it within 5 s, with its threads and children, whenever it opens it', async () => {
    const { node, kernel, driver, script, cpus } = await gpuNode();
    const parent = kernel.spawn({ parent: await script({ env: ASKED }) });
    const workers = range(4).map(() => kernel.spawn({ parent }));
    const others = [kernel.startThread(workers[0]), kernel.spawn({ parent: workers[0] })];
    await node.pass(100);
    workers.forEach((pid, index) => driver.use(pid, 3 - index));
    await node.pass(5);
    expect(cpus(workers)).toEqual(['4-5', '6-7', '0-1', '2-3']);
    expect(cpus([...others, parent])).toEqual(['4-5', '4-5', '0-7']);
  });

  test("has its ancestor's request where its title has wiped its variables", async () => {
    const { node, kernel, script, workers, cpus } = await gpuNode();
    const [pid] = workers(kernel.spawn({ parent: await script(), env: ASKED }), [2]);
    kernel.process(pid).env = {};
    await node.pass(5);
    expect(cpus([pid])).toEqual(['4-7']);
  });

  test('is held, also across a restart, which moves nobody', async () => {
    const { node, kernel, script, workers, cpus } = await gpuNode();
    const pids = workers(await script({ env: ASKED }), [0, 1, 2]);
    await node.pass(9);
    const moves = countMoves(kernel);
    await node.restart(() => kernel.taskset(pids[1], '0-7'));
    await node.pass(70);
    expect([cpus(pids), moves]).toEqual([['0-1', '2-3', '4-7'], [pids[1]]]);
  });

  test('leaves its cores to a successor, and after a while to its neighbours', async () => {
    const { node, kernel, script, workers, cpus } = await gpuNode();
    const top = await script({ env: ASKED });
    const [first, second] = workers(top, [0, 1]);
    await node.pass(60);
    const moves = countMoves(kernel);
    kernel.exit(first);
    await node.pass(10);
    const [successor] = workers(top, [0]);
    await node.pass(5);
    expect([cpus([successor, second]), moves]).toEqual([['0-1', '2-3'], [successor]]);
    kernel.exit(successor);
    await node.pass(65);
    expect(cpus([second])).toEqual(['0-3']);
  });

  test('follows its first change of GPU at once, and does not flap', async () => {
    const { node, kernel, driver, script, workers, cpus } = await gpuNode();
    const [pid] = workers(await script({ env: ASKED }), [{ 0: 0.3 }]);
    await node.pass(5);
    const moves = countMoves(kernel);
    for (const turn of range(20)) {
      driver.use(pid, turn % 2 === 0 ? { 0: 0.3, 2: 20 } : { 0: 20, 2: 0.3 });
      await node.pass(5);
    }
    expect([cpus([pid]), moves]).toEqual([['4-7'], [pid]]);
  });

  test('gets all of its CPUs back once it uses several GPUs', async () => {
    const { node, driver, script, workers, cpus } = await gpuNode();
    const [pid] = workers(await script({ env: ASKED }), [0]);
    await node.pass(5);
    driver.use(pid, { 0: 20, 3: 20 });
    await node.pass(50);
    expect(cpus([pid])).toEqual(['0-7']);
  });
});

describe.each(['a batch script', 'a fenced task'])(
  'a launcher that is a worker, in %s,',
  (kind) => {
    async function placedParent() {
      const made = await gpuNode();
      const [parent] =
        kind === 'a fenced task'
          ? await made.tasks(1, { env: ASKED })
          : [made.kernel.spawn({ parent: await made.script({ env: ASKED }) })];
      made.driver.use(parent, 0);
      await made.node.pass(5);
      expect(made.cpus([parent])).toEqual(['0-3']);
      return { ...made, parent };
    }

    test("does not confine Lightning's later workers, which are no bad ranks", async () => {
      const { node, workers, cpus, parent } = await placedParent();
      const lightning = (gpu) => ({
        env: { LOCAL_RANK: `${gpu}`, NODE_RANK: '0', WORLD_SIZE: '4' },
      });
      const pids = [1, 2, 3].flatMap((gpu) => workers(parent, [gpu], lightning(gpu)));
      await node.pass(5);
      expect(cpus([parent, ...pids])).toEqual(['0-1', '2-3', '4-5', '6-7']);
      await node.pass(60);
      const { steps, findings } = await node.job();
      expect([steps[0].tasks.filter(({ note }) => note), findings]).toEqual([[], []]);
    });

    test('nor one that uses several GPUs', async () => {
      const { node, workers, cpus, parent } = await placedParent();
      const pids = workers(parent, [{ 1: 8, 2: 8 }]);
      await node.pass(9);
      expect(cpus([parent, ...pids])).toEqual(['0-3', '0-7']);
    });

    test('nor the ranks of an mpirun that it starts', async () => {
      const { node, ranks, cpus, parent } = await placedParent();
      const pids = ranks(parent, [0, 1, 2, 3]);
      await node.pass(9);
      expect(socketsOf(cpus(pids))).toEqual([0, 0, 1, 1]);
    });
  },
);

describe('nothing moves', () => {
  test.each([
    ['nobody asked', {}, {}],
    ['the spec has no ranks', {}, { env: { SLURM_AFFINITY_BIND: 'auto' } }],
    ['the spec is a list', {}, { env: { SLURM_AFFINITY_BIND: 'map_cpu:0,1,ranks' } }],
    ['the user said off', SITE, { env: { SLURM_AFFINITY_BIND: 'off' } }],
    ['the user told the launcher', SITE, { args: ['mpirun', '--bind-to', 'none'] }],
    ['it is a dry run', { config: 'binding.dry_run = true' }, { env: ASKED }],
    ['its owner bound it', {}, { env: ASKED, cpus: '0-5' }],
    ['it uses several GPUs', {}, { env: ASKED }, { 0: 20, 2: 9 }],
    ['two GPUs tie', {}, { env: ASKED }, { 0: 0.3, 2: 0.3 }],
  ])('where %s', async (_, options, launcher, gpus = 2) => {
    const { node, kernel, script, workers } = await gpuNode(options);
    workers(kernel.spawn({ parent: await script(), ...launcher }), [gpus]);
    const moves = countMoves(kernel);
    await node.pass(60);
    expect(moves).toEqual([]);
  });

  test('but it does where the site asked', async () => {
    const { node, script, workers, cpus } = await gpuNode(SITE);
    const pids = workers(await script(), [2]);
    await node.pass(5);
    expect(cpus(pids)).toEqual(['4-7']);
  });

  test('of a worker that has pinned one of its threads, or of its child that bound itself', async () => {
    const { node, kernel, script, workers, cpus } = await gpuNode();
    const [pinned, parent] = workers(await script({ env: ASKED }), [2, 0]);
    kernel.taskset(kernel.startThread(pinned), '1');
    const [child] = workers(parent, [3], { cpus: '7' });
    await node.pass(20);
    expect(cpus([pinned, parent, child])).toEqual(['0-7', '0-3', '7']);
  });

  test("that the driver lists, but that is no process of the job's user in that job", async () => {
    const { node, kernel, driver, script } = await gpuNode();
    const top = await script({ env: ASKED, held: [2] });
    const other = await script({ job: 2, uid: BOB, held: [0] });
    driver.use(kernel.spawn({ env: ASKED }), 2);
    driver.use(kernel.spawn({ parent: other }), 2);
    driver.use(kernel.startThread(top), 2);
    driver.use(kernel.spawn({ parent: top, effectiveUid: 0 }), 2);
    driver.use(kernel.spawn({ parent: top, name: 'nvidia-cuda-mps' }), 2);
    const moves = countMoves(kernel);
    await node.pass(20);
    expect(moves).toEqual([]);
  });
});

describe('programs that take their GPUs in blocks', () => {
  const TWO = { gpus: ['0-3', '4-7'] };

  test('under auto, the tasks that are far change places, and keep their fences', async () => {
    const { node, kernel, driver, tasks, cpus } = await gpuNode(TWO);
    const pids = await tasks(4, { spec: 'auto' });
    const order = kernel.process(pids[0]).env.CUDA_VISIBLE_DEVICES.split(',').map(Number);
    const used = [0, 0, 1, 1].map((place) => order[place]);
    const before = cpus(pids);
    pids.forEach((pid, task) => driver.use(pid, used[task]));
    await node.pass(5);
    expect(cpus(pids)).toEqual([0, 2, 1, 3].map((task) => before[task]));
    expect(socketsOf(cpus(pids))).toEqual(used);
    expect(pids.map((pid) => kernel.cpusetOf(kernel.process(pid).cgroup))).toEqual(cpus(pids));
    await node.pass(40);
    expect((await node.job()).findings).toEqual([]);
  });

  test.each(['auto,omp', 'auto,mem_local', 'cores'])('under %s they stay', async (spec) => {
    const { node, driver, tasks, cpus } = await gpuNode(TWO);
    const pids = await tasks(4, { spec });
    const before = cpus(pids);
    pids.forEach((pid, task) => driver.use(pid, 1 - socketsOf(before)[task]));
    await node.pass(20);
    expect(cpus(pids)).toEqual(before);
  });

  test.each([
    ['GROMACS', [0, 0, 1, 1, 2, 3]],
    ['LAMMPS', [0, 0, 1, 1, 2, 2]],
    ['a program that knows only one GPU', [0, 0, 0, 0]],
  ])("under ranks, %s's end up beside theirs", async (_, used) => {
    const { node, script, ranks, cpus } = await gpuNode();
    const pids = ranks(await script({ env: ASKED }), used);
    await node.pass(5);
    expect(socketsOf(cpus(pids))).toEqual(used.map((gpu) => gpu >> 1));
    expect(new Set(cpus(pids)).size).toBe(used.length);
  });

  test('but no rank is squeezed onto fewer CPUs than it has threads', async () => {
    const { node, kernel, script, ranks, cpus } = await gpuNode();
    const pids = ranks(await script({ env: ASKED }), [0, 0, 0, 0]);
    pids.forEach((pid) => kernel.startThread(pid));
    await node.pass(20);
    expect(cpus(pids)).toEqual(['0-1', '2-3', '4-5', '6-7']);
  });

  test('gpu-far judges by the GPU that each uses', async () => {
    const { node, script, ranks } = await gpuNode(TWO);
    ranks(await script(), [0, 0, 1, 0], (id) => ({ cpus: `${2 * id}` }));
    await node.pass(25);
    expect(node.findings()).toMatchObject([{ code: 'gpu-far', rank: 3 }]);
  });
});

describe('the driver', () => {
  test('is asked only while a job holds a GPU, and seldom once that has settled', async () => {
    const { node, driver, script, workers } = await gpuNode();
    await node.launch({ job: 2, env: ASKED });
    await node.pass(60);
    expect(driver.questions).toBe(0);
    workers(await script({ env: ASKED }), [0, 1, 2, 3]);
    await node.pass(60);
    driver.questions = 0;
    for (const job of range(60).map((index) => 10 + index)) {
      await node.launch({ job });
      await node.pass(1);
      node.endJob(job);
    }
    expect(driver.questions).toBe(4);
    node.endJob(1);
    await node.pass(5);
    driver.questions = 0;
    await node.pass(60);
    expect(driver.questions).toBe(0);
  });

  test('that fails shows in the health, and costs nothing else', async () => {
    const { node, driver, script, workers, cpus } = await gpuNode();
    const pids = workers(await script({ env: ASKED }), [0, 2]);
    await node.pass(5);
    driver.problems = ['no answer within 20 s'];
    await node.pass(60);
    expect([node.problems(), cpus(pids)]).toEqual([
      ["the GPUs' use: no answer within 20 s"],
      ['0-3', '4-7'],
    ]);
    driver.problems = [];
    await node.pass(15);
    expect(node.problems()).toEqual([]);
  });
});
