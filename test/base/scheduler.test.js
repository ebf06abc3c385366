import { expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { Scheduler } from '../../src/base/scheduler.ts';
import { FakeClock } from '../support/fake-clock.js';
import { BOB, fakeNode } from '../support/fake-node.js';

test('a duty that hangs holds up no other, and shows in the health', async () => {
  const clock = new FakeClock();
  const scheduler = new Scheduler(clock, { write() {} }, () => true);
  scheduler.every(
    'audit',
    () => 2,
    () => new Promise(() => {}),
  );
  const search = scheduler.every(
    'search',
    () => 1,
    async () => {},
  );
  scheduler.wake();
  await clock.advance(40_500);
  expect([search.cost.runs, scheduler.problem]).toEqual([
    41,
    'the audit has been running for 40 s',
  ]);
});

test.each(range(9))('ranks are bound where the first audit gives way %i times', async (times) => {
  const node = await fakeNode();
  const { kernel, clock } = node;
  await node.pass(5);
  let left = times;
  clock.sliceIsOver = () => left-- > 0;
  node.spawnTask({ step: 'extern', uid: 0 });
  const { pid } = node.spawnTask({ step: 'batch', spec: 'auto,ranks' });
  await node.pass(1);
  const env = { MPI_LOCALRANKID: '1', MPI_LOCALNRANKS: '2' };
  const rank = kernel.spawn({ parent: kernel.spawn({ parent: pid, name: 'mpirun' }), env });
  await node.pass(2);
  expect(kernel.cpusOf(rank)).toBe('4-7');
});

test("asking for another's report starts no audit, and ends no pause", async () => {
  const node = await fakeNode();
  const { pid } = await node.launch({ spec: 'repair,map_cpu:1' });
  const caller = { uid: BOB, pid: node.kernel.spawn({ uid: BOB }) };
  await node.pass(1);
  const before = node.services.audits.cost.runs;
  for (let call = 0; call < 200; call++) {
    node.kernel.taskset(pid, '2');
    void node.services.reporter.atTaskEnd(caller, '1', {});
    await node.pass(0.25);
  }
  expect([node.services.audits.cost.runs - before, (await node.job()).repairs]).toEqual([25, 6]);
});
