import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { applyIntent } from '../../src/bind/hold/apply.ts';
import { mountedHierarchies } from '../../src/node/linux/cgroups.ts';
import { LINUX } from '../../src/node/linux/kernel.ts';
import { readStartTime } from '../../src/node/linux/procfs.ts';
import { CAN_MAKE_CPUSETS } from '../support/cgroups.js';
import { ids } from '../support/machines.js';
import { A, B, BOTH, cpusOfProcess, CTL, execute } from '../support/programs.js';
import { slurmLikeNode } from '../support/slurm-like-node.js';

describe.runIf(CAN_MAKE_CPUSETS && B)("in cgroups laid out as Slurm's", () => {
  test('a fence holds against taskset, touches only the task, and is recorded', async () => {
    const { launch, cgroups, daemon } = await slurmLikeNode();
    const task = await launch({ spec: `map_cpu:${B}`, jobCpus: BOTH });
    await execute('taskset', ['-pc', BOTH, task.pid]);
    expect([cpusOfProcess(task.pid), cgroups.cpus(task.path), cgroups.cpus(task.stepPath)]).toEqual(
      [B, B, BOTH],
    );
    expect(readFileSync(join(daemon.folder, 'state/intents.jsonl'), 'utf8')).toContain(
      `"pid":${task.pid}`,
    );
  });

  test('the step is the limit, not the job', async () => {
    const { launch } = await slurmLikeNode();
    const task = await launch({ spec: `map_cpu:${B}`, jobCpus: BOTH, stepCpus: A });
    expect(task).toMatchObject({ status: 1, output: expect.stringContaining('outside this step') });
  });

  test('a batch step takes no request', async () => {
    const { launch, daemon } = await slurmLikeNode();
    const { pid, output } = await launch({
      spec: `map_cpu:${B}`,
      step: 'batch',
      jobCpus: BOTH,
      job: 42,
    });
    const env = { SLURM_AFFINITY_BIND: `map_cpu:${B}`, SLURM_LOCALID: '0' };
    const { body } = await daemon.call('POST', '/v1/bindings', { pid, env });
    expect(body).toMatchObject({ bound: false, job: '42', step: 'batch' });
    expect([output.trim(), cpusOfProcess(pid)]).toEqual(['0', BOTH]);
  });

  test('run inside a task binds its own tasks, and leaves the shared cpuset alone', async () => {
    const { cgroups, daemon } = await slurmLikeNode();
    const { join: enter, path } = cgroups.task({ step: 'batch', jobCpus: BOTH });
    const script = `${enter}; ${process.execPath} ${CTL} run -n 1 --bind verbose,map_cpu:${B} true`;
    const { stderr } = await execute('sh', ['-c', script], { env: daemon.env });
    expect(stderr).toMatch(new RegExp(`machine CPU ${B} .* not fenced, as it shares the cgroup`));
    expect(cgroups.cpus(path)).toBe(BOTH);
  });

  test('when the second write fails, the first is undone', async () => {
    const { launch, cgroups } = await slurmLikeNode();
    const { pid, path } = await launch({ jobCpus: BOTH });
    const { cpuset } = mountedHierarchies();
    const intent = {
      pid,
      startTime: readStartTime(LINUX, pid),
      cgroup: path,
      ownsCgroup: true,
      hold: 'fence',
    };
    const applying = applyIntent(
      { cpusets: cpuset, kernel: LINUX },
      { ...intent, cpus: ids(B), memory: ids('1000') },
      [pid],
    );
    await expect(applying).rejects.toThrow('the kernel refused');
    expect([cgroups.cpus(path), cpusOfProcess(pid)]).toEqual([BOTH, BOTH]);
  });
});
