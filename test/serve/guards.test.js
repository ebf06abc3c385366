// Who the routes let in. None of these tests needs root.
import { join } from 'node:path';
import pino from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { buildLocalApp } from '../../src/serve/api/app.ts';
import { tcpAccess } from '../../src/serve/api/tcp-access.ts';
import { listenOn } from '../../src/serve/api/unix-socket.ts';
import { Metrics } from '../../src/serve/metrics/metrics.ts';
import { fakeNode } from '../support/fake-node.js';
import { execute, IS_ROOT, NOBODY } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

test.each(['PUT', 'DELETE'])("a user may not %s a job's registration", async (method) => {
  const { services, folder } = await fakeNode();
  const log = pino({ enabled: false });
  const server = await buildLocalApp({ services, metrics: new Metrics(services), log });
  const socket = join(folder, 'api.sock');
  await listenOn(server, socket);
  onTestFinished(() => void server.close());
  const body = ['-H', 'content-type: application/json', '-d', '{"cpuIds":"0"}'];
  const args = ['-s', '--unix-socket', socket, '-X', method, ...body, 'localhost/v1/jobs/1'];
  const { stdout } = await execute('curl', args, IS_ROOT ? { uid: NOBODY } : {});
  expect(JSON.parse(stdout)).toMatchObject({ code: 'forbidden' });
});

test.each([
  ['Bearer 0123456789abcdef', undefined],
  ['Bearer 0123456789abcdeg', 'unauthorized'],
  ['Bearer 0123456789abcde', 'unauthorized'],
  [undefined, 'unauthorized'],
])('over TCP, the authorization %s gives %s', async (authorization, code) => {
  const token_file = join(scratch({ token: '0123456789abcdef' }), 'token');
  const { refusal } = await tcpAccess({ listen: '0', token_file, hosts: [] });
  const request = { method: 'GET', hostname: 'localhost', headers: { authorization } };
  expect(refusal(request, { hidesJobs: false })?.code).toBe(code);
});
