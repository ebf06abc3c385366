// What keeps one user's jobs from another, and a job from being lost.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Checkpoints } from '../../src/jobs/runs/checkpoints.ts';
import { ALICE, BOB, fakeNode } from '../support/fake-node.js';
import { scratch } from '../support/scratch.js';

test('a checkpoint stays until its job is safe in the history', async () => {
  const checkpoints = new Checkpoints(scratch(), { write() {} });
  checkpoints.save('a', { bootId: 'first', key: 'k', job: { id: '1', running: false } });
  const left = async () => {
    await nextTurn();
    await checkpoints.close();
    return (await checkpoints.load()).length;
  };
  let markSafe;
  checkpoints.remove('a', new Promise((resolve) => (markSafe = resolve)));
  expect(await left()).toBe(1);
  markSafe();
  expect(await left()).toBe(0);
});

test("another user gets a job's CPUs, and neither its tasks, its respread nor its history", async () => {
  const node = await fakeNode();
  const { jobs } = node.services;
  await node.launch({ spec: 'map_cpu:1' });
  await node.pass(3);
  const seen = JSON.parse(JSON.stringify(await node.job(1, { uid: BOB })));
  expect(seen).toEqual({ id: '1', running: true, cpus: '0-7', abstractCpus: '0-7' });
  await expect(jobs.respread({ uid: BOB }, '1')).rejects.toMatchObject({ code: 'forbidden' });
  node.endJob();
  await node.pass(3);
  await node.restart();
  const ended = (uid) => node.services.jobs.ended({ uid });
  expect([await ended(BOB), await ended(ALICE)]).toMatchObject([[], [{ id: '1' }]]);
});

test("a step's refusal is told only to its user", async () => {
  const node = await fakeNode({ slurm: { 'slurm.conf': 'TaskEpilog=/usr/bin/affinity-hook' } });
  const { reporter } = node.services;
  const env = { SLURM_STEP_ID: '0' };
  reporter.refuse(await node.launch({ spec: 'atuo', env }), { env });
  const told = (uid) => reporter.atTaskEnd({ uid, pid: node.kernel.spawn({ uid }) }, '1', env);
  expect([await told(BOB), await told(ALICE)]).toEqual([[], [expect.stringContaining('atuo')]]);
});
