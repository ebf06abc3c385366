import { readdirSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { ScriptRequests } from '../../src/jobs/state/script-requests.ts';
import { ALICE, BASE, BOB, fakeNode, OPENMP } from '../support/fake-node.js';

const WIRED = { 'slurm.conf': 'TaskPlugin=task/affinity\nTaskEpilog=/usr/bin/affinity-hook' };
const PINNED_BY_OPENMP = { ...OPENMP, cpus: '0', env: { GOMP_CPU_AFFINITY: '0' } };

async function site(config) {
  const node = await fakeNode({ config, slurm: WIRED });
  /** Ends a task, and gives what its TaskEpilog is told. */
  node.endTask = async ({ pid, stepPath }, { uid = ALICE, ...env } = {}) => {
    const step = /step_(\d+)$/.exec(stepPath)?.[1];
    const variables = {
      ...node.kernel.process(pid).env,
      SLURMD_NODENAME: 'n1',
      SLURM_STEP_ID: step,
      ...env,
    };
    node.kernel.exit(pid);
    const caller = { uid, pid: node.kernel.spawn({ uid, cgroup: `${stepPath}/slurm` }) };
    const told = node.services.reporter.atTaskEnd(caller, '1', variables);
    await node.pass(0.3);
    return told;
  };
  node.flags = () => readdirSync(`${node.folder}/api.sock.reports`);
  return node;
}

async function piledUp(node, options) {
  const task = node.spawnTask({ jobCpus: '0-3', ...options });
  const workers = node.workers(task.pid, 4, PINNED_BY_OPENMP);
  await node.pass(60);
  workers.forEach((pid) => node.kernel.exit(pid));
  return task;
}

describe("at a job's end", () => {
  test('the script is told each finding once, with its cost and the line to change', async () => {
    const node = await site();
    const script = node.spawnTask({ step: 'batch', jobCpus: '0-3' });
    expect(await node.endTask(await piledUp(node))).toEqual([]);
    expect(await node.endTask(script)).toEqual([
      expect.stringMatching(
        /^Job 1 on n1 used 25% of its 24\d CPU-seconds, and 7\d% was idle while its threads waited for a CPU\.$/,
      ),
      expect.stringMatching(/^pile-up \(5\d seconds, 1[678]\d CPU-seconds lost\): 4 busy threads/),
      '  Next time: unset GOMP_CPU_AFFINITY',
    ]);
  });

  test('nothing is added to a file of data, and the finding stays with the job', async () => {
    const node = await site();
    const script = await piledUp(node, { step: 'batch' });
    expect(await node.endTask(script, { AFFINITY_STDERR: '/home/alice/result.json' })).toEqual([]);
    node.endJob();
    await node.pass(3);
    expect((await node.job()).findings).toMatchObject([{ code: 'pile-up' }]);
  });

  test('of a step of many tasks only the last speaks, even across a restart', async () => {
    const node = await site();
    const tasks = range(64).map((task) => node.spawnTask({ task: task + 1, jobCpus: '0-3' }));
    tasks.push(await piledUp(node));
    expect(node.flags()).toEqual(['1']);
    const told = [];
    for (const task of tasks) told.push((await node.endTask(task)).length);
    expect(told).toEqual([...Array(64).fill(0), 3]);
    await node.restart();
    expect([await node.endTask(node.spawnTask({ step: 1 })), node.flags()]).toEqual([[], []]);
  });

  test.each([
    ['the second node has one line', { SLURM_NODEID: '1' }, 1],
    ['so has the twentieth', { SLURM_NODEID: '19', SLURM_JOB_NUM_NODES: '32' }, 1],
    ['the hundredth has none', { SLURM_NODEID: '99' }, 0],
    ['never means never', { SLURM_AFFINITY_REPORT: 'never' }, 0],
    ['another user is told nothing', { uid: BOB }, 0],
  ])('%s', async (_, env, lines) => {
    const node = await site();
    expect(await node.endTask(await piledUp(node), env)).toHaveLength(lines);
  });

  test.each([
    ['', {}, []],
    [
      '',
      { SLURM_AFFINITY_REPORT: 'always' },
      [expect.stringMatching(/used \d+% .* No findings\.$/)],
    ],
    ['report.default = "always"', {}, [expect.stringContaining('No findings')]],
    ['report.default = "always"', { SLURM_AFFINITY_REPORT: 'findings' }, []],
  ])('a healthy job with %j and %j', async (config, env, lines) => {
    const node = await site(config);
    const script = node.spawnTask({ step: 'batch', jobCpus: '0', busy: 1, env });
    await node.pass(20);
    expect(node.flags()).toEqual(config ? ['all'] : []);
    expect(await node.endTask(script)).toEqual(lines);
  });
});

describe('a request that bound nothing', () => {
  const asked = (spec) => ({ env: { SLURM_AFFINITY_BIND: spec } });

  test('before mpirun is told, and its fix binds the ranks', async () => {
    const run = async (spec) => {
      const node = await site();
      const script = node.spawnTask({ step: 'batch', name: 'bash' });
      const mpirun = node.kernel.spawn({ parent: script.pid, ...asked(spec) });
      const rank = node.kernel.spawn({
        parent: mpirun,
        env: { MPI_LOCALRANKID: '1', MPI_LOCALNRANKS: '2' },
      });
      await node.pass(3);
      return { cpus: node.kernel.cpusOf(rank), told: await node.endTask(script) };
    };
    const { told } = await run('strict,cores');
    expect(told[1]).toMatch(/^request-ignored: /);
    expect(await run(/SLURM_AFFINITY_BIND=(\S+)$/.exec(told[2])[1])).toEqual({
      cpus: '1',
      told: [],
    });
  });

  test('is kept for a job that an audit has yet to list, until the job ends', async () => {
    const node = await site();
    const [requests, job] = [new ScriptRequests(), `${BASE}/job_1`];
    const specAfterAnAudit = () => {
      requests.dropEnded([], node.services.node.view.cgroups);
      return requests.of(job)?.spec;
    };
    node.spawnTask({ step: 'batch' });
    requests.note(job, asked('auto').env);
    expect(specAfterAnAudit()).toBe('auto');
    node.endJob();
    expect(specAfterAnAudit()).toBeUndefined();
  });

  test.each([
    ['auto', false, 3],
    ['auto', true, 0],
    ['off', false, 0],
  ])('%s before a plain command, with a step %s, gives %i lines', async (spec, hasStep, lines) => {
    const node = await site();
    const script = node.spawnTask({ step: 'batch', ...asked(spec) });
    if (hasStep) node.kernel.exit((await node.launch({ spec })).pid);
    await node.pass(1);
    expect(await node.endTask(script)).toHaveLength(lines);
  });
});

describe('a refusal', () => {
  async function refused(node, more) {
    const tasks = [];
    for (const task of range(4)) {
      const launched = await node.launch({ task, tasks: 4, spec: 'atuo' });
      tasks.push({
        ...launched,
        printed: node.services.reporter.refuse(launched, { env: {}, ...more }),
      });
    }
    return tasks;
  }
  const TYPO = ['bad binding spec: "atuo" is not a keyword; did you mean "auto"?'];

  test('waits for the first TaskEpilog', async () => {
    const node = await site();
    const tasks = await refused(node);
    expect([tasks.flatMap(({ printed }) => printed), node.flags()]).toEqual([[], ['1']]);
    const told = [];
    for (const task of tasks) told.push(...(await node.endTask(task)));
    expect(told).toEqual(TYPO);
  });

  test("is printed by the plugin's first task", async () => {
    const tasks = await refused(await site(), { setsMemoryPolicy: true });
    expect(tasks.flatMap(({ printed }) => printed)).toEqual(TYPO);
  });

  test('is left to each TaskProlog where the site has no TaskEpilog', async () => {
    expect((await refused(await fakeNode())).map(({ printed }) => printed)).toEqual(
      Array(4).fill(undefined),
    );
  });
});

describe('while a long job runs', () => {
  async function twoJobs(config) {
    const node = await site(config);
    for (const job of [1, 2]) {
      const { pid } = node.spawnTask({ job, step: 'batch', jobCpus: job === 1 ? '0-1' : '2-3' });
      node.workers(pid, 2, { cpus: job === 1 ? '0' : '2' });
    }
    return node;
  }

  test('it is warned once for each finding, and the node at most once a minute', async () => {
    const node = await twoJobs('report.notify = true\nreport.notify_after = 100');
    const counts = [];
    for (const seconds of [95, 30, 40, 200]) {
      counts.push((await node.pass(seconds), node.notified.length));
    }
    await node.restart();
    await node.pass(100);
    expect([counts, node.notified.map(([job]) => job)]).toEqual([
      [0, 1, 2, 2],
      ['1', '2'],
    ]);
    expect(node.notified[0][1]).toContain('affinityctl job 1 --respread');
  });

  test('it is not, unless the site says so', async () => {
    const node = await twoJobs();
    await node.pass(700);
    expect(node.notified).toEqual([]);
  });
});
