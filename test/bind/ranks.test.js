import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { fakeNode } from '../support/fake-node.js';

const VARIABLES = {
  torchrun: ['LOCAL_RANK', 'LOCAL_WORLD_SIZE'],
  deepspeed: ['LOCAL_RANK', 'LOCAL_SIZE'],
  openmpi: ['OMPI_COMM_WORLD_LOCAL_RANK', 'OMPI_COMM_WORLD_LOCAL_SIZE'],
  hydra: ['MPI_LOCALRANKID', 'MPI_LOCALNRANKS'],
  mvapich: ['MV2_COMM_WORLD_LOCAL_RANK', 'MV2_COMM_WORLD_LOCAL_SIZE'],
  pals: ['PALS_LOCAL_RANKID', 'PALS_LOCAL_SIZE'],
};
const ASKED = { SLURM_AFFINITY_BIND: 'auto,ranks' };
// GPU 0 is on the second socket.
const GPUS = { gpus: ['4-7', '0-3'], slurm: { 'gres.conf': 'Name=gpu File=/dev/nvidia[0-1]' } };

/** A batch script, or with `task` a task of srun's, under which launchers start ranks. */
async function job({ task, env, ...hardware } = {}) {
  const node = await fakeNode(hardware);
  const { kernel } = node;
  const { pid: top, outcome } = await node.launch({ step: task ? 0 : 'batch', env, ...task });
  const launcher = (kind = 'torchrun', more = {}) => {
    const pid = kernel.spawn({ parent: top, name: kind, ...more });
    const rank = (id, size, { env, ...process } = {}) => {
      const [idName, sizeName] = VARIABLES[kind];
      const numbers = {
        [idName]: String(id),
        ...(size !== undefined && { [sizeName]: String(size) }),
      };
      return kernel.spawn({ parent: pid, name: 'worker', env: { ...numbers, ...env }, ...process });
    };
    return { pid, rank, ranks: (size, more) => range(size).map((id) => rank(id, size, more)) };
  };
  const wrap = (pid, spec) => {
    const env = { ...kernel.process(pid).env, ...(spec && { SLURM_AFFINITY_BIND: spec }) };
    return node.call(pid, { pid, rank: true, setsMemoryPolicy: true, env });
  };
  const wrapAll = (pids, spec) => Promise.all(pids.map((pid) => wrap(pid, spec)));
  return {
    node,
    kernel,
    top,
    outcome,
    launcher,
    wrap,
    wrapAll,
    cpus: (pids) => pids.map(kernel.cpusOf),
  };
}

const boundByOpenMpi = ({ rank }) => range(2).map((id) => rank(id, 2, { cpus: String(id) }));

