import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { addFindings } from '../../src/jobs/model/kept-findings.ts';
import { ALICE, fakeNode, ROOT } from '../support/fake-node.js';

/** A job that drifts for a while, and then no longer does. */
async function drifted(node, options) {
  const { pid } = await node.launch({ spec: 'observe,map_cpu:0', ...options });
  node.kernel.taskset(pid, '1');
  await node.pass(5);
  node.kernel.taskset(pid, '0');
  await node.pass(3);
}

describe("a job's findings reach its history", () => {
  const ENDED = { running: false, uid: ALICE, cpus: '0-7', findings: [{ code: 'drift' }] };

  test.each([
    ['after a restart', async (node) => (await node.restart(), node.endJob())],
    ['while the daemon is down', (node) => node.restart(() => node.endJob())],
    [
      'with a reboot',
      (node) => node.restart(() => (node.endJob(), (node.kernel.bootId = 'second'))),
    ],
  ])('where it ends %s', async (_, end) => {
    const node = await fakeNode();
    await drifted(node);
    await end(node);
    await node.pass(3);
    await node.restart();
    expect(await node.job()).toMatchObject({ ...ENDED, steps: [{ tasks: [{ intended: '0' }] }] });
    expect(readdirSync(join(node.folder, 'state/running'))).toEqual([]);
  });

  test('an error is kept and logged after a flood of warnings, and the rest is counted', async () => {
    const node = await fakeNode();
    const tasks = await Promise.all(
      range(300).map((task) => node.launch({ spec: 'observe,map_cpu:0', task, tasks: 300 })),
    );
    for (const { pid } of tasks) node.kernel.taskset(pid, '1');
    await node.pass(5);
    node.workers(tasks[0].pid, 3);
    await node.pass(14);
    node.endJob();
    await node.pass(3);
    const { findings, droppedFindings } = await node.job();
    expect([findings[0].code, findings.length, droppedFindings]).toEqual(['pile-up', 256, 45]);
    expect(node.lines('finding')).toMatchObject([
      { level: 'warn', code: 'drift' },
      { level: 'error', code: 'pile-up' },
    ]);
    expect(node.lines('job ended with findings')).toMatchObject([
      { level: 'error', moreFindings: 293 },
    ]);
  });
});

describe('runs of one job', () => {
  test.each([
    ['between two audits', 0, {}],
    ['later', 10, {}],
    ['on a node that sees other steps of it', 10, { step: 5, env: { SLURM_RESTART_COUNT: '1' } }],
  ])('are told apart when it is requeued %s', async (_, seconds, second) => {
    const node = await fakeNode();
    await drifted(node);
    node.endJob();
    await node.pass(seconds);
    node.spawnTask(second);
    await node.pass(5);
    expect(await node.job()).toMatchObject({ running: true, findings: [] });
    node.endJob();
    await node.pass(3);
    expect(await node.job()).toMatchObject({
      findings: [],
      earlierRuns: [{ findings: [{ code: 'drift' }] }],
    });
  });

  test('a job that has no cgroup between its steps is one run', async () => {
    const node = await fakeNode();
    for (const step of [0, 1]) {
      await drifted(node, { step });
      node.endJob();
      await node.pass(3);
    }
    const { steps, findings, earlierRuns } = await node.job();
    expect([steps.length, findings.length, earlierRuns]).toEqual([2, 2, undefined]);
  });
});

test('a question changes nothing', async () => {
  const node = await fakeNode();
  const { pid } = await node.launch({ spec: 'repair,map_cpu:0', jobCpus: '0-3' });
  await node.launch({ job: 2, spec: 'map_cpu:4', jobCpus: '4-7' });
  node.kernel.taskset(pid, '1');
  node.endJob(2);
  const state = join(node.folder, 'state');
  const files = () =>
    readdirSync(state, { recursive: true }).map(
      (name) => statSync(join(state, name)).isFile() && readFileSync(join(state, name), 'utf8'),
    );
  // The last launch's second line is written on the loop's next turn.
  await new Promise(setImmediate);
  const before = files();
  expect(await node.services.jobs.running(ROOT)).toMatchObject([
    { id: '1', steps: [{ tasks: [{ strays: 1 }] }] },
  ]);
  expect(await node.job(2)).toMatchObject({
    running: false,
    steps: [{ tasks: [{ intended: '4' }] }],
  });
  expect([files(), node.kernel.cpusOf(pid), node.services.runs.live]).toEqual([before, '1', []]);
});

test('a traced finding keeps its words, unless more becomes known of the same cause', () => {
  const pile = (message, details, cause = 'launcher-confined') => [
    { code: 'pile-up', severity: 'error', program: 'solver', cause, message, details },
  ];
  const told = (...later) =>
    addFindings(addFindings({}, pile('first', { threads: 4 })), pile(...later));
  expect(
    [
      told('fewer', { threads: 2 }),
      told('of ranks', { threads: 4, ranks: '0-3' }),
      told('other', { threads: 4, ranks: '0-3' }, 'unknown'),
    ].map(({ findings }) => findings[0].message),
  ).toEqual(['first', 'of ranks', 'first']);
});
