// The real Ansible runs here, and its modules in the guest, under a copy of this machine's Python.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { blocks } from '../support/documents.js';
import { execute, PROJECT } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { useGuest } from './guest.js';
import { RELEASES } from './targets.js';

const SITE_PROLOG = `printf '#!/bin/sh\\necho ran >>/tmp/site-prolog\\n' >/etc/slurm/prolog
  chmod +x /etc/slurm/prolog; lab-slurm Prolog=/etc/slurm/prolog`;

describe.each(RELEASES.slice(0, 1))('the Ansible role, beside Slurm $name', (target) => {
  const guest = useGuest(target, { shape: '1x2x1', bare: true });
  const relay = createServer(async (request, response) => {
    response.end(JSON.stringify(await guest.attempt(await text(request))));
  });
  let deb;

  beforeAll(async () => {
    await once(relay.listen(0, '127.0.0.1'), 'listening');
    const options = ['--only', 'deb', '--allow-expired-node', '--out', guest.share];
    deb = execFileSync(process.execPath, [join(PROJECT, 'scripts/package.js'), ...options], {
      encoding: 'utf8',
      stdio: 'pipe',
    })
      .replace(guest.share, '/lab')
      .trim();
    const python =
      'usr/bin/python3 usr/bin/python3.?? usr/lib/python3.?? usr/lib/python3/dist-packages/apt*';
    execFileSync('sh', [
      '-c',
      `cd / && tar -cf ${guest.share}/python.tar --exclude='config-*' ${python}`,
    ]);
    await guest.run(`
      tar -C / -xf /lab/python.tar
      mount -m -o ro /dev/vdb /mnt/payload; cp /mnt/payload/usr/local/bin/* /usr/local/bin
      ${SITE_PROLOG}`);
  });
  afterAll(() => relay.close());

  /** Runs the manual's playbook, and gives its recap. */
  async function play(variables, ...options) {
    const folder = scratch({
      'site.yml': blocks('docs/fleet.md', 'yaml', 'roles:')[0],
      hosts: '[compute]\nnode1',
    });
    const all = {
      ansible_connection: 'lab_agent',
      ansible_python_interpreter: '/usr/bin/python3',
      ansible_become: false,
      lab_url: `http://127.0.0.1:${relay.address().port}`,
      lab_share: guest.share,
      affinityd_package: deb,
      affinityd_slurm_services: ['slurmctld', 'slurmd'],
      vault_affinityd_token: 'a-token-of-some-length',
      ...variables,
    };
    const env = {
      HOME: folder,
      LC_ALL: 'C.UTF-8',
      PYTHONDONTWRITEBYTECODE: '1',
      ANSIBLE_ROLES_PATH: join(PROJECT, 'daemon/ansible'),
      ANSIBLE_CONNECTION_PLUGINS: import.meta.dirname,
      ANSIBLE_PIPELINING: '1',
      ANSIBLE_GATHERING: 'explicit',
      ANSIBLE_REMOTE_TMP: '/tmp/ansible',
    };
    const args = ['-i', 'hosts', 'site.yml', '-e', JSON.stringify(all), ...options];
    // Ansible refuses the non-blocking pipes that Node gives.
    const script = 'ansible-playbook "$@" </dev/null 2>&1 | cat';
    return (await execute('sh', ['-c', script, '-', ...args], { cwd: folder, env })).stdout;
  }
  const placed = async () =>
    (await guest.srun(undefined, '-n2 where')).tasks.map((task) => task.exported);

  test("it installs, wires Slurm beside the site's Prolog, and binds the chosen partition", async () => {
    const output = await play({ affinityd_partitions: ['main'] });
    expect(output).toMatch(/changed=[1-9].* failed=0/);
    expect(output).not.toContain('a-token-of-some-length');
    expect(await placed()).toEqual(['0:0', '1:1']);
    const state = await guest.run(`
      cat /tmp/site-prolog
      curl -s -H "Authorization: Bearer $(cat /etc/affinityd/token)" localhost:9876/healthz`);
    expect(state).toMatch(/^ran\n.*"status":"ok"/);
  }, 400_000);

  test('a second run changes nothing', async () => {
    expect(await play({ affinityd_partitions: ['main'] })).toMatch(/changed=0 .* failed=0/);
  });

  test('a bad setting leaves the old ones in the file and in force', async () => {
    const state = () =>
      guest.run('cat /etc/affinityd/conf.d/*; systemctl show -p MainPID affinityd');
    const before = await state();
    const bad = { affinityd_stage: 'all', affinityd_default: 'atuo' };
    expect(await play(bad, '--tags', 'affinityd_settings')).toMatch(
      /atuo[^]*changed=0 .* failed=1/,
    );
    expect(await state()).toBe(before);
    expect(await placed()).toEqual(['0:0', '1:1']);
  });
});
