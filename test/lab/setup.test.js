import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { pasted } from '../support/setup.js';
import { as, shellQuote, tasksIn, useGuest } from './guest.js';
import { imageFolder, RELEASES } from './targets.js';

/** Each script of the site writes its name to one log. A TaskProlog exports it. */
const SCRIPTS = `
  mkdir -p /etc/slurm/{pro,epi}log.d /etc/slurm/plugstack.conf.d
  for name in {pro,epi}log-{a,b} {pro,epi}log.d/{10-c,20-d}; do
    printf '#!/bin/sh\\necho %s >>/tmp/ran\\n' $name | install /dev/stdin /etc/slurm/$name
  done
  printf '#!/bin/sh\\nprintf "export SITE=yes"\\n' | install /dev/stdin /etc/slurm/task`;

/** An image with the system's libraries and a few commands, but neither the hook nor its socket. */
const IMAGE = `
  mkdir -p /image/{usr/bin,proc,dev,tmp}
  cp /usr/bin/bash /usr/local/bin/where /image/usr/bin/
  for folder in lib lib64; do mount -m --bind /usr/$folder /image/usr/$folder; done
  ln -s usr/{bin,lib,lib64} /image/
  mount --bind /proc /image/proc; mount --bind /dev /image/dev`;

// Abstract 0-3 are machine 0,2,1,3.
describe.each(RELEASES)('Slurm $name: the output of setup, pasted unchanged', (target) => {
  const guest = useGuest(target, { shape: '2x2x1', setUp: SCRIPTS });
  const isModern = target.release !== '22.05';

  /** Gives the site these lines in place of ours, follows setup, and restarts Slurm. */
  async function follow(lines, options = '') {
    const output = await guest.run(`
      : >/etc/slurm/site.lines
      { cat /lab/.run/slurm.conf; printf '%s\\n' ${lines.map(shellQuote).join(' ')}; } >/etc/slurm/slurm.conf
      affinityctl setup ${options}`);
    const check = await guest.run(`
      ${pasted(output, '/etc/slurm')}
      grep -vFxf /lab/.run/slurm.conf /etc/slurm/slurm.conf >/etc/slurm/site.lines
      lab-slurm; affinityctl check --json`);
    expect(JSON.parse(check).findings).toEqual([]);
  }

  /** Runs a batch job with a bound step, and tells what ran. */
  async function runJob(steps = '') {
    const script = `SLURM_AFFINITY_BIND=abstract,map_cpu:2,0 srun -n2 where; echo "site=$SITE"; ${steps}`;
    const output = await guest.run(`
      : >/tmp/ran
      ${as('alice', `sbatch -n2 -m block:cyclic -o /tmp/out --wrap ${shellQuote(script)}`)}
      while [ -n "$(squeue -h -t PD,R,CG)" ] && ((SECONDS < 120)); do sleep 0.5; done
      cat /tmp/out; echo ran=$(cat /tmp/ran); sinfo -ho node=%t`);
    const field = (name) => new RegExp(`^${name}=(.*)`, 'm').exec(output)?.[1];
    return {
      output,
      cpus: tasksIn(output).cpus,
      site: field('site'),
      ran: field('ran'),
      node: field('node'),
    };
  }
  const BOUND = { cpus: ['1', '0'], node: 'idle' };

  test('a bare site', async () => {
    await follow([]);
    expect(await runJob()).toMatchObject({ ...BOUND, ran: '' });
  });

  test('one script of each kind', async () => {
    await follow([
      'TaskProlog=/etc/slurm/task',
      'Prolog=/etc/slurm/prolog-a',
      'Epilog=/etc/slurm/epilog-a',
    ]);
    expect(await runJob()).toMatchObject({ ...BOUND, site: 'yes', ran: 'prolog-a epilog-a' });
  });

  test('several Prolog and Epilog lines', async () => {
    const names = ['prolog-a', 'prolog-b', 'epilog-a', 'epilog-b'];
    await follow(
      names.map((name) => `${name.startsWith('p') ? 'Prolog' : 'Epilog'}=/etc/slurm/${name}`),
    );
    // Slurm 22.05 has only ever run the last of each.
    const ran = isModern ? names.join(' ') : 'prolog-b epilog-b';
    expect(await runJob()).toMatchObject({ ...BOUND, ran });
  });

  test('relative paths and globs', async () => {
    const [prolog, epilog] = isModern
      ? ['prolog.d/*', 'epilog.d/[12]?-*']
      : ['/etc/slurm/prolog.d/*', '/etc/slurm/epilog.d/[12]?-*'];
    await follow([`Prolog=${prolog}`, `Epilog=${epilog}`]);
    const ran = 'prolog.d/20-d prolog.d/10-c epilog.d/20-d epilog.d/10-c';
    expect(await runJob()).toMatchObject({ ...BOUND, ran });
  });

  test.runIf(isModern)('a relative path, wrapped as for Slurm 23.11', async () => {
    await follow(['Prolog=prolog-a', 'Epilog=epilog.d/[12]?-*'], '--slurm-version 23.11');
    expect(await runJob()).toMatchObject({ ...BOUND, ran: 'prolog-a epilog.d/20-d epilog.d/10-c' });
  });

  describe('a container plugin', () => {
    const IN_IMAGE = 'LAB_IMAGE=/image srun -n2 /usr/bin/where';

    beforeAll(async () => {
      execFileSync('cc', [
        ...['-shared', '-fPIC', `-I${imageFolder(target.suite)}/include`],
        ...['-o', join(guest.share, 'spank_pyxis.so'), join(import.meta.dirname, 'container.c')],
      ]);
      // The guest has no compiler, so our plugin is put where the site's make would have put it.
      await guest.run(`
        ${IMAGE}
        umount -l /usr/lib/affinityd; ln -s /mnt/payload/usr/lib/affinityd/* /usr/lib/affinityd/
        cp /mnt/payload/plugins/${target.suite}.so /usr/lib/affinityd/affinity.so
        cp /lab/spank_pyxis.so /opt/
        echo 'include plugstack.conf.d/*.conf' >/etc/slurm/plugstack.conf
        echo required /opt/spank_pyxis.so >/etc/slurm/plugstack.conf.d/pyxis.conf`);
    });

    test('fails every container task while the hook is the TaskProlog, as check says', async () => {
      const { status, stdout, stderr } = await guest.attempt(`
        grep -q ^TaskProlog=/usr/bin/affinity-hook /etc/slurm/slurm.conf || lab-slurm TaskProlog=/usr/bin/affinity-hook
        ${as('alice', IN_IMAGE)}; affinityctl check --json`);
      expect(stderr).toContain('TaskProlog failed');
      expect([status, tasksIn(stdout).tasks]).toEqual([1, []]);
      expect(stdout).toContain('every container task fails');
    });

    test('runs them, and binds those that ask', async () => {
      await follow(['TaskProlog=/usr/bin/affinity-hook']);
      const steps = `echo plain; ${IN_IMAGE}; echo bound; SLURM_AFFINITY_BIND=abstract,map_cpu:2,0 ${IN_IMAGE}`;
      const { output, node } = await runJob(steps);
      expect(
        output.split(/^(?:plain|bound)$/m).map((part) => tasksIn(part).cpus),
        output,
      ).toEqual([
        ['1', '0'],
        ['0', '1'],
        ['1', '0'],
      ]);
      expect(node).toBe('idle');
    });
  });
});
