import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { filesOf, pciOf } from '../../support/machines.js';
import { DAEMON, programsIn, startDaemon } from '../../support/programs.js';
import { scratch } from '../../support/scratch.js';

const FOLDER = inject('firstRelease');
const TOKEN = 'a-token-of-some-length';

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

const settingsFor = (site, port) => ({
  socket: `${site}/api.sock`,
  state_dir: `${site}/state`,
  log_level: 'debug',
  'topology.sysroot': site,
  'slurm.conf': `${site}/slurm.conf`,
  'slurm.node': 'n1',
  'slurm.version': '23.02.7',
  'cgroup.base': '/no-such-base',
  'cgroup.write_allocations': true,
  'binding.default': 'auto,repair',
  'binding.cpu_bind_hold': 'fence',
  'audit.interval': 0.5,
  'audit.pile_up_after': 3,
  'audit.respread': true,
  'audit.oversubscribed': true,
  'http.listen': `127.0.0.1:${port}`,
  'http.token_file': `${site}/token`,
  'http.hosts': ['n1.example.org'],
  'metrics.job_labels': false,
  'gpu.nvml_library': 'libnvidia-ml.so.1',
  'gpu.nvml_timeout': 5,
  [`gpu.locality."${pciOf(0)}"`]: '1,3',
});

test('these tests set every key that the first release documents', () => {
  const page = readFileSync(join(FOLDER, 'docs/configuration.md'), 'utf8');
  const keys = page.match(/^\| `[^|]*/gm).flatMap((cell) => cell.match(/[\w.]+/g));
  const set = Object.keys(settingsFor('', 0)).map((key) => key.replace(/\.".*/, ''));
  expect([...set, 'topology.xml'].sort()).toEqual(keys.sort());
});

test.each([
  ['the first release', programsIn(FOLDER).daemon],
  ['this build', DAEMON],
])('%s takes them all', async (_, daemon) => {
  const site = scratch({
    ...filesOf('2x2x1', { gpus: ['0,2'] }),
    'slurm.conf': 'NodeName=n1 Sockets=1 CoresPerSocket=2',
    token: TOKEN,
    'node.xml': `<topology version="2.0"><object type="Machine" cpuset="0x1" complete_cpuset="0x1">
      <object type="NUMANode" os_index="0" cpuset="0x1"/><object type="Package" cpuset="0x1">
      <object type="Core" cpuset="0x1"><object type="PU" os_index="0" cpuset="0x1"/></object>
      </object></object></topology>`,
  });
  const port = await freePort();
  const lines = Object.entries(settingsFor(site, port)).map(
    ([key, value]) => `${key} = ${JSON.stringify(value)}`,
  );
  await startDaemon({ daemon, config: lines.join('\n') });
  const url = `http://127.0.0.1:${port}/v1/topology`;
  expect((await fetch(url)).status).toBe(401);
  const answer = await fetch(url, { headers: { authorization: `Bearer ${TOKEN}` } });
  expect(await answer.json()).toMatchObject({
    slurm: { version: '23.02.7', sockets: 1, coresPerSocket: 2 },
    gpus: [{ cpus: '1,3', localitySource: 'config' }],
  });
  const fromXml = await startDaemon({ daemon, config: `topology.xml = "${site}/node.xml"` });
  expect((await fromXml.get('/v1/topology')).online).toBe('0');
});
