// The daemon as a systemd service, beside Slurm's rarer states.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { afterEach, describe, expect, test } from 'vitest';
import { as, useGuest } from './guest.js';
import { TARGETS } from './targets.js';

const WAIT = `sh -c 'echo spinning; exec sleep 300'`;

// Abstract 0-3 are machine 0,2,1,3.
describe.each(TARGETS)('Slurm $name: the service on 2 x 2 x 1', (target) => {
  const guest = useGuest(target, { shape: '2x2x1' });
  afterEach(() => guest.cancelJobs());

  const journal = async (options) =>
    (
      await guest.run(
        `journalctl --sync; journalctl -u affinityd -o cat ${options} | grep '^{' || :`,
      )
    )
      .split('\n')
      .filter(Boolean)
      .map((line) => JSON.parse(line));
  const configure = (...lines) =>
    guest.attempt(
      `cat >/etc/affinityd/affinityd.toml <<'END'\n${lines.join('\n')}\nEND\nsystemctl reload affinityd`,
    );
  const inForce = (count) =>
    expect
      .poll(async () => (await journal('')).filter(({ msg }) => msg === 'reloaded').length)
      .toBe(count);

  test('a refused step is one warning, and an error finding an error', async () => {
    await guest.srun('map_cpu:77', '-n4 where');
    expect(await journal('-p 4..4')).toContainEqual(
      expect.objectContaining({ msg: 'request refused', job: '1', step: '0', uid: 1000 }),
    );
    expect((await journal('')).filter(({ msg }) => msg === 'request refused')).toHaveLength(1);
    await guest.start('OMP_NUM_THREADS=2 srun -n1 -c2 --cpu-bind=map_cpu:0 omp-spin');
    await expect.poll(() => journal('-p err')).toMatchObject([{ code: 'pile-up' }]);
  });

  test('a suspended job does not overlap the one that gets its cores', async () => {
    const id = await guest.allocate('-n4 --mem=200');
    await guest.start(`srun --jobid=${id} -n1 sh -c 'trap "" TSTP; echo spinning; exec sleep 300'`);
    await guest.run(`scontrol suspend ${id}; sleep 4`);
    await guest.start(`srun -n1 -c4 --mem=200 ${WAIT}`);
    await guest.run('sleep 6');
    const { jobs } = await guest.get('/v1/jobs');
    await guest.run(`scancel -t running -u alice; sleep 2; scontrol resume ${id}`);
    expect(jobs).toMatchObject([{ findings: [] }, { findings: [] }]);
  });

  // Later kernels lock each mapping by itself, so this way of getting stuck takes an old one.
  test.runIf(target.release === '22.05')('it stops cleanly beside a task in state D', async () => {
    execFileSync('cc', [
      '-pthread',
      '-o',
      join(guest.share, 'stuck'),
      join(import.meta.dirname, 'stuck.c'),
    ]);
    execFileSync('/sbin/mke2fs', ['-q', '-t', 'ext4', join(guest.share, 'disk.img'), '4M']);
    await guest.run(
      'cp /lab/disk.img /lab/stuck /tmp/; mount -m -o loop /tmp/disk.img /mnt/disk; chmod 777 /mnt/disk',
    );
    await guest.start('srun -n1 /tmp/stuck /mnt/disk/file');
    const result = await guest.run(`
      pid=$(pgrep -x stuck); trap 'fsfreeze -u /mnt/disk' EXIT
      fsfreeze -f /mnt/disk; touch /tmp/frozen; sleep 3
      systemctl restart affinityd; sleep 3
      timeout -s KILL 1 cat /proc/$pid/environ >/dev/null || echo stuck
      systemctl stop affinityd; systemctl show -P Result affinityd; systemctl start affinityd`);
    expect(result).toBe('stuck\nsuccess');
  });

  test('a site rolls out by reloads: a dry run, one partition, and back', async () => {
    await guest.restartSlurm({
      lines: ['PartitionName=main Nodes=ALL Default=YES\nPartitionName=pilot Nodes=ALL'],
    });
    const rule = [
      '[[binding.rules]]',
      'partition = "pilot"',
      'user = "alice"',
      'default = "relative,map_cpu:1,0"',
    ];
    const run = (partition, spec) => guest.srun(spec, `-p ${partition} -n2 -m block:cyclic where`);

    await configure('binding.dry_run = true', ...rule);
    await inForce(1);
    expect(await run('main', 'strict,atuo')).toMatchObject({ status: 0, cpus: ['0', '1'] });
    const id = await guest.allocate('-p pilot -n2 -m block:cyclic');
    const { tasks } = await guest.srun(undefined, `--jobid=${id} -n2 where`);
    expect(tasks).toMatchObject([
      { cpus: '0', exported: ':' },
      { cpus: '1', exported: ':' },
    ]);
    expect(await guest.run(as('alice', `affinityctl job ${id}`))).toContain(
      'Task 0 would be bound to CPU 1',
    );
    await guest.cancelJobs();

    await configure(...rule);
    await inForce(2);
    expect([(await run('pilot')).cpus, (await run('main')).cpus]).toEqual([
      ['1', '0'],
      ['0', '1'],
    ]);
    expect((await run('pilot', 'off')).cpus).toEqual(['0', '1']);
    expect((await configure('binding.default = "atuo"')).status).not.toBe(0);
    expect((await run('pilot')).cpus).toEqual(['1', '0']);
    await configure();
    await inForce(3);
    expect((await run('pilot')).cpus).toEqual(['0', '1']);
  });

  test("a dynamic node's name and reserved core come from the running slurmd", async () => {
    await guest.restartSlurm({ lines: ['MaxNodeCount=8'] });
    await guest.run(`
      systemctl stop slurmd
      systemd-run -u slurmd-dyn -p Delegate=yes slurmd -D -Z -N dyn7 --conf 'RealMemory=1600 CpuSpecList=1'
      until [ "$(sinfo -hn dyn7 -o %t)" = idle ] || ((SECONDS > 40)); do sleep 0.5; done`);
    const { stdout, cpus } = await guest.srun(
      'verbose,relative,map_cpu:2,1,0',
      '-w dyn7 -n3 where',
    );
    expect([stdout.includes('dyn7 task 0'), cpus]).toEqual([true, ['3', '1', '0']]);
    const own = 'grep Cpus_allowed_list /proc/$(systemctl show -P MainPID affinityd)/status';
    expect(await guest.run(own)).toMatch(/\t2$/);
  });
});
