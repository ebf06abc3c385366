import { describe, expect, test } from 'vitest';
import { examplesOn, expectShown } from '../support/examples.js';
import { as, tasksIn, useGuest } from './guest.js';
import { RELEASES } from './targets.js';

const WIDEN = `bash -c 'taskset -pc 0-3 $$ >/dev/null; exec where'`;

// Abstract 0-3 are machine 0,2,1,3.
describe.each(RELEASES)('Slurm $name: the plugin, the filter and site rules', (target) => {
  const plugstack = `echo required /mnt/payload/plugins/${target.suite}.so timeout=30 >/etc/slurm/plugstack.conf`;
  const guest = useGuest(target, {
    shape: '2x2x1',
    setUp: `
      printf '%s\\n' 'binding.cpu_bind_hold = "fence"' 'cgroup.write_allocations = true' 'log_level = "debug"' >/etc/affinityd/affinityd.toml
      cp /mnt/payload/usr/share/affinityd/slurm/cli_filter.lua /etc/slurm/
      echo CliFilterPlugins=lua >>/etc/slurm/site.lines`,
  });
  const srun = (options) => guest.srun(undefined, `-m block:cyclic -n2 ${options}`);

  test.each(['relative,map_cpu:1,0', 'map_ldom:1,0'])(
    'the filter passes --cpu-bind=%s on',
    async (spec) => {
      expect((await srun(`--cpu-bind=${spec} where`)).cpus).toEqual(['1', '0']);
    },
  );

  test('the command line beats an inherited request', async () => {
    const { tasks } = await guest.srun(
      'map_cpu:0,1',
      '-m block:cyclic -n2 --cpu-bind=relative,map_cpu:1,0 where',
    );
    expect(tasks).toMatchObject([
      { cpus: '1', request: '' },
      { cpus: '0', request: '' },
    ]);
  });

  test("the filter keeps the user's --export", async () => {
    const show = `/bin/bash -c 'echo $AFFINITY_CPUS/$A/$B'`;
    const launch = (list) =>
      `A=a B=b srun -n1 --export=${list} --cpu-bind=strict,relative,map_cpu:0 ${show}`;
    const output = await guest.run(as('alice', ['NONE', 'A', 'ALL'].map(launch).join(';')));
    expect(output.split('\n')).toEqual(['0//', '0/a/', '0/a/b']);
  });

  test("a plain list is fenced, and Slurm's own choice is not", async () => {
    expect((await srun(`--cpu-bind=map_cpu:1,0 ${WIDEN}`)).cpus).toEqual(['1', '0']);
    expect((await srun(`--cpu-bind=mask_cpu:0x2,0x1 ${WIDEN}`)).cpus).toEqual(['1', '0']);
    expect((await srun(WIDEN)).cpus).toEqual(['0-1', '0-1']);
  });

  test('--affinity is in the help, binds once, sets the memory policy, and refuses on stderr', async () => {
    expect(await guest.run(`${plugstack}; srun --help`)).toContain('--affinity=SPEC');
    const launches = 'journalctl --sync; journalctl -u affinityd -o cat | grep -c \'"launch"\'';
    const before = Number(await guest.run(launches));
    const { tasks } = await srun(
      '--export=NONE --affinity=mem_local,abstract,map_cpu:2,0 /usr/local/bin/where',
    );
    expect(tasks).toMatchObject([
      { cpus: '1', policy: 'bind:1', exported: '0:1' },
      { cpus: '0', policy: 'bind:0', exported: '1:0' },
    ]);
    expect(Number(await guest.run(launches)) - before).toBe(2);
    expect(await srun('--affinity=map_cpu:0,2 where')).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringContaining('use: abstract,map_cpu:0,2'),
    });
  });

  test("sbatch and salloc take --affinity for the job's steps, which may ask for another", async () => {
    const options = '-n2 -m block:cyclic --affinity=relative,map_cpu:1,0';
    const steps = [
      'srun',
      'srun --affinity=relative,map_cpu:0,0',
      'SLURM_AFFINITY_BIND=map_cpu:1,1 srun',
    ];
    const script = steps.map((step) => `${step} /usr/local/bin/where; echo ==`).join('\n');
    const outputs = [
      await guest.sbatch(options, script),
      await guest.sbatch(`${options} --export=NONE`, script),
      await guest.run(as('alice', `salloc -Q ${options} sh -c '${script}'`)),
    ];
    for (const output of outputs) {
      const placed = output.split('==', 3).map((part) => tasksIn(part).cpus.join());
      expect(placed, output).toEqual(['1,0', '0,0', '1,1']);
    }
  });

  test('a typo is refused before the job queues, or else on its node', async () => {
    const nextId = 'scontrol show config | grep NEXT_JOB_ID';
    const before = await guest.run(
      `printf '#!/bin/sh\n#SBATCH --affinity=atuo\n' >/tmp/typo; ${nextId}`,
    );
    for (const command of [
      'sbatch /tmp/typo',
      'salloc --affinity=atuo true',
      'srun --affinity=atuo true',
    ]) {
      const { status, stderr } = await guest.attempt(as('alice', command));
      expect([status > 0, stderr]).toEqual([true, expect.stringContaining('did you mean "auto"?')]);
    }
    expect(await guest.run(nextId)).toBe(before);
    const withoutClient = 'PATH=/none /usr/bin/srun --affinity=atuo /bin/true';
    expect((await guest.attempt(as('alice', withoutClient))).stderr).toContain('did you mean');
    expect(await guest.run(nextId)).not.toBe(before);
  });

  test.each(examplesOn('plugin'))('$page shows the output of $commands', (example) =>
    expectShown(example, (command) => guest.transcript(command)),
  );

  test('with ConstrainCores=no, the registered allocation is written and counted in', async () => {
    await guest.restartSlurm({ cgroupConf: 'ConstrainCores=no' });
    expect((await srun('--affinity=relative,map_cpu:1,0 where')).cpus).toEqual(['1', '0']);
    expect((await srun('where')).cpus).toEqual(['0', '1']);
    expect((await srun(WIDEN)).cpus).toEqual(['0-1', '0-1']);
  });

  test("a site's prolog can register from scontrol instead", async () => {
    const forms = target.release === '22.05' ? ['-d'] : ['-d', '--json'];
    const id = await guest.allocate('-n2 -m block:cyclic');
    for (const form of forms) {
      const put = `scontrol ${form} show job ${id} | curl -sS --unix-socket /run/affinityd/api.sock -X PUT -H 'Content-Type: text/plain' --data-binary @- localhost/v1/jobs/${id}`;
      expect(JSON.parse(await guest.run(put))).toMatchObject({ cpus: '0-1', abstractCpus: '0,2' });
    }
    await guest.run('rm /etc/slurm/plugstack.conf');
    const { cpus } = await guest.srun('relative,map_cpu:1,0', `--jobid=${id} -n2 where`);
    expect(cpus).toEqual(['1', '0']);
    await guest.cancelJobs();
  });

  test('with the plugin installed and the daemon stopped, jobs run and the node stays up', async () => {
    const batch = `sbatch -n2 -m block:cyclic -o /tmp/out --wrap 'srun --affinity=map_cpu:1,0 where'`;
    const output = await guest.run(`
      ${plugstack}; systemctl stop affinityd
      ${as('alice', batch)}; while [ -n "$(squeue -h)" ]; do sleep 0.5; done
      cat /tmp/out; sinfo -ho %t`);
    expect(tasksIn(output).cpus).toEqual(['0', '1']);
    expect(output).toMatch(/binding not applied[^]*\nidle$/);
  });
});
