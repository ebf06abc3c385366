// The hook's call must get the same answer whether it arrives whole or in pieces.
import { once } from 'node:events';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { A, cpusOfProcess, hooksCall, start, startDaemon } from '../support/programs.js';

async function send({ socket: path }, ...pieces) {
  const socket = connect(path);
  await once(socket, 'connect');
  const answer = text(socket);
  for (const piece of pieces) {
    await delay(100);
    socket.write(piece);
  }
  const [head, body] = (await answer).split('\r\n\r\n');
  return { status: Number(head.split(' ')[1]), body };
}

const request = (spec) => (pid) =>
  JSON.stringify({ pid, env: { SLURM_LOCALID: '0', SLURM_AFFINITY_BIND: spec } });

test.each([
  ['a binding', request(`repair,map_cpu:${A}`), 200],
  ['a typo', request('autö'), 400],
  ['a CPU that is not there', request('map_cpu:9999'), 422],
  ['a process that is not there', () => request('auto')(4_000_000), 404],
  ['an unknown field', (pid) => JSON.stringify({ pid, more: 1 }), 400],
  ['a body that is not JSON', () => '{', 400],
])('%s', async (_, bodyFor, status) => {
  const daemon = await startDaemon();
  const whole = hooksCall(bodyFor(start('sleep', [60]).pid));
  const inOne = await send(daemon, whole);
  const inTwo = await send(daemon, whole.slice(0, -1), whole.slice(-1));
  expect(inOne).toEqual({ status, body: inTwo.body });
  expect(inTwo.status).toBe(status);
});

test('callers that leave at any point cost the next one nothing', async () => {
  const daemon = await startDaemon();
  const { pid } = start('sleep', [60]);
  const whole = hooksCall(request(`repair,map_cpu:${A}`)(pid));
  for (const sent of ['', whole.slice(0, 30), whole, whole + whole]) {
    const socket = connect(daemon.socket);
    await once(socket, 'connect');
    socket.write(sent, () => socket.destroy());
  }
  expect(await send(daemon, whole)).toMatchObject({ status: 200 });
  expect(cpusOfProcess(pid)).toBe(A);
  expect(await daemon.stop()).toBe(0);
});
