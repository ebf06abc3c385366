import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { shellBlocks } from '../support/documents.js';
import { PROJECT } from '../support/programs.js';
import { as, tasksIn, useGuest } from './guest.js';
import { RELEASES } from './targets.js';

// Packaging does not depend on Slurm's release. Abstract 0-7 are machine 0,2,4,6,1,3,5,7.
describe.each(RELEASES.slice(0, 1))('the .deb, beside Slurm $name and no Node', (target) => {
  const guest = useGuest(target, { shape: '2x4x1', gpus: 1, bare: true });

  function build(release) {
    const args = [
      join(PROJECT, 'scripts/package.js'),
      '--only',
      'deb',
      '--out',
      guest.share,
      '--release',
      release,
    ];
    return execFileSync(process.execPath, args, { encoding: 'utf8' })
      .trim()
      .replace(guest.share, '/lab');
  }

  test('installs, and with the lines that it prints, the first example of the README binds', async () => {
    await guest.run(`
      ! command -v node
      mount -m -o ro /dev/vdb /mnt/payload; cp /mnt/payload/usr/local/bin/* /usr/local/bin
      dpkg -i ${build(1)}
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

  test('an upgrade keeps a running job bound', async () => {
    await guest.start(
      `SLURM_AFFINITY_BIND=strict,repair,map_cpu:2 srun -n1 -c2 sh -c 'echo spinning; exec sleep 600'`,
    );
    const pid = 'systemctl show -P MainPID affinityd';
    const before = await guest.run(pid);
    await guest.run(`dpkg -i ${build(2)}; taskset -pc 0 $(pgrep -x -u alice sleep)`);
    expect(await guest.run(pid)).not.toBe(before);
    await expect
      .poll(() => guest.get('/v1/jobs'))
      .toMatchObject({
        jobs: [{ repairs: 1, steps: [{ tasks: [{ actual: '2', hold: 'repair' }] }] }],
      });
  });

  test('a CPU that goes offline under that job is reported, and the task gets it back', async () => {
    const codes = async () =>
      (await guest.get('/v1/findings')).findings.map(({ code }) => code).sort();
    await guest.run('chcpu --disable 2');
    await expect.poll(codes).toEqual(['cpuset-mismatch', 'topology-changed']);
    await guest.run('chcpu --enable 2');
    await expect.poll(codes).toEqual([]);
    await expect
      .poll(() => guest.run('grep Cpus_allowed_list /proc/$(pgrep -x -u alice sleep)/status'))
      .toMatch(/\t2$/);
    await guest.cancelJobs();
  });

  test('removing it leaves Slurm working', async () => {
    await guest.run(
      'dpkg --purge affinityd; test ! -e /usr/lib/affinityd; ! systemctl is-active affinityd',
    );
    expect((await guest.srun('map_cpu:1,0', '-n2 -m block:cyclic where')).cpus).toEqual(['0', '1']);
    await expect.poll(() => guest.run('sinfo -ho %t')).toBe('idle');
  });
});