describe.each(['the wrapper', 'the keyword'])('%s', (way) => {
  async function setUp(options = {}) {
    const made = await job({
      ...options,
      env: { ...(way === 'the keyword' && ASKED), ...options.env },
    });
    const bind = async (pids) => {
      await (way === 'the wrapper' ? made.wrapAll(pids) : made.node.pass(2));
      return made.cpus(pids);
    };
    return { ...made, bind };
  }

  test.each(Object.keys(VARIABLES))("divides the batch step among %s's ranks", async (kind) => {
    const { launcher, bind, top, kernel } = await setUp();
    expect(await bind(launcher(kind).ranks(4))).toEqual(['0-1', '2-3', '4-5', '6-7']);
    expect(kernel.cpusOf(top)).toBe('0-7');
  });

  test('puts rank i by the i-th visible GPU, also where its launcher had bound it', async () => {
    const { launcher, bind, kernel } = await setUp({
      ...GPUS,
      env: { CUDA_VISIBLE_DEVICES: '0,1' },
    });
    const ranks = boundByOpenMpi(launcher('openmpi'));
    expect(await bind(ranks)).toEqual(['4-7', '0-3']);
    expect(kernel.process(ranks[1]).env.CUDA_VISIBLE_DEVICES).toBe('0,1');
  });

  test('follows a script that shows each rank one GPU', async () => {
    const { launcher, bind } = await setUp({ ...GPUS, env: { CUDA_VISIBLE_DEVICES: '0,1' } });
    const { rank } = launcher();
    const ranks = ['1', '0'].map((gpu, id) => rank(id, 2, { env: { CUDA_VISIBLE_DEVICES: gpu } }));
    expect(await bind(ranks)).toEqual(['0-3', '4-7']);
  });

  test('tells the workers of --virtual-local-rank apart, on a second node too', async () => {
    const { launcher, bind } = await setUp({ ...GPUS, env: { CUDA_VISIBLE_DEVICES: '0,1' } });
    const { rank } = launcher();
    const ranks = range(2).map((id) =>
      rank(0, 2, {
        env: { RANK: `${2 + id}`, CUDA_VISIBLE_DEVICES: `${id}`, TORCHELASTIC_RUN_ID: 'a' },
      }),
    );
    expect(await bind(ranks)).toEqual(['4-7', '0-3']);
  });

  test("keeps ranks within their task's CPUs", async () => {
    const spec = way === 'the keyword' ? 'auto,ranks' : 'auto';
    const { launcher, bind } = await setUp({
      task: { task: 1, tasks: 2 },
      env: { SLURM_AFFINITY_BIND: spec },
    });
    expect(await bind(launcher('deepspeed').ranks(2))).toEqual(['4-5', '6-7']);
  });

  test('gives two launchers their own cores, and a restarted worker its old place', async () => {
    const { launcher, bind, cpus, kernel } = await setUp();
    const [first, second] = [launcher(), launcher('hydra')];
    const early = first.ranks(2);
    expect(await bind(early)).toEqual(['0-3', '4-7']);
    const late = second.ranks(2);
    expect([await bind(late), cpus(early)]).toEqual([
      ['4-5', '6-7'],
      ['0-1', '2-3'],
    ]);
    kernel.exit(early[1]);
    expect(await bind([first.rank(1, 2)])).toEqual(['2-3']);
    late.forEach((pid) => kernel.exit(pid));
    expect(await bind(second.ranks(2))).toEqual(['4-5', '6-7']);
  });

  test('lets the ranks of a torchrun under mpirun divide that rank', async () => {
    const { launcher, bind } = await setUp();
    const outer = launcher('openmpi').ranks(2);
    await bind(outer);
    const inner = launcher('torchrun', { parent: outer[1] }).ranks(2, {
      env: { TORCHELASTIC_RUN_ID: 'none' },
    });
    expect(await bind(inner)).toEqual(['4-5', '6-7']);
  });

  test.each([
    ['no count', [1, undefined], /does not say how many/],
    ['an absurd count', [1, 99_999_999], /must be a number from 1 to/],
    ['a number past the count', [2, 2], /must be a number from 0 to 1/],
    ['no number', ['-1', 2], /must be a number from 0 to 1/],
    ["another rank's number", [0, 2], /is rank 0 already/],
    ['another count than its siblings', [1, 3], /others of its launcher count 2/],
  ])('leaves a rank with %s where it was, and moves nobody', async (_, numbers, reason) => {
    const { launcher, bind, cpus, node } = await setUp();
    const { rank } = launcher();
    const good = rank(0, 2);
    await bind([good]);
    const bad = rank(...numbers);
    expect([await bind([bad]), cpus([good])]).toEqual([['0-7'], ['0-3']]);
    const rows = (await node.job()).steps[0].tasks.filter(({ pid }) => pid === bad);
    expect(rows).toMatchObject([{ threads: 1, note: { reason: expect.stringMatching(reason) } }]);
  });

  test('holds a rank with its loaders, also across a restart', async () => {
    const { launcher, bind, cpus, kernel, node } = await setUp();
    const ranks = launcher().ranks(2);
    await bind(ranks);
    const loader = kernel.spawn({ parent: ranks[1] });
    await node.pass(7);
    await node.restart(() => [ranks[0], loader].forEach((pid) => kernel.taskset(pid, '0-7')));
    await node.pass(3);
    expect(cpus([...ranks, loader])).toEqual(['0-3', '4-7', '4-7']);
    expect((await node.job()).steps[0].tasks).toMatchObject([
      { rank: undefined, threads: 2 },
      { rank: 0, hold: 'repair', threads: 1 },
      { rank: 1, hold: 'repair', threads: 2 },
    ]);
  });
});

