// What is kept of jobs, with real processes under the built daemon.
import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { CAN_MAKE_CPUSETS } from '../support/cgroups.js';
import { A, B, BOTH, cpusOfProcess, execute } from '../support/programs.js';
import { slurmLikeNode } from '../support/slurm-like-node.js';
import { AS_NOBODY, drifted, ended, moveTo } from '../support/staged-jobs.js';
import { audits, FAST_AUDITS, findingsOf, spinners } from '../support/workloads.js';

describe.runIf(CAN_MAKE_CPUSETS && B)('under the built daemon', () => {
  const DRIFTED = { running: false, findings: [{ code: 'drift' }] };

  test('findings outlast a kill -9, whether the job ends before the restart or after', async () => {
    const node = await slurmLikeNode(FAST_AUDITS);
    const first = await drifted(node);
    await node.crashAndRestart();
    expect(await ended(node, first)).toMatchObject(DRIFTED);
    const second = await drifted(node, { job: 2 });
    await node.crashAndRestart(() => node.cgroups.remove(second.jobPath));
    expect(await node.daemon.get('/v1/jobs/2')).toMatchObject(DRIFTED);
  });

  test("a requeued job does not show its last run's findings", async () => {
    const node = await slurmLikeNode(FAST_AUDITS);
    await ended(node, await drifted(node));
    const again = await node.launch({ jobCpus: BOTH });
    await audits(node.daemon, 2);
    expect((await ended(node, again)).findings).toEqual([]);
  });

  test('a later registration keeps the CPUs of an earlier one', async () => {
    const { daemon, launch } = await slurmLikeNode(FAST_AUDITS);
    await daemon.call('PUT', '/v1/jobs/1', { cpuIds: '0' });
    await launch({ jobCpus: B });
    await audits(daemon, 3);
    await daemon.call('PUT', '/v1/jobs/1', { uid: 0, gpus: '' });
    await audits(daemon, 3);
    expect(await findingsOf(daemon)).toMatchObject([{ code: 'cpuset-mismatch' }]);
  });

  test('an error after 256 warnings reaches the log and the history, in lines that fit', async () => {
    const node = await slurmLikeNode(FAST_AUDITS);
    const { daemon, cgroups } = node;
    const { join: enter } = cgroups.task({ jobCpus: BOTH, leaf: 'task_special' });
    const variables = `SLURM_LOCALID=0 SLURM_CPU_BIND_TYPE=map_cpu: SLURM_CPU_BIND_LIST=${A}`;
    // They count as tasks of their own only if their parent is gone when they are first seen.
    daemon.child.kill('SIGSTOP');
    await execute('sh', [
      '-c',
      `${enter}; for _ in $(seq 256); do ${variables} sleep 600 >/dev/null 2>&1 & done`,
    ]);
    daemon.child.kill('SIGCONT');
    await expect.poll(async () => (await findingsOf(daemon)).length).toBe(256);
    const task = await node.launch({ step: 1, spec: `map_cpu:${A}`, command: spinners(2) });
    await expect.poll(async () => (await findingsOf(daemon))[0].code).toBe('pile-up');
    const job = await ended(node, task);
    expect([job.findings[0].code, job.droppedFindings]).toEqual(['pile-up', 1]);
    expect(daemon.log).toContainEqual(expect.objectContaining({ code: 'pile-up', level: 'error' }));
    expect(Math.max(...daemon.log.map((line) => JSON.stringify(line).length))).toBeLessThan(48_000);
  });

  test('a task that strays now and then gets a finding, and not a line each time', async () => {
    const { launch, daemon } = await slurmLikeNode(FAST_AUDITS);
    const { pid } = await launch({ spec: `repair,map_cpu:${A}`, jobCpus: BOTH });
    for (let repairs = 0; repairs < 5; repairs++) {
      await audits(daemon, 7);
      await moveTo(B, pid);
      await expect.poll(() => cpusOfProcess(pid)).toBe(A);
    }
    expect(daemon.log.filter(({ msg }) => msg === 'binding restored')).toHaveLength(1);
    expect(daemon.log).toContainEqual(expect.objectContaining({ msg: 'finding', code: 'drift' }));
  });

  test("a bound shell's child under another uid is left alone", async () => {
    const { launch, daemon } = await slurmLikeNode(FAST_AUDITS);
    const command = `sh -c '${AS_NOBODY} taskset -c ${B} sh -c "echo \\$\\$ >&2; exec sleep 600" & wait'`;
    const { child } = await launch({ spec: `repair,map_cpu:${A}`, jobCpus: BOTH, command });
    const pid = Number((await once(child.stderr, 'data'))[0]);
    await audits(daemon, 4);
    expect(cpusOfProcess(pid)).toBe(B);
  });
});
