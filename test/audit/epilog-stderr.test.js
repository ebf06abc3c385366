import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { execute, HOOK } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

test('a TaskEpilog names the file of its stderr, and no pipe', async () => {
  const [cwd, named] = [scratch(), []];
  const server = createServer(async (request, response) => {
    named.push((await json(request)).env.AFFINITY_STDERR);
    response.end();
  }).listen(join(cwd, 'socket'));
  onTestFinished(() => server.close());
  await once(server, 'listening');
  const env = { AFFINITY_SOCKET: join(cwd, 'socket'), SLURM_JOB_ID: 1 };
  await execute('sh', ['-c', '"$0" task-epilog 2>result.json; "$0" task-epilog', HOOK], {
    cwd,
    env,
  });
  expect(named).toEqual([join(cwd, 'result.json'), undefined]);
});