describe('the keyword', () => {
  test('binds the threads and children that a rank has by then', async () => {
    const { launcher, kernel, node, cpus } = await job({
      env: ASKED,
      config: 'audit.interval = 3600',
    });
    await node.pass(5);
    const [, pid] = launcher().ranks(2);
    const others = [kernel.startThread(pid), kernel.spawn({ parent: pid })];
    await node.pass(2);
    expect(cpus(others)).toEqual(['4-7', '4-7']);
  });

  test.each([
    [0.3, 1.7],
    [1.5, 2],
    [2.5, 2],
    [5, 2.5],
  ])('binds a rank that execs %s s after its fork, within %s s', async (late, patience) => {
    const { launcher, kernel, node, cpus } = await job({ env: ASKED });
    const pid = kernel.spawn({ parent: launcher().pid });
    await node.pass(late);
    Object.assign(kernel.process(pid).env, { LOCAL_RANK: '1', LOCAL_WORLD_SIZE: '2' });
    await node.pass(patience);
    expect(cpus([pid])).toEqual(['4-7']);
  });

  test("leaves a lone task's GPUs and threads to its launcher", async () => {
    const { outcome } = await job({
      ...GPUS,
      task: {},
      env: { ...ASKED, CUDA_VISIBLE_DEVICES: '0,1' },
    });
    expect(outcome.export).toEqual({ AFFINITY_CPUS: '0-7', AFFINITY_LOCAL_ID: '0' });
  });

  test("takes a copy of srun's numbers for no rank", async () => {
    const { launcher, node, cpus } = await job({ task: { task: 1, tasks: 2 }, env: ASKED });
    const pid = launcher().rank(1, 2);
    await node.pass(7);
    expect(cpus([pid])).toEqual(['4-7']);
  });

  test("takes no helper of elastic_launch's workers for a rank", async () => {
    const { launcher, node, cpus } = await job({ env: ASKED });
    const python = (code) => ({ args: ['python', '-c', `from multiprocessing.${code}`] });
    const helpers = [
      launcher('torchrun', python('spawn import spawn_main')).rank(0, 2),
      launcher().rank(1, 2, python('resource_tracker import main')),
    ];
    await node.pass(7);
    expect(cpus(helpers)).toEqual(['0-7', '0-7']);
    expect((await node.job()).steps[0].tasks).toHaveLength(1);
  });

  test('takes no child for a rank whose parent has wiped its variables', async () => {
    const { launcher, kernel, node, cpus } = await job({ env: ASKED });
    const pid = launcher().rank(1, 2);
    const loader = kernel.spawn({ parent: pid });
    kernel.process(pid).env = {};
    await node.pass(7);
    expect(cpus([loader])).toEqual(['0-7']);
  });

  test.each([
    ['nobody asked', {}, {}, ['0-7', '0-7']],
    ['the site did', { config: 'binding.default = "auto,ranks"' }, {}, ['0-3', '4-7']],
    [
      'the user said off',
      { config: 'binding.default = "auto,ranks"', env: { SLURM_AFFINITY_BIND: 'off' } },
      {},
      ['0-7', '0-7'],
    ],
    [
      'the user told mpirun',
      { config: 'binding.default = "auto,ranks"' },
      { args: ['mpirun', '--bind-to', 'none'] },
      ['0-7', '0-7'],
    ],
    [
      'mpirun is on another node, and may have been told',
      { config: 'binding.default = "auto,ranks"' },
      { name: 'prted', args: ['/opt/ompi/bin/prted', '--prtemca', 'ess', 'slurm'] },
      ['0-7', '0-7'],
    ],
    ['the user asked, on such a node', { env: ASKED }, { name: 'prted' }, ['0-3', '4-7']],
    ['it is a dry run', { config: 'binding.dry_run = true', env: ASKED }, {}, ['0-7', '0-7']],
  ])('where %s', async (_, options, process, expected) => {
    const { launcher, node, cpus } = await job(options);
    const ranks = launcher('openmpi', process).ranks(2);
    await node.pass(2);
    expect(cpus(ranks)).toEqual(expected);
    expect((await node.job()).steps[0].tasks.map(({ rank }) => rank)).toEqual([undefined, 0, 1]);
  });
});

describe('the wrapper', () => {
  test('finds its launcher above a script, and sets the memory policy and the threads', async () => {
    const { launcher, kernel, wrap } = await job();
    const pid = kernel.spawn({ parent: launcher('hydra').rank(1, 2) });
    expect((await wrap(pid, 'auto,omp,mem_local')).outcome).toMatchObject({
      cpus: '4-7',
      memory: '1',
      export: { AFFINITY_LOCAL_ID: '1', OMP_NUM_THREADS: '4' },
    });
  });

  test.each(['auto,omp', 'auto,omp,ranks'])(
    'sets the threads of a lone rank under %s',
    async (spec) => {
      const { launcher, kernel, wrap } = await job();
      const pid = kernel.spawn({ parent: launcher('hydra').rank(0, 1) });
      expect((await wrap(pid, spec)).outcome.export).toMatchObject({
        OMP_NUM_THREADS: '8',
        OMP_PROC_BIND: 'spread',
      });
    },
  );

  test('says so where there is no launcher', async () => {
    const { kernel, top, wrap } = await job();
    expect(await wrap(kernel.spawn({ parent: top }))).toMatchObject({
      code: 'bad-rank',
      result: 'refused',
    });
  });
});

test('gpu-far names an unbound rank, and its fix ends it', async () => {
  const { launcher, node, kernel } = await job({ ...GPUS, env: { CUDA_VISIBLE_DEVICES: '0,1' } });
  const start = (env) => boundByOpenMpi(launcher('openmpi', { env }));
  const ranks = start();
  await node.pass(9);
  const far = () => node.findings().filter(({ code }) => code === 'gpu-far');
  expect(far()).toMatchObject([{ rank: 0, message: expect.stringMatching(/^Rank 0 /) }]);
  const [, name, value] = /^export (\w+)=(\S+)/.exec(far()[0].fix);
  ranks.forEach((pid) => kernel.exit(pid));
  start({ [name]: value });
  await node.pass(9);
  expect(far()).toEqual([]);
});

test('pile-up names the ranks', async () => {
  const { launcher, node } = await job();
  launcher('hydra', { cpus: '0' }).ranks(3, { busy: 1 });
  await node.pass(14);
  expect(node.findings()).toMatchObject([{ code: 'pile-up', details: { ranks: '0-2' } }]);
});
