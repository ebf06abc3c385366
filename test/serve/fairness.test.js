// One user's load, on the built daemon. Each test counts answers; none times anything.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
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

test('a request that is sent before the last answer ends its connection', async () => {
  const { socket: path } = await startDaemon();
  const socket = connect(path).on('error', () => {});
  let answers = '';
  socket.on('data', (bytes) => (answers += bytes));
  socket.write('GET /v1/topology HTTP/1.1\r\nHost: x\r\n\r\n'.repeat(20));
  await once(socket, 'close');
  expect(answers).toBe('');
});

test('a thousand questions for a job of 5 MB cost little memory, and launches go on', async () => {
  const note = { result: 'refused', spec: 'x', reason: 'x'.repeat(500) };
  const task = { pid: 1, name: 'x', actual: A, threads: 1, strays: 0, gpus: [], note };
  const tasks = range(1024).map(() => task);
  const steps = range(8).map((name) => ({ name: String(name), running: false, tasks }));
  const endedAt = new Date().toISOString();
  const job = { id: '7', running: false, uid: process.getuid(), endedAt, steps };
  const folder = scratch({
    config: '',
    'state/history/7.json': JSON.stringify({ format: 1, job }),
  });
  const daemon = await startDaemon({ folder });
  expect((await daemon.get('/v1/jobs/7')).steps).toHaveLength(8);

  let refused = 0;
  for (const socket of range(1000).map(() => connect(daemon.socket))) {
    onTestFinished(() => void socket.destroy());
    // Only the head of each answer is read.
    socket
      .on('error', () => {})
      .once('data', (head) => {
        socket.pause();
        if (head.includes('HTTP/1.1 429')) refused++;
      });
    socket.write('GET /v1/jobs/7 HTTP/1.1\r\nHost: x\r\n\r\n');
  }
  const { pid } = start('sleep', [600]);
  const spec = `repair,map_cpu:${A}`;
  expect((await daemon.call('POST', '/v1/bindings', { pid, localId: 0, spec })).status).toBe(200);
  await expect.poll(() => refused).toBeGreaterThan(900);
  const status = readFileSync(`/proc/${daemon.child.pid}/status`, 'utf8');
  expect(/VmHWM:\s*(\d+)/.exec(status)[1] / 1024).toBeLessThan(256);
});
