// Real tasks in real cgroups, under the first release's programs and under ours.
import { describe, expect, inject, test } from 'vitest';
import { CAN_MAKE_CPUSETS } from '../../support/cgroups.js';
import { A, B, BOTH, cpusOfProcess, CTL, DAEMON, execute } from '../../support/programs.js';
import { programsIn } from '../../support/programs.js';
import { slurmLikeNode } from '../../support/slurm-like-node.js';
import { audits, FAST_AUDITS, findingsOf } from '../../support/workloads.js';
import { kept } from '../kept.js';

const FIRST = programsIn(inject('firstRelease'));
const withOldHook = (daemon, config = '') =>
  slurmLikeNode(FAST_AUDITS + config, { daemon, hook: FIRST.hook });

const widen = (pid) => execute('taskset', ['-apc', BOTH, pid]);
const jobScript = ({ daemon }, context, variables) =>
  execute(FIRST.hook, [], { env: { ...daemon.env, SLURM_SCRIPT_CONTEXT: context, ...variables } });

/** Job 1, which its Prolog gave to user 1234: a fenced task, a repaired one and one that has drifted. */
async function startJob(node) {
  await jobScript(node, 'prolog_slurmd', { SLURM_JOB_ID: 1, SLURM_JOB_UID: 1234 });
  const tasks = {};
  for (const [step, hold] of ['fence', 'repair', 'observe'].entries()) {
    const spec = `${hold},map_cpu:${B}`;
    tasks[hold] = await node.launch({ spec, step, uid: 1234, jobCpus: BOTH });
  }
  await audits(node.daemon, 2);
  await widen(tasks.observe.pid);
  await expect.poll(() => findingsOf(node.daemon)).toMatchObject([{ code: 'drift' }]);
  // A task's name is read again after its exec.
  await expect
    .poll(async () => JSON.stringify(await node.daemon.get('/v1/jobs/1')))
    .not.toContain('"sh"');
  return tasks;
}

describe.runIf(CAN_MAKE_CPUSETS && B)("the first release's hook", () => {
  test.each([
    [`map_cpu:${B}`, ''],
    ['repair,relative,map_cpu:1', ''],
    ['', `binding.default = "map_cpu:${B}"`],
  ])('binds by "%s" %s', async (spec, config) => {
    const [before, now] = [
      await withOldHook(FIRST.daemon, config),
      await withOldHook(DAEMON, config),
    ];
    const [earlier, task] = await Promise.all(
      [before, now].map((node) => node.launch({ spec, jobCpus: BOTH })),
    );
    expect([task.status, cpusOfProcess(task.pid)]).toEqual([0, B]);
    const directives = ({ output }) => output.match(/(export|unset) .*/g);
    expect(directives(task)).toEqual(expect.arrayContaining(directives(earlier)));
  });

  test('binds by auto, and leaves a task alone that asks for nothing', async () => {
    const { launch } = await withOldHook(DAEMON);
    const task = await launch({ spec: 'auto', tasks: 2, jobCpus: BOTH });
    expect(task.output).toContain(`export AFFINITY_CPUS=${cpusOfProcess(task.pid)}\n`);
    const other = await launch({ step: 1 });
    expect([other.output, cpusOfProcess(other.pid)]).toEqual(['0 \n', BOTH]);
  });

  test('fails a task whose request is refused, and says why', async () => {
    const { launch } = await withOldHook(DAEMON);
    expect(await launch({ spec: `map_cpu:${B}`, jobCpus: A })).toMatchObject({
      status: 1,
      output: expect.stringMatching(/print affinityd: .*outside/),
    });
  });

  test('a running job is reported, and counted, as it was', async () => {
    const views = [];
    for (const daemon of [FIRST.daemon, DAEMON]) {
      const node = await withOldHook(daemon);
      await startJob(node);
      const { env, get } = node.daemon;
      const ctl = async (program, ...args) =>
        JSON.parse((await execute(process.execPath, [program, '--json', ...args], { env })).stdout);
      const own = daemon === DAEMON ? CTL : FIRST.ctl;
      const metrics = await get('/metrics');
      views.push({
        answers: {
          job: await ctl(own, 'job', 1),
          status: await ctl(own, 'status'),
          byOldCommand: await ctl(FIRST.ctl, 'job', 1),
        },
        types: metrics.match(/^# TYPE .*/gm),
        series: metrics.match(/^\w\S*/gm),
        gauges: metrics.match(/^affinityd_(jobs|tasks|cpus|cores|job_cpus|bindings_total)\b.*/gm),
      });
    }
    const [before, now] = views;
    expect(now.answers).toMatchObject(kept(before.answers));
    for (const kind of ['types', 'gauges']) {
      expect(now[kind]).toEqual(expect.arrayContaining(before[kind]));
    }
    const lasting = before.series.filter((name) => !name.startsWith('affinityd_build_info'));
    expect(now.series).toEqual(expect.arrayContaining(lasting));
  });

  test.each(['SIGTERM', 'SIGKILL'])('a job is held across an upgrade after %s', async (signal) => {
    const node = await withOldHook(FIRST.daemon);
    const ended = await node.launch({ job: 2, spec: `map_cpu:${A}` });
    await audits(node.daemon, 2);
    await node.cgroups.remove(ended.jobPath);
    await expect.poll(() => node.daemon.get('/v1/jobs/2')).toMatchObject({ running: false });
    const tasks = await startJob(node);
    const before = await Promise.all([1, 2].map((id) => node.daemon.get(`/v1/jobs/${id}`)));
    expect(before[0]).toMatchObject({ uid: 1234, steps: [{}, {}, {}] });

    await node.daemon.stop(signal);
    await node.crashAndRestart();
    const { daemon, cgroups } = node;
    await expect.poll(() => daemon.get('/v1/jobs/1')).toMatchObject(kept(before[0]));
    expect(await daemon.get('/v1/jobs/2')).toMatchObject(before[1]);

    await widen(tasks.repair.pid);
    cgroups.write(tasks.fence.path, BOTH);
    await expect.poll(() => cpusOfProcess(tasks.repair.pid)).toBe(B);
    await expect.poll(() => cgroups.cpus(tasks.fence.path)).toBe(B);
    expect(cpusOfProcess(tasks.observe.pid)).toBe(BOTH);
  });

  test("a registration outlives the upgrade, and the old hook's Epilog ends it", async () => {
    const node = await withOldHook(FIRST.daemon);
    const { result } = await node.daemon.get(`/v1/translate?from=machine&to=abstract&value=${A}`);
    const { body } = await node.daemon.call('PUT', '/v1/jobs/1', { cpuIds: result });
    await node.launch({ jobCpus: body.cpus === BOTH ? A : BOTH });
    const mismatch = [{ code: 'cpuset-mismatch' }];
    await expect.poll(() => findingsOf(node.daemon)).toMatchObject(mismatch);
    await node.crashAndRestart();
    await expect.poll(() => findingsOf(node.daemon)).toMatchObject(mismatch);
    await jobScript(node, 'epilog_slurmd', { SLURM_JOB_ID: 1 });
    await expect.poll(() => findingsOf(node.daemon)).toEqual([]);
  });
});
