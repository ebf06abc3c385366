// Advice on nodes and jobs that test/apps cannot stage. It tries the rest on the real programs.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { adviseOnMemory } from '../../src/audit/advice/memory.ts';
import { CAUSES } from '../../src/audit/advice/advice.ts';
import { causeOfIdling } from '../../src/audit/advice/idle-cores.ts';
import { newRequest } from '../../src/audit/advice/request.ts';
import { adviseOnThreads } from '../../src/audit/advice/threads.ts';
import { reportMode } from '../../src/audit/report/mode.ts';
import { toldToOwner } from '../../src/audit/report/user-report.ts';
import { range } from '../../src/base/collections.ts';
import { isStderrData } from '../../src/jobs/model/output-file.ts';
import { parseConfig } from '../../src/settings/config.ts';
import { documentText } from '../support/documents.js';
import { ALICE, fakeNode, OPENMP } from '../support/fake-node.js';
import { ids, SEEDED } from '../support/machines.js';

const QUICK = 'audit.idle_after = 10\naudit.oversubscribed_after = 4';
const slurmWith = (lines = '') => ({
  'slurm.conf': `TaskPlugin=task/affinity\nSelectTypeParameters=CR_Core_Memory\n${lines}`,
});

/** A batch job on CPUs from 0, with the variables that sbatch gives it. */
async function batchJob(cpus, asked, lines) {
  const node = await fakeNode({ config: QUICK, slurm: slurmWith(lines) });
  const named = Object.entries({ CPUS_ON_NODE: cpus, ...asked });
  const env = Object.fromEntries(named.map(([name, value]) => [`SLURM_${name}`, String(value)]));
  const { pid } = node.spawnTask({ step: 'batch', name: 'bash', jobCpus: `0-${cpus - 1}`, env });
  async function findingAfter(seconds = 16) {
    await node.pass(seconds);
    expect(node.findings()).toHaveLength(1);
    return node.findings()[0];
  }
  return { node, pid, findingAfter };
}

test('the manual explains every cause', () => {
  const page = documentText('docs/causes.md');
  expect(CAUSES.filter((cause) => !page.includes(`\`${cause}\``))).toEqual([]);
});

describe('idle cores', () => {
  test.for([
    [
      4,
      { CPUS_PER_TASK: 4 },
      '',
      'one-thread',
      '--cpus-per-task=1   # in place of --cpus-per-task=4',
    ],
    [8, { NTASKS: 8 }, '', 'one-thread', '--ntasks=1   # in place of --ntasks=8'],
    [
      4,
      { NTASKS: 4, JOB_NUM_NODES: 1, NTASKS_PER_NODE: 4 },
      '',
      'one-thread',
      '--ntasks=1 --ntasks-per-node=1   # in place of --ntasks=4 --ntasks-per-node=4',
    ],
    [4, { NTASKS: 8, JOB_NUM_NODES: 2 }, '', 'one-thread', 'ask for 1 core on this node'],
    [
      4,
      { CPUS_PER_TASK: 4, MEM_PER_CPU: 1 },
      '',
      'one-thread',
      '--cpus-per-task=1 --mem=4M   # in place of --cpus-per-task=4 --mem-per-cpu=1M',
    ],
    [
      4,
      { CPUS_PER_TASK: 4, MEM_PER_CPU: 2 },
      'MaxMemPerCPU=2',
      'one-thread',
      'ask for 1 core on this node, if it can do with less than its 8 MiB',
    ],
    [
      3,
      { CPUS_PER_TASK: 1, MEM_PER_NODE: 450 },
      'MaxMemPerCPU=150',
      'came-with-memory',
      'ask for less memory, if it needs less',
    ],
    [
      8,
      { NTASKS: 1 },
      '',
      'came-with-node',
      'leave out --exclusive, or choose a partition whose nodes are shared',
    ],
  ])('one thread on %i CPUs, with %o %s', async ([cpus, asked, lines, cause, fix]) => {
    const { node, pid, findingAfter } = await batchJob(cpus, asked, lines);
    node.workers(pid, 1, { name: 'serial' });
    expect(await findingAfter()).toMatchObject({
      code: 'idle-cores',
      cause,
      fix,
      program: 'serial',
    });
  });

  test.for([
    [{ hasRunSteps: false }, 'node-unused'],
    [{ busyCores: 0.01, ioWaitCpus: 0.9 }, 'io-wait'],
    [{ busyCores: 0.01 }, 'nothing-ran'],
    [{ busyCores: 2.5 }, 'unknown'],
  ])('%o is %s', ([seen, cause]) => {
    const usual = {
      holding: { cpus: 8, cores: 8 },
      hasRunSteps: true,
      busyCores: 0,
      ioWaitCpus: 0,
    };
    expect(causeOfIdling({ ...usual, ...seen })).toBe(cause);
  });

  test("an mpirun's sleeping ranks each keep a task, also after the script has ended", async () => {
    const { node, pid } = await batchJob(8, { NTASKS: 4, CPUS_PER_TASK: 2 });
    const parent = node.kernel.spawn({ parent: pid, name: 'mpirun' });
    const ranks = range(4).map((rank) =>
      node.kernel.spawn({ parent, env: { MPI_LOCALRANKID: String(rank), MPI_LOCALNRANKS: '4' } }),
    );
    await node.pass(16);
    for (const ended of [...ranks, parent, pid]) node.kernel.exit(ended);
    await node.pass(2);
    node.endJob();
    await node.pass(3);
    expect((await node.job()).findings).toMatchObject([
      { cause: 'nothing-ran', fix: '--cpus-per-task=1   # in place of --cpus-per-task=2' },
    ]);
  });
});

