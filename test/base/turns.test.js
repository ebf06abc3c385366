import { expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { GpuBarriers } from '../../src/bind/launch/gpu-barrier.ts';
import { Turns } from '../../src/base/turns.ts';
import { FakeClock } from '../support/fake-clock.js';
import { ALICE, BOB, fakeNode } from '../support/fake-node.js';

test('costly requests that come one at a time are spaced out, and another user is not', async () => {
  const clock = new FakeClock();
  const [turns, served] = [new Turns(clock), []];
  // As the event loop does: one new connection in each pass.
  for (const uid of [...Array(60).fill(BOB), ALICE]) {
    void turns.take(uid, () => served.push(uid) && clock.pass(uid === BOB ? 100 : 1));
    await clock.advance(0);
  }
  expect(served).toEqual([BOB, ALICE]);
  await clock.advance(20_000);
  expect(served).toHaveLength(61);
});

test('tasks that waited for each other resume one at a time', async () => {
  const node = await fakeNode({
    gpus: ['0-3'],
    slurm: { 'gres.conf': 'Name=gpu File=/dev/nvidia0' },
  });
  const env = { SLURMD_TRES_BIND: 'gpu:per_task:1', CUDA_VISIBLE_DEVICES: '0' };
  let [planned, plannedBefore] = [0, undefined];
  // Asked first of all once the wait is over, which makes it a place to spend time.
  const hungUp = () => (planned++, node.clock.pass(50), true);
  const flood = range(120).map((task) =>
    node.launch({ uid: BOB, spec: 'auto', task, tasks: 120, env }, { hungUp }),
  );
  await expect.poll(() => planned).toBeGreaterThan(0);
  await node.launch({ job: 2, spec: 'map_cpu:1' }).then(() => (plannedBefore = planned));
  expect(plannedBefore).toBe(1);
  await node.pass(20);
  expect(await Promise.all(flood)).toHaveLength(120);
});

test("a user's waiting steps are bounded, at no cost to another's", async () => {
  const clock = new FakeClock();
  const barriers = new GpuBarriers(clock);
  const first = barriers.arrive(ALICE, 'step', 2, 0, ['a']);
  for (const step of range(5000)) void barriers.arrive(BOB, String(step), 2, 0, []);
  expect(clock.pending).toBeLessThan(600);
  void barriers.arrive(ALICE, 'step', 2, 1, ['b']);
  expect(await first).toEqual([['a'], ['b']]);
});
