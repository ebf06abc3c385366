import { execFileSync } from 'node:child_process';
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { buildRevision, FIRST_RELEASE } from '../../scripts/build-revision.js';
import { useGuest } from './guest.js';
import { imageFolder, RELEASES } from './targets.js';

const WIDEN = `bash -c 'taskset -pc 0-3 $$ >/dev/null; exec where'`;

// A site builds the plugin itself, and so has the old one after an upgrade of the package.
// Abstract 0-3 are machine 0,2,1,3.
describe.each(RELEASES.slice(-1))("Slurm $name: the first release's clients", (target) => {
  const guest = useGuest(target, { shape: '2x2x1' });
  const srun = (spec, options) => guest.srun(spec, `-m block:cyclic -n2 ${options}`);

  beforeAll(async () => {
    const first = buildRevision(FIRST_RELEASE);
    execFileSync('make', [
      ...['-C', join(first, 'native/spank')],
      `SLURM_INCLUDE=${imageFolder(target.suite)}/include`,
      `PLUGIN=${guest.share}/affinity.so`,
    ]);
    copyFileSync(join(first, 'build/Release/affinity-hook'), join(guest.share, 'affinity-hook'));
    await guest.run(`
      install /lab/affinity.so /lab/affinity-hook /opt/
      sed -i -e /TaskEpilog/d -e s,/usr/bin/,/opt/, /etc/slurm/site.lines; lab-slurm`);
  });

  test('its hook binds and fences', async () => {
    expect((await srun('abstract,map_cpu:2,0', WIDEN)).tasks).toMatchObject([
      { cpus: '1', exported: '0:1' },
      { cpus: '0', exported: '1:0' },
    ]);
  });

  test('its plugin binds, sets the memory policy, and refuses on stderr', async () => {
    await guest.run(`
      echo required /opt/affinity.so timeout=30 >/etc/slurm/plugstack.conf
      sed -i /TaskProlog/d /etc/slurm/site.lines; lab-slurm`);
    const { tasks } = await srun(undefined, `--affinity=mem_local,abstract,map_cpu:2,0 ${WIDEN}`);
    expect(tasks).toMatchObject([
      { cpus: '1', policy: 'bind:1', exported: '0:1' },
      { cpus: '0', policy: 'bind:0', exported: '1:0' },
    ]);
    expect(await srun('map_cpu:0,2', 'where')).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringContaining('use: abstract,map_cpu:0,2'),
    });
  });

  test("its plugin registers a step's cores where Slurm writes no cpusets", async () => {
    await guest.restartSlurm({ cgroupConf: 'ConstrainCores=no' });
    expect((await srun('relative,map_cpu:1,0', 'where')).cpus).toEqual(['1', '0']);
  });
});