test('a new request always fits, and keeps its memory and the CPUs that it needs', () => {
  const [small, optional] = [
    fc.integer({ min: 1, max: 8 }),
    (one) => fc.option(one, { nil: undefined }),
  ];
  const limits = optional(fc.constantFrom(100, 150, 400));
  const cases = fc.tuple(small, small, optional(fc.constant(100)), limits, small, small);
  fc.assert(
    fc.property(cases, ([tasks, cpusPerTask, memPerCpu, maxMemPerCpu, cpus, newTasks]) => {
      const request = { nodes: 1, tasks, cpusPerTask, memPerCpu, cpus: tasks * cpusPerTask };
      const value = (text, name) =>
        Number(new RegExp(`--${name}=(\\d+)`).exec(text)?.[1]) || undefined;
      const sizeOf = (text) =>
        (value(text, 'ntasks') ?? tasks) * (value(text, 'cpus-per-task') ?? cpusPerTask);
      const fits = (words) => sizeOf(words.join(' ')) <= 16;
      const [now] = newRequest({ request, maxMemPerCpu, fits }, cpus, newTasks)?.split('#') ?? [];
      if (now === undefined) return;
      expect(sizeOf(now)).toBeGreaterThanOrEqual(cpus);
      expect(sizeOf(now)).toBeLessThanOrEqual(16);
      expect(value(now, 'mem') ?? sizeOf(now) * (memPerCpu ?? 0)).toBeGreaterThanOrEqual(
        request.cpus * (memPerCpu ?? 0),
      );
    }),
    SEEDED,
  );
});

