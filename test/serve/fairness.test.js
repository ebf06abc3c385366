// One user's load, on the built daemon. Each test counts answers; none times anything.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { documentText } from '../support/documents.js';
import { filesOf } from '../support/machines.js';
import { A, IS_ROOT, NOBODY, start, startDaemon } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

const PLAN = JSON.stringify({ cpus: '0-383', tasks: 1536, bind: 'auto' });

/** Sends each body on a connection of its own, and prints a line for each answer. */
const CLIENT = `
  const [socketPath, path, count, body] = process.argv.slice(1);
  const template = JSON.parse(body);
  if (template.env) template.env.SLURM_CPU_BIND_LIST = Array(1024).fill('0x' + 'f'.repeat(96)).join();
  let sent = 0;
  for (let i = 0; i < count; i++) {
    const own = template.env ? { ...template, pid: process.pid, localId: i } : template;
    require('http')
      .request({ socketPath, path, method: 'POST', agent: false, headers: { 'content-type': 'application/json' } })
      .on('response', (response) => console.log(response.resume().statusCode))
      .end(JSON.stringify(own), () => ++sent == count && console.log('sent'));
  }`;

async function largeNode() {
  const gres = { 'slurm.conf': '', 'gres.conf': 'Name=gpu File=/dev/nvidia0' };
  const folder = scratch({
    ...filesOf('2x96x2', { order: 'split', numa: 4, gpus: ['0-23'] }),
    ...gres,
  });
  const daemon = await startDaemon({
    config: `topology.sysroot = "${folder}"\nslurm.conf = "${folder}/slurm.conf"`,
  });
  const { pid } = start('sleep', [600]);
  const launch = () =>
    daemon.call('POST', '/v1/bindings', { pid, localId: 0, spec: `repair,map_cpu:${A}` });
  await launch();

  function flood(path, count, body) {
    const client = start(process.execPath, [
      '-e',
      `process.setuid(${NOBODY});${CLIENT}`,
      daemon.socket,
      path,
      count,
      body,
    ]);
    const lines = [];
    createInterface({ input: client.stdout }).on('line', (line) => lines.push(line));
    return { lines, answers: () => lines.filter((line) => line !== 'sent').length };
  }
  return { daemon, launch, flood };
}

test.runIf(IS_ROOT)("a launch does not wait behind another user's 60 plans", async () => {
  const { daemon, launch, flood } = await largeNode();
  daemon.child.kill('SIGSTOP');
  const { lines, answers } = flood('/v1/plan', 60, PLAN);
  await expect.poll(() => lines).toContain('sent');
  const launched = launch();
  daemon.child.kill('SIGCONT');
  expect((await launched).body.bound).toBe(true);
  expect(answers()).toBeLessThan(15);
});

test.runIf(IS_ROOT)("nor behind 120 tasks that waited for each other's GPUs", async () => {
  const { launch, flood } = await largeNode();
  const env = {
    SLURMD_TRES_BIND: 'gpu:per_task:1',
    CUDA_VISIBLE_DEVICES: '0',
    SLURM_MEM_BIND_TYPE: 'local',
    SLURM_CPU_BIND_TYPE: 'mask_cpu:',
    GOMP_CPU_AFFINITY: '',
  };
  const { answers } = flood(
    '/v1/bindings',
    120,
    JSON.stringify({ spec: 'repair,auto', tasks: 1024, env }),
  );
  await expect.poll(answers, { interval: 5, timeout: 40_000 }).toBeGreaterThan(0);
  await launch();
  expect(answers()).toBeLessThan(30);
});

test('answers that are not read count against their user', async () => {
  const { daemon } = await largeNode();
  for (const socket of range(4).map(() => connect(daemon.socket))) {
    onTestFinished(() => void socket.destroy());
    await once(socket.on('error', () => {}).pause(), 'connect');
    socket.write('GET /v1/topology HTTP/1.1\r\nHost: x\r\n\r\n'.repeat(450));
  }
  await expect
    .poll(() => daemon.get('/metrics'), { timeout: 40_000 })
    .toMatch(/refusals_total [1-9]/);
  const peakKiB = /VmHWM:\s*(\d+)/.exec(
    readFileSync(`/proc/${daemon.child.pid}/status`, 'utf8'),
  )[1];
  const limitMiB = /^MemoryMax=(\d+)M$/m.exec(documentText('systemd/affinityd.service'))[1];
  expect(peakKiB / 1024).toBeLessThan(Number(limitMiB));
});
