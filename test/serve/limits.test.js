import { describe, expect, test } from 'vitest';
import { MAX_BODY_BYTES, USER_LIMITS } from '../../src/serve/api/limits.ts';
import {
  A,
  execute,
  hookedTask,
  hookForAnyone,
  hooksCall,
  IS_ROOT,
  NOBODY,
  reportedCpus,
  start,
  startDaemon,
  taskVariables,
} from '../support/programs.js';

/** Opens `count` connections, sends `payload` on each, and starts over on any that is closed. */
const FLOOD = `
  process.setuid(${NOBODY - 1});
  const [path, count, payload, repeats] = process.argv.slice(1);
  const bytes = payload.repeat(repeats);
  const open = () => require('net').connect(path)
    .on('connect', function () { this.write(bytes); })
    .resume()
    .on('error', () => {})
    .on('close', () => setTimeout(open, 100));
  for (let i = 0; i < count; i++) open();`;

const post = (body, length = body.length) =>
  `POST /v1/plan HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: ${length}\r\n\r\n${body}`;
const GET = 'GET /v1/topology HTTP/1.1\r\nHost: x\r\n\r\n';
const COSTLY_PLAN = JSON.stringify({ cpus: A, tasks: 1024, bind: 'map_cpu:0*16000' });

describe.runIf(IS_ROOT)(
  'while one user is past a limit, another is served within the deadline',
  () => {
    test.each([
      ['idle connections', USER_LIMITS.connections + 50, '', 0],
      ['bodies that never come', 500, post('{', MAX_BODY_BYTES), 1],
      ['piled-up requests', 50, GET, 5000],
      ['piled-up requests on many connections', 500, GET, 5000],
      ["the hook's calls", USER_LIMITS.connections + 500, hooksCall('{"pid":1,"env":{}}'), 1],
      ['costly plans', 50, post(COSTLY_PLAN), 500],
    ])('%s', async (_, ...flood) => {
      const daemon = await startDaemon();
      start(process.execPath, ['-e', FLOOD, daemon.socket, ...flood]);
      await expect
        .poll(() => daemon.get('/metrics'), { timeout: 30_000 })
        .toMatch(/refusals_total [1-9]/);
      const env = { ...daemon.env, ...taskVariables(`strict,repair,map_cpu:${A}`) };
      const task = hookedTask(hookForAnyone());
      for (let launch = 0; launch < 5; launch++) {
        const { stdout } = await execute('sh', ['-c', task], { env, uid: NOBODY, cwd: '/' });
        expect(reportedCpus(stdout), stdout).toEqual([A]);
      }
    });
  },
);

test.each([
  [{ cpus: A, tasks: 1, bind: 'x'.repeat(MAX_BODY_BYTES) }],
  [{ cpus: A, tasks: 16_384, bind: 'auto' }],
  [{ cpus: A, tasks: 1, bind: 'auto', gpus: '0,'.repeat(200) }],
])('%#: a request past a limit is too large', async (body) => {
  const daemon = await startDaemon();
  const { stdout } = await execute(
    'curl',
    [
      '-s',
      '--unix-socket',
      daemon.socket,
      '-H',
      'content-type: application/json',
      '-d',
      '@-',
      'localhost/v1/plan',
    ],
    { input: JSON.stringify(body) },
  );
  expect(JSON.parse(stdout)).toMatchObject({ status: 413, code: 'too-large' });
});
