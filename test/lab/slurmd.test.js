// What the daemon takes from the running slurmd and its files, and jobs of several components.
import { describe, expect, test } from 'vitest';
import { as, useGuest } from './guest.js';
import { RELEASES } from './targets.js';

describe.each(RELEASES.slice(-1))('Slurm $name: 1 x 2 x 2', (target) => {
  const guest = useGuest(target, { shape: '1x2x2' });
  const secondCpu = () => guest.get(`'/v1/translate?from=abstract&to=machine&value=1'`);

  test('under PrivateData=jobs, a user sees no more than squeue shows', async () => {
    await guest.restartSlurm({ lines: ['PrivateData=jobs'] });
    await guest.start(`srun -n1 sh -c 'echo spinning; sleep 600'`);
    const view = (user) =>
      guest.run(
        as(
          user,
          `squeue -ho squeue=%i; cd /run/affinityd
          curl -s --unix-socket api.sock localhost/v1/jobs/1 localhost/v1/jobs localhost/metrics`,
        ),
      );
    await expect.poll(() => view('alice')).toMatch(/squeue=1[^]*"id":"1"[^]*slurm_job="1"/);
    expect(await view('bob')).not.toMatch(/squeue=1|"id":"1"|slurm_job="1"/);
  });

  test('an edited node line gives no numbering until slurmd has it', async () => {
    await guest.cancelJobs();
    const { result } = await secondCpu();
    await guest.run('echo MinJobAge=200 >>/etc/slurm/slurm.conf; systemctl restart affinityd');
    expect(await secondCpu()).toMatchObject({ result });
    await guest.run(`sed -i 's/ThreadsPerCore=2/ThreadsPerCore=1/' /etc/slurm/slurm.conf`);
    await expect.poll(secondCpu).toMatchObject({ code: 'numbering-unknown' });
    await guest.run('systemctl restart slurmd');
    await expect.poll(secondCpu).toHaveProperty('result');
    // The oldest release goes on counting the sibling thread.
    expect((await secondCpu()).result === result).toBe(target.release === '22.05');
  });

  test('a slurmd under an unusual prefix gives its version', async () => {
    await guest.run(`
      systemctl stop slurmd; mkdir -p /opt/odd/sbin; cp /usr/sbin/slurmd /opt/odd/sbin/
      mv /usr/sbin/slurmd /opt/link
      systemctl restart affinityd
      systemd-run -u odd -p Delegate=yes /opt/odd/sbin/slurmd -D`);
    await expect
      .poll(async () => JSON.stringify(await guest.get('/v1/topology')))
      .toContain(`"version":"${target.release}`);
    await guest.run('systemctl stop odd; mv /opt/link /usr/sbin/slurmd');
  });

  test('a later component has its refusal, its report and its id', async () => {
    await guest.startTwoNodes(
      'FirstJobId=14',
      'SchedulerType=sched/backfill',
      'SchedulerParameters=bf_interval=1',
    );
    const second = (variable, program) =>
      guest.srun(undefined, `-wnode1 -n1 true : -wnode2 -n1 --export=ALL,${variable} ${program}`);
    const reported = await second('SLURM_AFFINITY_REPORT=always', 'sleep 3');
    expect(reported.stderr).toMatch(/affinityd: Job 14\+1 on node2/);
    expect(await guest.job('14+1')).toMatchObject({ id: '15', squeueId: '14+1' });
    const refused = await second('SLURM_AFFINITY_BIND=atuo', 'true');
    expect(refused.stderr).toContain('did you mean "auto"?');
  });
});
