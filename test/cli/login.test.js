// What the lab cannot stage cheaply: srun's ways with long lines, and Slurm's rarer answers.
import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { answersIn } from '../../src/cli/login/overlap.ts';
import { METRICS } from '../../src/cli/prometheus/queries.ts';
import { mergeSteps } from '../../src/jobs/model/steps.ts';
import { fakeNode } from '../support/fake-node.js';
import { ctl, execute, HOOK, startDaemon } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

test("an answer is whole after srun has cut it up, mixed it with others and the site's own lines", async () => {
  const { socket } = await startDaemon();
  const ask = async (node, path, at = socket) =>
    (await execute(HOOK, ['ask', 'GET', path, at], { env: { SLURMD_NODENAME: node } })).stdout;
  const printed = [
    `Welcome\n${await ask('n1', '/healthz')}Goodbye`,
    '\x1en2\x1e200\x1e{"name":"ü ü ü ü ü ü"}\x1e',
    await ask('n3', '/v1/jobs/9'),
    await ask('n4', '/healthz', '/dev/null'),
    '\x1en5\x1e200\x1e{"cut off',
  ];
  const lines = printed.flatMap((text, task) =>
    Buffer.from(text)
      .toString('latin1')
      .match(/[^\n]{1,7}/g)
      .map((part, index) => ({ index, line: ` ${task}: ${part}\n` })),
  );
  const stdout = lines.sort((a, b) => a.index - b.index).map(({ line }) => line);
  expect(answersIn(stdout.join(''), ['n1', 'n2', 'n3', 'n4', 'n5'], 'silent')).toMatchObject({
    replies: [
      { node: 'n1', reply: { status: 'ok' } },
      { node: 'n2', reply: { name: 'ü ü ü ü ü ü' } },
    ],
    failures: [
      { node: 'n3', detail: 'this node knows no job "9"', isUnknown: true },
      { node: 'n4', detail: 'cannot reach affinityd (Connection refused)' },
      { node: 'n5', detail: 'silent' },
    ],
  });
});

function pathWith(scripts) {
  const entries = Object.entries(scripts).map(([name, text]) => [name, `#!/bin/sh\n${text}\n`]);
  const bin = scratch(Object.fromEntries(entries));
  for (const name of Object.keys(scripts)) chmodSync(join(bin, name), 0o755);
  return `${bin}:${process.env.PATH}`;
}

const row = (state) => `echo 7 7 ${state} ${process.getuid()} ${process.getgid()} u 'n[3-4]'`;
const FORGOTTEN = 'echo slurm_load_jobs error: Invalid job id specified >&2; exit 1';

test.each([
  [{ squeue: row('PENDING') }, 1, 'job 7 is waiting to start'],
  [{ squeue: row('SUSPENDED') }, 1, 'job 7 is suspended'],
  [{ squeue: FORGOTTEN, sacct: "echo 'n[5-6]'" }, 1, 'srun --nodelist=n5 affinityctl job 7'],
  [{ squeue: FORGOTTEN, sacct: 'exit 1' }, 1, 'Slurm shows no job 7'],
  [{ squeue: 'echo no controller >&2; exit 1' }, 2, 'has no affinityd, and no controller'],
  [{ squeue: row('RUNNING'), srun: 'echo no steps >&2; exit 1' }, 2, 'n[3-4]: no steps'],
  [{ squeue: row('RUNNING'), srun: 'exec sleep 60' }, 2, 'srun gave no answer within 2 s'],
])('where Slurm says %j', async (scripts, status, message) => {
  const env = { PATH: pathWith(scripts), AFFINITY_TIMEOUT: message.includes('within') ? 2 : 30 };
  expect(await ctl(['job', '7'], { env })).toEqual({
    status,
    stdout: '',
    stderr: expect.stringContaining(message),
  });
});

test('an ended job comes from Prometheus, with its cause and a fix', async () => {
  const run = { instance: 'n3:9876', slurm_job: '7', run: 'a', started: '2026-01-01T00:00:00Z' };
  const finding = { ...run, code: 'pile-up', cause: 'pinning-option' };
  const series = {
    [METRICS.allocated]: [{ ...run, user: 'u' }, 400],
    [METRICS.used]: [run, 100],
    [METRICS.lost]: [finding, 300],
    [METRICS.held]: [{ ...finding, severity: 'warning' }, 100],
    [METRICS.end]: [run, Date.parse('2026-01-01T00:01:40Z') / 1000],
  };
  const store = createServer(async (request, response) => {
    const [metric, value] = series[/affinityd_\w+/.exec(await text(request))[0]] ?? [];
    response.end(
      JSON.stringify({ data: { result: metric ? [{ metric, value: [0, value] }] : [] } }),
    );
  }).listen(0, '127.0.0.1');
  onTestFinished(() => store.close());
  await once(store, 'listening');
  const config = `report.prometheus = "http://127.0.0.1:${store.address().port}"`;
  const site = ['--config', join(scratch({ config }), 'config')];
  const ask = async (squeue, ...words) =>
    (await ctl([...words, ...site], { env: { PATH: pathWith({ squeue }) } })).stdout;

  for (const squeue of [row('COMPLETED'), FORGOTTEN, 'exit 1']) {
    expect(await ask(squeue, 'job', '7')).toMatch(/GROMACS pinned[^]*fix: Run it with -pin off/);
  }
  expect(await ask('', 'jobs')).toMatch(/^7 +u +2026-01-01T00:01:40Z +n3 +25% .* pile-up$/m);
});

test("a login node's questions, however far each had got, push none of a job's steps out", () => {
  const step = (name, task) => ({
    name,
    tasks: task !== undefined ? [{ name: task, threads: 1 }] : [],
  });
  let steps = mergeSteps([], [step('0', 'solver')]);
  for (let id = 1; id <= 20; id++) {
    const task = [undefined, '', 'env', 'affinity-hook'][id % 4];
    steps = mergeSteps(steps, [step('batch', 'bash'), step(String(id), task)]);
  }
  steps = mergeSteps(steps, [step('batch', 'bash'), step('21', 'affinity-hook')]);
  expect(steps.map(({ name }) => name)).toEqual(['0', 'batch']);
});

test.each(['slurmstepd', 'env', 'affinity-hook'])(
  'a step that only asks leaves no row in its job, when an audit saw it as %s',
  async (name) => {
    const node = await fakeNode();
    node.spawnTask({ step: 'batch', name: 'bash' });
    for (const [step, program] of ['solver', name].entries()) {
      const { stepPath } = node.spawnTask({ step, name: program });
      await node.pass(3);
      node.kernel.removeCgroup(stepPath);
      await node.pass(3);
    }
    expect((await node.job()).steps.map((step) => step.name).sort()).toEqual(['0', 'batch']);
  },
);
