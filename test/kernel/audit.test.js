import { describe, expect, test } from 'vitest';
import { CAN_MAKE_CPUSETS } from '../support/cgroups.js';
import {
  A,
  B,
  BOTH,
  cpusOfProcess,
  ctl,
  execute,
  masksOfThreads,
  NOBODY,
} from '../support/programs.js';
import { slurmLikeNode } from '../support/slurm-like-node.js';
import { moveTo } from '../support/staged-jobs.js';
import { audits, FAST_AUDITS, findingsOf, SPIN, spinners, THREADED } from '../support/workloads.js';

const slurmBinding = (cpu) => ({ SLURM_CPU_BIND_TYPE: 'map_cpu:', SLURM_CPU_BIND_LIST: cpu });

describe.runIf(CAN_MAKE_CPUSETS && B)('the audit', () => {
  test('lists jobs that never called the hook, and jobs older than the daemon', async () => {
    const node = await slurmLikeNode(FAST_AUDITS);
    expect(await node.daemon.get('/v1/jobs')).toEqual({ layout: 'understood', jobs: [] });
    const { pid } = await node.launch({ job: 7, jobCpus: A, env: slurmBinding(A) });
    await node.crashAndRestart();
    const task = { pid, localId: 0, name: 'sleep', intended: A, actual: A, source: 'slurm' };
    await expect
      .poll(() => node.daemon.get('/v1/jobs'))
      .toMatchObject({ jobs: [{ id: '7', cpus: A, steps: [{ name: '0', tasks: [task] }] }] });
  });

  test('tells an unknown layout from no jobs', async () => {
    const { cgroups, daemon } = await slurmLikeNode(FAST_AUDITS);
    cgroups.make(`${cgroups.base}/allocation-7/step_0`);
    await expect.poll(() => daemon.get('/v1/jobs')).toEqual({ layout: 'unknown', jobs: [] });
    expect(await findingsOf(daemon)).toMatchObject([{ code: 'cgroup-layout-unknown' }]);
  });

  test('puts a stray thread back, also after a crash, and leaves its siblings', async () => {
    const node = await slurmLikeNode(FAST_AUDITS);
    const { pid } = await node.launch({
      spec: `repair,map_cpu:${A}`,
      jobCpus: BOTH,
      command: THREADED,
    });
    await expect.poll(() => masksOfThreads(pid).size).toBeGreaterThan(2);
    const tid = [...masksOfThreads(pid).keys()].at(-1);
    await moveTo(B, tid);
    await expect.poll(() => cpusOfProcess(tid)).toBe(A);
    await node.crashAndRestart(() => moveTo(BOTH, tid));
    expect(new Set(masksOfThreads(pid).values())).toEqual(new Set([A]));
    expect(await findingsOf(node.daemon)).toEqual([]);
  });

  test('keeps apart the tasks that share a cgroup, each with its children', async () => {
    const { launch, daemon } = await slurmLikeNode(FAST_AUDITS);
    const shared = { leaf: 'task_special', tasks: 2, jobCpus: BOTH, spec: `map_cpu:${A},${B}` };
    const command = `sh -c 'taskset -c ${BOTH} sleep 600 & wait'`;
    await launch({ ...shared, task: 0, command });
    await launch({ ...shared, task: 1, command });
    await expect
      .poll(() => daemon.get('/v1/jobs/1'))
      .toMatchObject({
        repairs: 2,
        steps: [
          {
            tasks: [
              { actual: A, threads: 2, hold: 'repair' },
              { actual: B, threads: 2 },
            ],
          },
        ],
      });
    expect((await ctl(['job', 1], daemon)).stdout).toMatch(
      /Not fenced, as Slurm gave it no cgroup/,
    );
  });

  test('restores a fence', async () => {
    const { launch, cgroups } = await slurmLikeNode(FAST_AUDITS);
    const { pid, path } = await launch({ spec: `map_cpu:${A}`, jobCpus: BOTH });
    cgroups.write(path, B);
    await expect.poll(() => [cgroups.cpus(path), cpusOfProcess(pid)]).toEqual([A, A]);
  });

  test('under observe, reports a stray and leaves it; narrowing is no drift', async () => {
    const { launch, daemon } = await slurmLikeNode(FAST_AUDITS);
    const narrowing = await launch({ spec: 'observe,none', jobCpus: BOTH, step: 1 });
    const { pid } = await launch({ spec: `observe,map_cpu:${A}`, jobCpus: BOTH });
    await Promise.all([moveTo(B, narrowing.pid), moveTo(B, pid)]);
    await expect
      .poll(() => findingsOf(daemon))
      .toMatchObject([
        { code: 'drift', job: '1', step: '0', task: 0, details: { intended: A, actual: B } },
      ]);
    expect(cpusOfProcess(pid)).toBe(B);
    await execute('sh', ['-c', (await findingsOf(daemon))[0].fix]);
    await expect.poll(() => findingsOf(daemon)).toEqual([]);
  });

  test('backs off from a program that keeps undoing the repair', async () => {
    const { launch, daemon } = await slurmLikeNode(FAST_AUDITS);
    const command = `sh -c 'while taskset -pc ${B} $$ >/dev/null; do sleep 0.02; done'`;
    await launch({ spec: `repair,map_cpu:${A}`, jobCpus: BOTH, command });
    await expect
      .poll(() => findingsOf(daemon))
      .toMatchObject([{ code: 'drift', message: expect.stringContaining('undid 6 repairs') }]);
  });

  test('finds a pile-up, which only its owner may spread, and remembers it', async () => {
    const { launch, daemon, cgroups } = await slurmLikeNode(FAST_AUDITS);
    const task = await launch({ spec: `map_cpu:${A}`, jobCpus: BOTH, command: spinners(2) });
    await expect
      .poll(() => findingsOf(daemon))
      .toMatchObject([{ code: 'pile-up', details: { threads: 2, cpus: A, idle: B } }]);
    expect(await daemon.callAs(NOBODY, 'POST', '/v1/jobs/1/respread')).toMatchObject({
      code: 'forbidden',
    });
    expect(await daemon.callAs(NOBODY, 'GET', '/v1/findings')).toEqual({ findings: [] });
    expect(Object.keys(await daemon.callAs(NOBODY, 'GET', '/v1/jobs/1'))).toEqual([
      'id',
      'running',
      'cpus',
      'abstractCpus',
    ]);

    const { moves } = JSON.parse((await ctl(['job', 1, '--respread', '--json'], daemon)).stdout);
    await audits(daemon, 5);
    expect(moves.map(({ pid }) => cpusOfProcess(pid))).toEqual([A, B]);
    expect(await findingsOf(daemon)).toEqual([]);

    await cgroups.remove(task.jobPath);
    await expect
      .poll(() => daemon.get('/v1/jobs/1'))
      .toMatchObject({ running: false, findings: [{ code: 'pile-up' }] });
    await expect
      .poll(() => daemon.log)
      .toContainEqual(expect.objectContaining({ job: '1', msg: 'job ended with findings' }));
  });

  test('a job that was found innocent is not overlooked when it piles up a moment later', async () => {
    const { launch, daemon } = await slurmLikeNode(FAST_AUDITS);
    const command = `sh -c 'exec 3<&0; (read -r _ <&3; while :; do :; done) & while :; do :; done'`;
    const { child } = await launch({ spec: `map_cpu:${A}`, jobCpus: BOTH, command });
    await audits(daemon, 8);
    expect(await findingsOf(daemon)).toEqual([]);
    child.stdin.end('\n');
    await expect.poll(() => findingsOf(daemon)).toMatchObject([{ code: 'pile-up' }]);
  });

  test('spreads a pile-up unasked where the site says so', async () => {
    const { launch, daemon } = await slurmLikeNode(`${FAST_AUDITS}audit.respread = true`);
    await launch({ spec: `repair,map_cpu:${A}`, jobCpus: BOTH, command: spinners(2) });
    await expect
      .poll(() => daemon.log.find(({ moves }) => moves)?.moves)
      .toMatchObject([{ cpus: A }, { cpus: B }]);
  });

  test('a deliberate overcommit and sleeping threads raise nothing', async () => {
    const { launch, daemon } = await slurmLikeNode(FAST_AUDITS);
    const both = { spec: `map_cpu:${A}`, tasks: 3, jobCpus: BOTH };
    await launch({ ...both, task: 0, command: SPIN });
    await launch({ ...both, task: 1, command: SPIN });
    await launch({ ...both, task: 2, command: THREADED });
    await audits(daemon, 25);
    expect(daemon.log.filter(({ msg }) => msg === 'finding')).toEqual([]);
  });

  test.each([
    ['', ['job-overlap', 'job-overlap']],
    ['audit.oversubscribed = true', []],
  ])('two jobs on one CPU, with %j', async (setting, codes) => {
    const { launch, daemon } = await slurmLikeNode(FAST_AUDITS + setting);
    await launch({ job: 1, jobCpus: BOTH });
    const { child } = await launch({ job: 2, jobCpus: B });
    await audits(daemon, 4);
    expect((await findingsOf(daemon)).map(({ code }) => code)).toEqual(codes);
    child.kill('SIGSTOP');
    await expect.poll(() => findingsOf(daemon)).toEqual([]);
  });

  test('answers for a job that came and went between two audits', async () => {
    const { launch, daemon, cgroups } = await slurmLikeNode('audit.interval = 3600');
    await cgroups.remove((await launch({ job: 9, spec: `map_cpu:${B}`, jobCpus: BOTH })).jobPath);
    expect(await daemon.get('/v1/jobs/9')).toMatchObject({
      running: false,
      steps: [{ tasks: [{ intended: B }] }],
    });
  });
});