describe('too many workers', () => {
  test.each([
    [6, '--cpus-per-task=6   # in place of --cpus-per-task=2'],
    [24, 'start 2 workers at a time'],
  ])('%i of them get more CPUs only where the node has those', async (workers, fix) => {
    const { node, pid, findingAfter } = await batchJob(2, { CPUS_PER_TASK: 2 });
    node.workers(pid, workers);
    expect(await findingAfter()).toMatchObject({ cause: 'too-many-workers', fix });
  });

  test('that all end before an audit has read them are traced to their option', async () => {
    const { node, pid } = await batchJob(2, { CPUS_PER_TASK: 2 });
    const { kernel } = node;
    kernel.before = (_, path) =>
      String(path).endsWith('/environ')
        ? new Promise((resume) => kernel.clock.after(60, resume))
        : undefined;
    for (let audits = 0; audits < 8; audits++) {
      const compilers = node.workers(pid, 8, { name: 'cc1', env: { MAKEFLAGS: ' -j8' } });
      await node.pass(2);
      for (const compiler of compilers) kernel.exit(compiler);
    }
    expect(node.findings()).toMatchObject([{ cause: 'worker-option' }]);
  });

  test("mpirun's ranks are kept, and each gets a task", async () => {
    const { node, pid, findingAfter } = await batchJob(2, { NTASKS: 2 });
    const mpirun = node.kernel.spawn({ parent: pid, name: 'mpirun', args: ['mpirun', '-np', '6'] });
    node.workers(mpirun, 6, { name: 'solver' });
    expect((await findingAfter()).fix).toBe('--ntasks=6   # in place of --ntasks=2');
  });
});

test.for([
  ['xz --threads=8 -T 16 a', {}, '-T 2   # in place of -T 16'],
  ['xz --threads=8 a', {}, '--threads=2   # in place of --threads=8'],
  ['xz -T0 a', {}, '-T2   # in place of -T0'],
  ['zstd a', { ZSTD_NBTHREADS: '8' }, 'export ZSTD_NBTHREADS=2'],
  ['gmx_mpi mdrun -ntomp 0', {}, '-ntomp 2   # in place of -ntomp 0'],
  ['gmx mdrun -nt 8', {}, '-nt 2   # in place of -nt 8'],
  [
    'gmx_mpi mdrun -ntomp 8',
    { OMP_NUM_THREADS: '8' },
    'export OMP_NUM_THREADS=2\n-ntomp 2   # in place of -ntomp 8',
  ],
  ['solver', { OMP_NUM_THREADS: '8' }, 'have the program start 2 threads'],
])('eight threads of "%s" with %o', ([command, variables, fix]) => {
  const words = command.split(' ');
  const program = { name: words[0], arguments: words, variables, libraries: [], threadNames: [] };
  const threading = { program, processes: 1, busy: 8, wanted: 2, cpus: { mask: 2, node: 8 } };
  expect(adviseOnThreads(threading).fix).toBe(fix);
});

test('a pinning variable is not blamed where no runtime obeys it', async () => {
  const { node, pid, findingAfter } = await batchJob(2, {});
  node.workers(pid, 2, { cpus: '0', env: { OMP_PROC_BIND: 'true', KMP_AFFINITY: 'compact' } });
  expect(await findingAfter()).toMatchObject({ code: 'pile-up', cause: 'unknown' });
});

test('a pinning variable is blamed where it pinned the parent of workers that load no runtime', async () => {
  const { node, pid, findingAfter } = await batchJob(2, {});
  const pinned = { cpus: '0', env: { OMP_PROC_BIND: 'true' } };
  node.workers(node.kernel.spawn({ parent: pid, ...OPENMP, ...pinned }), 2, pinned);
  expect(await findingAfter()).toMatchObject({
    cause: 'pinning-variable',
    nextTime: 'unset OMP_PROC_BIND',
  });
});

test('only the owner and root learn which program it was and when, and it stays text', async () => {
  const { node, pid, findingAfter } = await batchJob(2, {});
  const [earlier] = node.workers(pid, 1, { name: 'unpack' });
  await node.pass(20);
  node.kernel.exit(earlier);
  node.workers(pid, 2, { name: 'python', args: ['/bin/python', 'my/\x1b[1mtrain.py'], cpus: '0' });
  const finding = await findingAfter();
  expect(toldToOwner(finding)).toMatch(
    /The program was "python \\x1b\[1mtrain\.py", from 0:2\d into/,
  );
  expect(JSON.stringify(await node.job(1, { uid: ALICE }))).toContain('train.py');
  const others = [
    await node.job(1, 'monitoring'),
    node.services.jobs.findings('monitoring'),
    node.log,
  ];
  expect(JSON.stringify(others)).toMatch(/^(?!.*train\.py).*pile-up/);
});

