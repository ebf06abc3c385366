import { beforeAll, describe, expect, test } from 'vitest';
import { as, tasksIn, useGuest } from './guest.js';
import { TARGETS } from './targets.js';

const JOB_CGROUPS = `find /sys/fs/cgroup -type d -name 'job_*' -o -type d -path '*.scope/s?????????????'`;

// Even CPUs are on socket 0, so abstract 0-1 are machine 0,2 and abstract 2-3 are machine 1,3.
describe.each(TARGETS)('Slurm $name on 2 x 2 x 1, interleaved', (target) => {
  const guest = useGuest(target, { shape: '2x2x1' });
  const canFence = target.cgroup === 2;

  test('the daemon finds the release and its node line', async () => {
    const { slurm } = await guest.get('/v1/topology');
    expect(slurm.version).toMatch(target.release);
    expect(slurm).toMatchObject({ sockets: 2, coresPerSocket: 2, regular: true });
    expect(await guest.run('journalctl -u affinityd -o cat')).toMatch(
      /"nodeLine":"\/etc\/slurm\/slurm.conf:\d+"/,
    );
  });

  describe('a job with one core on each socket', () => {
    let inJob;
    beforeAll(async () => {
      const job = await guest.allocate('-n2 -m block:cyclic');
      inJob = `--jobid=${job} -n2`;
      if ((await guest.cpuIds(job))[0] !== '0,2') throw new Error('expected CPU_IDs=0,2');
      return () => guest.cancelJobs();
    });

    test.each([
      'abstract,map_cpu:2,0',
      'abstract,mask_cpu:0x4,0x1',
      'map_cpu:1,0',
      'mask_cpu:0x2,0x1',
      'relative,map_cpu:1,0',
      'relative+mask_cpu:2+1',
      'relative_core,map_cpu:1,0',
      'relative_core,mask_cpu:2,1',
      'map_ldom:1,0',
    ])('%s swaps the tasks', async (spec) => {
      expect((await guest.srun(spec, `${inJob} where`)).cpus).toEqual(['1', '0']);
    });

    test.runIf(canFence)("a fenced task cannot take the other's CPU", async () => {
      const widen = `bash -c 'taskset -pc 0,1 $$ >/dev/null; exec where'`;
      expect((await guest.srun('strict,map_cpu:1,0', `${inJob} ${widen}`)).cpus).toEqual([
        '1',
        '0',
      ]);
      expect((await guest.srun('observe,map_cpu:1,0', `${inJob} ${widen}`)).cpus).toEqual([
        '0-1',
        '0-1',
      ]);
    });

    test.runIf(canFence)('a fenced task cannot ask its way out', async () => {
      const again = `bash -c 'SLURM_AFFINITY_BIND=mask_cpu:3 affinity-hook task-prolog; exec where'`;
      const { cpus, stderr } = await guest.srun('map_cpu:1,0', `${inJob} ${again}`);
      expect(cpus).toEqual(['1', '0']);
      expect(stderr).toContain('outside this step');
    });

    test.runIf(canFence)('mem_local follows the CPUs', async () => {
      const { tasks } = await guest.srun('mem_local,map_cpu:1,0', `${inJob} where`);
      expect(tasks.map((task) => task.mems)).toEqual(['1', '0']);
    });

    test.runIf(canFence)('a GOMP_CPU_AFFINITY that leaves the fence is refused', async () => {
      const { tasks, stderr } = await guest.srun(
        'map_cpu:1,0',
        `${inJob} --export=ALL,GOMP_CPU_AFFINITY=0 where`,
      );
      expect(tasks).toEqual([]);
      expect(stderr).toContain('GOMP_CPU_AFFINITY names CPU 0');
    });

    test.runIf(!canFence)(
      'with no cgroup of its own, a task is said not to be fenced',
      async () => {
        const { cpus, stdout } = await guest.srun('verbose,map_cpu:1,0', `${inJob} where`);
        expect(cpus).toEqual(['1', '0']);
        expect(stdout).toMatch(/not fenced, as Slurm gave it no cgroup of its own .*cgroup v2/);
        expect((await guest.srun('strict,map_cpu:1,0', `${inJob} where`)).tasks).toEqual([]);
        expect((await guest.attempt('affinityctl check')).stdout).toContain('On cgroup v1');
      },
    );

    test('--mem-bind=local is refused when the task would change NUMA node', async () => {
      const { tasks, stderr } = await guest.srun('map_cpu:1,0', `${inJob} --mem-bind=local where`);
      expect(tasks).toEqual([]);
      expect(stderr).toContain('add "mem_local"');
    });

    test("bob cannot bind alice's task", async () => {
      const task = `bash -c 'echo $$ >/tmp/pid.$SLURM_LOCALID; exec sleep 300'`;
      await guest.run(`${as('alice', `srun ${inJob} --cpu-bind=none ${task}`)} >/dev/null 2>&1 &
        until [ -s /tmp/pid.0 ]; do sleep 0.2; done`);
      const claim =
        'SLURM_TASK_PID=$(</tmp/pid.0) SLURM_LOCALID=0 SLURM_AFFINITY_BIND=strict,repair,map_cpu:0';
      const bob = await guest.attempt(as('bob', `${claim} affinity-hook`));
      expect(bob).toMatchObject({ status: 1, stdout: expect.stringContaining('another user') });
      const aliceOutside = await guest.attempt(as('alice', `${claim} affinity-hook`));
      expect(aliceOutside.stdout).toContain("not in the caller's job step");
      expect(await guest.run('grep Cpus_allowed_list /proc/$(</tmp/pid.0)/status')).toMatch(
        /\t0-1$/,
      );
    });
  });

  test('a batch script passes the request to srun, and its mpiruns are not harmed', async () => {
    // Debian's Open MPI misreads Slurm's version, so it is kept to the one node that it needs.
    const script = `where; echo ==; srun where; echo ==; mpirun.mpich -n 4 where; echo ==
      mpirun.openmpi --mca plm ^slurm --mca oob_tcp_if_include lo --bind-to none --oversubscribe -n 4 where`;
    const submit = `SLURM_AFFINITY_BIND=relative,map_cpu:3,2,1,0 sbatch -n4 -m block:block -o /tmp/mpi.out --wrap '${script}'`;
    const output = await guest.run(
      `${as('alice', submit)}; while [ -n "$(squeue -h)" ]; do sleep 0.5; done; cat /tmp/mpi.out`,
    );
    const whole = '0-3';
    expect(
      output.split('==').map((part) => tasksIn(part).cpus),
      output,
    ).toEqual([
      [whole],
      ['3', '1', '2', '0'],
      [whole, whole, whole, whole],
      [whole, whole, whole, whole],
    ]);
  });

  test('with the daemon frozen or stopped, jobs run and the node stays up', async () => {
    const launch = as(
      'alice',
      'AFFINITY_TIMEOUT=1 SLURM_AFFINITY_BIND=map_cpu:1,0 srun -n2 -m block:cyclic where',
    );
    for (const outage of [
      'kill -s STOP affinityd',
      'kill -s CONT affinityd; systemctl stop affinityd',
    ]) {
      const output = await guest.run(`systemctl ${outage}; ${launch}`);
      expect(tasksIn(output).cpus).toEqual(['0', '1']);
      expect(output).toContain('binding not applied');
    }
    const strictBatch = `SLURM_AFFINITY_BIND=strict,cores sbatch -o /tmp/strict.out --wrap 'echo ran; srun where'`;
    await guest.run(`${as('alice', strictBatch)}; while [ -n "$(squeue -h)" ]; do sleep 0.5; done`);
    expect(await guest.run('cat /tmp/strict.out')).toMatch(
      /^ran\n.*the task fails, as the request is strict/,
    );
    expect(await guest.run('systemctl start affinityd; sinfo -ho %t')).toBe('idle');
  });

  test('no cgroup is left behind', async () => {
    await expect.poll(() => guest.run(JOB_CGROUPS)).toBe('');
  });
});
