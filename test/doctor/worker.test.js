import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';
import { Worker } from '../../src/doctor/cluster/worker.ts';
import { PROJECT } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

const READER = `
  import { readFileSync } from 'node:fs';
  import { serve } from './src/doctor/cluster/worker.ts';
  serve(async (folder) => {
    process.chdir(folder);
    return async (name) => (name === 'fatal' ? process.exit(1) : readFileSync(name, 'utf8'));
  });`;

function readerOf(folder, seconds) {
  const outfile = join(scratch(), 'reader.cjs');
  const stdin = { contents: READER, resolveDir: PROJECT };
  buildSync({ stdin, bundle: true, platform: 'node', outfile });
  const worker = new Worker(outfile, folder, seconds);
  onTestFinished(() => worker.stop());
  return worker;
}

test.each([
  ['missing', 'ENOENT'],
  ['fatal', 'died'],
  ['pipe', 'not read within 2 s'],
])('after the question %j, the next is answered all the same', async (name, words) => {
  const folder = scratch({ sound: 'text' });
  execFileSync('mkfifo', [join(folder, 'pipe')]);
  const worker = readerOf(folder, 2);
  expect(await worker.ask(name)).toEqual({ error: expect.stringContaining(words) });
  expect(await worker.ask('sound')).toEqual({ answer: 'text' });
});

test('a worker that cannot start is not blamed on the question', async () => {
  await expect(readerOf('/nonexistent', 2).ask('sound')).rejects.toThrow('cannot start a worker');
});