test('drift from a taskset is never answered with a fence', async () => {
  const node = await fakeNode();
  const env = { SLURM_CPU_BIND_TYPE: 'map_cpu:', SLURM_CPU_BIND_LIST: '0,1' };
  for (const [task, _] of ['/usr/bin/numactl', './wrapper'].entries()) {
    node.spawnTask({ task, tasks: 2, env: { ...env, _ }, cpus: `${4 + task}`, busy: 1 });
  }
  await node.pass(8);
  expect(node.findings().map(({ nextTime }) => nextTime)).toEqual([
    'start the program without numactl',
    'export SLURM_AFFINITY_BIND=repair',
  ]);
});

test.for([
  [{ ownMiB: 1500, jobMiB: 1500 }, 'larger-than-node', /more NUMA nodes/],
  [{ jobMiB: 1500 }, 'larger-than-node', /more NUMA nodes/],
  [{ use: { free: 20, fileCache: 700 } }, 'file-cache', /mem_local/],
  [{ use: { free: 20, fileCache: 50 } }, 'unknown', /mem_prefer/],
  [{ localMiB: undefined }, 'unknown', /mem_prefer/],
  [{ use: { free: 600, fileCache: 50 } }, 'unknown', /mem_local/],
])('remote memory with %o', ([facts, cause, fix]) => {
  const usual = { startedBy: 'srun', local: ids('0'), localMiB: 1000, ownMiB: 400, jobMiB: 400 };
  expect(adviseOnMemory({ ...usual, remoteMiB: 300, ...facts })).toMatchObject({
    cause,
    fix: expect.stringMatching(fix),
  });
});

describe('a report', () => {
  const settings = (text = '') => parseConfig(text, 'config').report;
  const isWritten = (file) =>
    reportMode(settings(), { AFFINITY_STDERR: `/home/a/${file}` }) !== 'never';

  test('is written to a log, and to no other file', () => {
    const logs = [
      'slurm-12.out',
      'slurm-12_3.out',
      'a.err',
      'job.o12',
      'train.log.12',
      'errors',
      'x.LOG',
    ];
    const data = [
      'result.json',
      'table.csv',
      'out.txt',
      'main.o',
      'terrain',
      'log.json',
      'a.out.gz',
    ];
    expect([...logs, ...data].filter(isWritten)).toEqual(logs);
  });

  test.each([
    [{ SLURM_JOB_STDOUT: 'result.json' }, true],
    [{ SLURM_JOB_STDOUT: 'result.json', SLURM_JOB_STDERR: 'result.json' }, true],
    [{ SLURM_JOB_STDOUT: 'result.json', SLURM_JOB_STDERR: 'messages' }, false],
    [{ SLURM_JOB_STDOUT: '%x.o%j' }, false],
    [{}, undefined],
  ])("follows the Prolog's word on %o", (variables, isData) => {
    expect(isStderrData(variables)).toBe(isData);
    const mode = reportMode(settings(), { AFFINITY_STDERR: '/messages' }, isData);
    expect(mode).toBe(isData === false ? 'findings' : 'never');
  });

  test("follows the site's first rule that matches, unless the user has chosen", () => {
    const site = settings(`report.default = "never"
      report.rules = [{ user = "bob", default = "never" }, { partition = ["debug"], qos = "Low", default = "findings" }]`);
    const inDebug = { SLURM_JOB_PARTITION: 'debug', SLURM_JOB_QOS: 'low' };
    const jobs = [
      {},
      inDebug,
      { ...inDebug, SLURM_JOB_USER: 'bob' },
      { SLURM_AFFINITY_REPORT: 'always' },
    ];
    expect(jobs.map((job) => reportMode(site, job))).toEqual([
      'never',
      'findings',
      'never',
      'always',
    ]);
  });
});
