import { describe, expect, test } from 'vitest';
import { CAN_MAKE_CPUSETS } from '../support/cgroups.js';
import { A, B, BOTH, cpusOfProcess, execute, HOOK, NOBODY } from '../support/programs.js';
import { slurmLikeNode } from '../support/slurm-like-node.js';
import { audits, FAST_AUDITS, findingsOf } from '../support/workloads.js';

const abstract = async (daemon, cpus) =>
  (await daemon.get(`/v1/translate?from=machine&to=abstract&value=${cpus}`)).result;

describe.runIf(CAN_MAKE_CPUSETS && B)('registered allocations and site rules', () => {
  /** A job of both CPUs, registered as holding all but one core. */
  async function misregistered(config = '') {
    const node = await slurmLikeNode(FAST_AUDITS + config);
    const { body } = await node.daemon.call('PUT', '/v1/jobs/1', {
      cpuIds: await abstract(node.daemon, A),
    });
    const task = await node.launch({ jobCpus: body.cpus === BOTH ? A : BOTH });
    await expect.poll(() => findingsOf(node.daemon)).toMatchObject([{ code: 'cpuset-mismatch' }]);
    return { ...node, task };
  }

  test("Slurm's cpuset wins over a registration, and the difference is reported", async () => {
    const { cgroups, task, daemon } = await misregistered('cgroup.write_allocations = true');
    expect((await findingsOf(daemon))[0].details.actual).toBe(cgroups.cpus(task.jobPath));
    const env = { ...daemon.env, SLURM_JOB_ID: 1, SLURM_SCRIPT_CONTEXT: 'epilog_slurmd' };
    await execute(HOOK, [], { env });
    await expect.poll(() => findingsOf(daemon)).toEqual([]);
  });

  test('a registration ends with that run of the job', async () => {
    const { cgroups, task, daemon, launch } = await misregistered();
    const cpus = cgroups.cpus(task.jobPath);
    await cgroups.remove(task.jobPath);
    await launch({ jobCpus: cpus });
    await audits(daemon, 4);
    expect(await findingsOf(daemon)).toEqual([]);
  });

  test('only root registers, and only CPUs that exist', async () => {
    const { daemon } = await slurmLikeNode();
    expect(await daemon.callAs(NOBODY, 'PUT', '/v1/jobs/1', { cpuIds: '0' })).toMatchObject({
      code: 'forbidden',
    });
    expect(await daemon.callAs(NOBODY, 'DELETE', '/v1/jobs/1')).toMatchObject({
      code: 'forbidden',
    });
    expect((await daemon.call('PUT', '/v1/jobs/1', { cpuIds: '60000' })).body.code).toBe(
      'no-such-id',
    );
    expect((await daemon.call('PUT', '/v1/jobs/1', { cpus: '0' })).body.code).toBe('bad-request');
  });

  test("a site's default binds a task that asked for nothing, and never fails one", async () => {
    const { launch } = await slurmLikeNode(`binding.default = "map_cpu:${B}"`);
    expect(cpusOfProcess((await launch({ jobCpus: BOTH })).pid)).toBe(B);
    expect(cpusOfProcess((await launch({ step: 'batch' })).pid)).toBe(BOTH);
    const asked = { SLURM_CPU_BIND_TYPE: 'mask_cpu:', SLURM_CPU_BIND_LIST: '3' };
    expect(cpusOfProcess((await launch({ step: 1, env: asked })).pid)).toBe(BOTH);
    expect(await launch({ step: 2, stepCpus: A })).toMatchObject({ status: 0, output: '0 \n' });
  });
});
