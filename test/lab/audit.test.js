import { afterEach, describe, expect, test } from 'vitest';
import { as, useGuest } from './guest.js';
import { RELEASES } from './targets.js';

// Abstract 0-7 are machine 0,4,2,6,1,5,3,7.
describe.each(RELEASES)('Slurm $name: running jobs on 2 x 2 x 2', (target) => {
  const guest = useGuest(target, { shape: '2x2x2' });
  afterEach(() => guest.cancelJobs());

  const masksOf = async (name) =>
    (
      await guest.run(
        `for pid in $(pgrep -x ${name}); do grep -h Cpus_allowed_list /proc/$pid/status; done | cut -f2 | sort`,
      )
    ).split('\n');

  test("ranks piled on their launcher's core are found within 15 s, and spread out", async () => {
    const id = await guest.allocate('-n4 -c2');
    const launcher = `srun --jobid=${id} -n1 -c8 --cpu-bind=mask_cpu:0x11 mpirun.mpich -launcher fork -n 4 mpi-spin`;
    await guest.start(launcher, 4);
    const seconds = await guest.run(`
      until curl -s --unix-socket /run/affinityd/api.sock localhost/v1/findings | grep -q 'threads of ranks 0-3' || ((SECONDS > 60)); do sleep 0.5; done
      echo $SECONDS`);
    expect(Number(seconds)).toBeLessThanOrEqual(15);
    expect((await guest.job(id)).findings).toMatchObject([
      {
        code: 'pile-up',
        message: expect.stringMatching(
          /^4 busy threads of ranks 0-3 share CPUs 0,4, .* MPI launcher/,
        ),
        fix: expect.stringContaining(`affinityctl job ${id} --respread`),
      },
    ]);

    const bobs = await guest.attempt(as('bob', `affinityctl job ${id} --respread`));
    expect(bobs).toMatchObject({ status: 1, stderr: expect.stringContaining("another user's") });
    await guest.run(as('alice', `affinityctl job ${id} --respread`));
    expect(await masksOf('mpi-spin')).toEqual(['0,4', '1,5', '2,6', '3,7']);
    await guest.run('sleep 5');
    expect((await guest.job(id)).findings).toEqual([]);

    await guest.cancelJobs();
    await expect
      .poll(() => guest.job(id))
      .toMatchObject({ running: false, findings: [{ code: 'pile-up' }] });
    // A read sees the end at once, and the next audit logs it.
    await expect
      .poll(() => guest.run('journalctl -u affinityd -o cat'))
      .toMatch(/pile-up.*job ended with findings/);
  });

  test('OpenMP, MPI and a deliberate overcommit raise nothing', async () => {
    const id = await guest.allocate('-n4 -c2');
    const step = `srun --jobid=${id} --exact --mem=200 -c2`;
    await guest.start(
      `OMP_PROC_BIND=true OMP_NUM_THREADS=2 SLURM_AFFINITY_BIND=strict,cores ${step} -n1 omp-spin`,
    );
    await guest.start(`${step} -n2 -c1 --cpu-bind=threads --mpi=pmi2 mpi-spin`, 2);
    await guest.start(
      `OMP_NUM_THREADS=1 SLURM_AFFINITY_BIND=relative,map_cpu:0,0 ${step} -n2 -c1 omp-spin`,
      2,
    );
    await guest.run('sleep 14');
    const { findings, steps, repairs } = await guest.job(id);
    expect({ findings, repairs }).toEqual({ findings: [], repairs: 0 });
    expect(steps.map(({ tasks }) => tasks.map(({ name, source }) => `${name} ${source}`))).toEqual([
      ['omp-spin affinityd'],
      ['mpi-spin slurm', 'mpi-spin slurm'],
      ['omp-spin affinityd', 'omp-spin affinityd'],
    ]);
  });

  test('a stray is put back within two audits, also across a kill -9', async () => {
    await guest.start(
      `SLURM_AFFINITY_BIND=strict,repair,map_cpu:4 srun -n1 -c2 sh -c 'echo spinning; exec sleep 300'`,
    );
    const stray = 'taskset -pc 0 $(pgrep -x -u alice sleep) >/dev/null';
    const mask = 'grep Cpus_allowed_list /proc/$(pgrep -x -u alice sleep)/status | cut -f2';
    await guest.run(stray);
    await guest.audits(2);
    expect(await guest.run(mask)).toBe('4');
    const crash = 'systemctl kill -s KILL affinityd; systemctl stop affinityd';
    expect(await guest.run(`${crash}; ${stray}; ${mask}; systemctl start affinityd; ${mask}`)).toBe(
      '0\n4',
    );
  });

  test('a fence outlasts a restart of slurmd and a daemon-reload', async () => {
    const id = await guest.allocate('-n2 -c2 -m block:block');
    await guest.start(
      `SLURM_AFFINITY_BIND=map_cpu:6,0 srun --jobid=${id} -n2 sh -c 'echo spinning; exec sleep 300'`,
      2,
    );
    await guest.run(`
      systemctl restart slurmd; systemctl daemon-reload; sleep 3
      for pid in $(pgrep -x -u alice sleep); do taskset -pc 0-7 $pid; done`);
    const { steps, findings } = await guest.job(id);
    expect(steps[0].tasks).toMatchObject([
      { actual: '6', hold: 'fence' },
      { actual: '0', hold: 'fence' },
    ]);
    expect(findings).toEqual([]);
  });

  test("memory on the other socket, and a task that left Slurm's binding, are reported", async () => {
    const id = await guest.allocate('-n2 -c2 -m block:block');
    await guest.start(
      `OMP_NUM_THREADS=1 srun --jobid=${id} -n1 -c4 --cpu-bind=map_cpu:0 --mem-bind=map_mem:1 taskset -c 2 omp-spin 100`,
    );
    const found = async () =>
      (await guest.job(id)).findings.map(({ code, details }) => ({ code, ...details }));
    await expect.poll(found).toMatchObject([
      { code: 'drift', intended: '0', actual: '2' },
      { code: 'memory-remote', local: '0', remote: '1' },
    ]);
  });

  test('jobs that a wrong node line puts on the same CPUs are apart once it is as check says', async () => {
    // Only an override makes Slurm take such a line, and while it stands the sharing counts as meant.
    const overlaps = async (line) => {
      await guest.restartSlurm({ lines: [line, 'SlurmdParameters=config_overrides'] });
      await guest.run('sed -i /config_overrides/d /etc/slurm/slurm.conf');
      const job = "sbatch -Q -o /dev/null -n1 -c8 --mem=100 --wrap 'sleep 600'";
      await guest.run(as('alice', `${job}; ${job}; sleep 7`));
      await guest.audits(4);
      return (await guest.get('/v1/findings')).findings.filter(
        ({ code }) => code === 'job-overlap',
      );
    };
    const wrong =
      'NodeName=node1 NodeAddr=127.0.0.1 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=1600';
    const [{ fix }] = await overlaps(wrong);
    const { findings } = JSON.parse((await guest.attempt(`${fix} --json`)).stdout);
    await guest.cancelJobs();
    const mended = findings.find(({ code }) => code === 'node-line-mismatch').fix;
    expect(await overlaps(mended)).toEqual([]);
  });

  test('a slurmd that still has an old node line writes wrong cpusets until it is restarted', async () => {
    const old = 'NodeName=node1 NodeAddr=127.0.0.1 CPUs=8 RealMemory=1600';
    // The daemon knows the right line, and is away for the old one. Had it seen that, it would
    // refuse to translate the allocation, as it does after any edit that slurmd has not read.
    await guest.restartSlurm();
    await guest.get('/v1/topology');
    await guest.run('systemctl stop affinityd');
    await guest.restartSlurm({ lines: [old, 'SlurmdParameters=config_overrides'] });
    await guest.run(`
      cat /lab/.run/slurm.conf /etc/slurm/site.lines >/etc/slurm/slurm.conf
      systemctl restart slurmctld affinityd`);
    const findingsOfAJob = async () => {
      const id = await guest.allocate('-n2');
      await guest.start(`srun --jobid=${id} -n1 sh -c 'echo spinning; exec sleep 600'`);
      await guest.run(`
        scontrol -d show job ${id} | curl -sS --fail-with-body -X PUT -H 'Content-Type: text/plain' --data-binary @- \\
          --unix-socket /run/affinityd/api.sock localhost/v1/jobs/${id}`);
      await guest.audits(4);
      const { findings } = await guest.job(id);
      await guest.cancelJobs();
      return findings;
    };
    const [finding] = await findingsOfAJob();
    expect(finding).toMatchObject({ code: 'cpuset-mismatch', severity: 'error' });
    await guest.run(finding.fix);
    expect(await findingsOfAJob()).toEqual([]);
  });
});
