import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { buildRevision, FIRST_RELEASE, LAST_RELEASE } from '../../scripts/build-revision.js';
import { VERSION } from '../../src/base/version.ts';
import { shellBlocks } from '../support/documents.js';
import { examplesOn, expectShown } from '../support/examples.js';
import { PROJECT } from '../support/programs.js';
import { as, tasksIn, useGuest } from './guest.js';
import { RELEASES } from './targets.js';

// Packaging does not depend on Slurm's release. Abstract 0-7 are machine 0,2,4,6,1,3,5,7.
describe.each(RELEASES.slice(0, 1))('the packages, beside Slurm $name and no Node', (target) => {
  const guest = useGuest(target, { shape: '2x4x1', gpus: 1, bare: true });

  /** Gives the paths in the guest. */
  function build(project, ...options) {
    const args = [join(project, 'scripts/package.js'), '--out', guest.share, ...options];
    const paths = execFileSync(process.execPath, args, { encoding: 'utf8', stdio: 'pipe' });
    const [deb, rpm] = paths.replaceAll(guest.share, '/lab').split('\n');
    return { deb, rpm };
  }
  let today, first;
  beforeAll(() => {
    today = build(PROJECT, '--allow-expired-node');
    first = build(buildRevision(FIRST_RELEASE));
  });

  /** Installs the first release, starts a job under it, and upgrades. */
  async function expectUpgradeToKeepJob(install, format) {
    await guest.run(`${install} ${first[format]}; echo '# mine' >>/etc/affinityd/affinityd.toml`);
    await guest.start(
      `SLURM_AFFINITY_BIND=strict,repair,map_cpu:2 srun -n1 -c2 sh -c 'echo spinning; exec sleep 600'`,
    );
    await guest.run(`${install} ${today[format]}; taskset -pc 0 $(pgrep -x -u alice sleep)`);
    const state = await guest.run(`
      curl -s --unix-socket /run/affinityd/api.sock localhost/metrics | grep -o '{version="[^"]*'
      systemctl is-enabled affinityd; tail -1 /etc/affinityd/affinityd.toml`);
    expect(state).toBe(`{version="${VERSION}\nenabled\n# mine`);
    await expect
      .poll(() => guest.get('/v1/jobs'))
      .toMatchObject({
        jobs: [{ repairs: 1, steps: [{ tasks: [{ actual: '2', hold: 'repair' }] }] }],
      });
  }

  async function expectRemovalToLeaveSlurm(remove) {
    await guest.run(`${remove} affinityd; test ! -e /usr/lib/affinityd`);
    expect((await guest.attempt('systemctl is-active affinityd')).stdout).toBe('inactive\n');
    expect((await guest.srun('map_cpu:1,0', '-n2 -m block:cyclic where')).cpus).toEqual(['0', '1']);
    await expect.poll(() => guest.run('sinfo -ho %t')).toBe('idle');
  }

  test('the client gives a login node affinityctl, and no service', async () => {
    const output = await guest.run(`
      dpkg -i ${today.deb.replace('affinityd', 'affinityd-client')} >/dev/null
      affinityctl translate --from abstract --to machine 4
      systemctl list-unit-files --no-legend 'affinityd*' || :`);
    expect(output).toBe('1');
  });

  test('the .deb installs over it, and with the lines that it prints, the first example of the README binds', async () => {
    await guest.run(`
      ! command -v node
      mount -m -o ro /dev/vdb /mnt/payload; cp /mnt/payload/usr/local/bin/* /usr/local/bin
      dpkg -i ${today.deb}
      affinityctl setup >/etc/slurm/site.lines
      lab-slurm
      systemctl is-enabled affinityd`);
    expect(
      await guest.run('systemd-analyze verify --man=no affinityd.service affinityd.socket 2>&1'),
    ).toBe('');
    const [example] = shellBlocks('README.md', 'srun');
    const { cpus } = tasksIn(await guest.run(as('alice', example.replaceAll('./prog', 'where'))));
    expect(cpus.slice(0, 2)).toEqual(['1', '0']);
    expect(JSON.parse(await guest.run('affinityctl check --json')).findings).toEqual([]);
  });

  test.each(examplesOn('slurm'))('$page shows the output of $commands', (example) =>
    expectShown(example, (command) => guest.transcript(command)),
  );

  test("the manual's recipes bind every task", async () => {
    await guest.run('ln -s /usr/local/bin/where /tmp/app; ln -s where /usr/local/bin/python');
    const recipes = shellBlocks('docs/binding.md', 'srun');
    expect(recipes.length).toBeGreaterThanOrEqual(3);
    for (const recipe of recipes) {
      const { tasks } = tasksIn(await guest.run(as('alice', recipe)));
      expect(tasks.length, recipe).toBe(Number(/ -n ?(\d+)/.exec(recipe)[1]));
      expect(
        tasks.map(({ exported }) => exported),
        recipe,
      ).toEqual(tasks.map(({ task, cpus }) => `${task}:${cpus}`));
    }
  });

  test('removing the .deb leaves Slurm working', () => expectRemovalToLeaveSlurm('dpkg --purge'));

  test('the .deb upgrades the first release under a running job', async () => {
    await expectUpgradeToKeepJob('dpkg -i --force-confold', 'deb');
  });

  test('a CPU that goes offline under that job is reported, and the task gets it back', async () => {
    const codes = async () =>
      (await guest.get('/v1/findings')).findings.map(({ code }) => code).sort();
    await guest.run('echo 0 >/sys/devices/system/cpu/cpu2/online');
    await expect.poll(codes).toEqual(['cpuset-mismatch', 'topology-changed']);
    await guest.run('echo 1 >/sys/devices/system/cpu/cpu2/online');
    await expect.poll(codes).toEqual([]);
    await expect
      .poll(() => guest.run('grep Cpus_allowed_list /proc/$(pgrep -x -u alice sleep)/status'))
      .toMatch(/\t2$/);
    await guest.cancelJobs();
  });

  test('the .deb upgrades the last release under a running job, and nothing is lost', async () => {
    onTestFinished(() => guest.cancelJobs());
    const last = build(buildRevision(LAST_RELEASE), '--only', 'deb', '--release', '0');
    await guest.run(`
      dpkg --purge affinityd; dpkg -i ${last.deb}
      sed -i 's/^# pile_up_after = 6/pile_up_after = 2/' /etc/affinityd/affinityd.toml
      systemctl reload affinityd`);
    const ended = await guest.sbatch('-n1', 'echo $SLURM_JOB_ID; sleep 4');
    await guest.start(
      'SLURM_AFFINITY_BIND=strict,fence,mask_cpu:0x5 OMP_NUM_THREADS=2 GOMP_CPU_AFFINITY=0 srun -n1 -c2 omp-spin',
    );
    const id = await guest.run('squeue -ho %A');
    const pileUp = async () =>
      (await guest.job(id)).findings.find(({ code }) => code === 'pile-up');
    await expect.poll(async () => (await pileUp())?.seconds ?? 0).toBeGreaterThan(10);
    const [before, history] = [await guest.job(id), await guest.job(ended)];

    await guest.run(`dpkg -i --force-confold ${today.deb}`);
    // A running job shows the findings that hold, and the new daemon must see that first.
    await expect.poll(pileUp).toBeDefined();
    expect((await pileUp()).seconds).toBeGreaterThan(10);
    const after = await guest.job(id);
    expect(after).toMatchObject({
      running: true,
      startedAt: before.startedAt,
      user: 'alice',
      steps: [{ tasks: [{ pid: before.steps[0].tasks[0].pid, intended: '0,2', hold: 'fence' }] }],
    });
    const held = (2 * (Date.now() - Date.parse(before.startedAt))) / 1000;
    expect(after.usage.allocatedCpuSeconds).toBeLessThan(held + 10);
    for (const [time, seconds] of Object.entries(before.usage)) {
      expect(after.usage[time], time).toBeGreaterThanOrEqual(seconds);
    }
    expect(await guest.job(ended)).toMatchObject({
      endedAt: history.endedAt,
      usage: history.usage,
    });
    // The guest's GPU has no NVML, and nothing else may be amiss.
    expect((await guest.get('/healthz')).problems).toEqual([
      expect.stringMatching(/^nvml: no-library: /),
    ]);
    expect(await guest.run('affinityd --check-config')).toContain('audit.pile_up_after = 2');
  });

  // The guest's libraries are not in rpm's database.
  test('the .rpm upgrades the first release under a running job', async () => {
    await guest.run('dpkg --purge affinityd');
    await expectUpgradeToKeepJob('rpm -U --nodeps', 'rpm');
    await guest.cancelJobs();
  });

  test('removing the .rpm leaves Slurm working', () => expectRemovalToLeaveSlurm('rpm -e'));
});
