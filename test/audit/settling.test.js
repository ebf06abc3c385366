import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { BOB, fakeNode } from '../support/fake-node.js';

const REMOTE = { anonymousMiB: 200, numaMaps: '7f00 default anon=1 N1=51200 kernelpagesize_kB=4' };

/** A job that has run unchanged for 92 s, and so has 28 s until its next close look. */
async function settled(task, config) {
  const node = await fakeNode({ config });
  const launched = await node.launch({ jobCpus: '0-3', ...task });
  const workers = node.workers(launched.pid, 4);
  await node.pass(92);
  return { node, kernel: node.kernel, workers, ...launched };
}

/** The times of the calls that `isWanted` picks, in milliseconds within the minute. */
function record({ kernel, clock }, isWanted) {
  const times = [];
  kernel.before = (...call) => void (isWanted(...call) && times.push(clock.wallTime() % 60_000));
  return times;
}
const sweeps = (node) => record(node, (call) => call === 'groupByMask');

async function secondsUntil(node, isDone) {
  for (const second of range(400)) {
    if (isDone()) return second;
    await node.pass(1);
  }
  return Infinity;
}

test.each([0, 1234, 17_777])(
  'a daemon whose job came at %i ms works at the same moments as any other',
  async (offset) => {
    const node = await fakeNode();
    await node.clock.advance(offset);
    await node.launch({ spec: 'map_cpu:0' });
    await node.clock.advance(119_000 - offset);
    const all = record(node, () => true);
    await node.pass(60);
    expect(new Set(all.map((ms) => ms % 1000))).toEqual(new Set([3]));
    const close = sweeps(node);
    await node.pass(60);
    expect(close).toEqual([3, 30_003]);
  },
);

test('a job that is held by repair is looked at in every audit', async () => {
  const { node, kernel, workers } = await settled({ spec: 'repair,mask_cpu:0x7' });
  kernel.taskset(workers[0], '3');
  await node.pass(2);
  expect(kernel.cpusOf(workers[0])).toBe('0-2');
});

test("a restless job does not cost its settled neighbour's rest", async () => {
  const { node, kernel, pid } = await settled({ spec: 'none' });
  const other = await node.launch({ job: 2, jobCpus: '4-7', uid: BOB });
  await node.pass(4);
  const listings = record(node, (_, paths) => /job_1\/.*cgroup.threads/.test(paths));
  for (let second = 0; second < 20; second++) {
    kernel.spawn({ parent: other.pid });
    await node.pass(1);
  }
  expect(listings).toEqual([]);
  kernel.startThread(pid);
  await node.pass(4);
  expect(listings).toHaveLength(1);
});

test("a resting job's use of CPUs is counted in every audit", async () => {
  const { node } = await settled({ spec: 'none' });
  const used = () => node.services.runs.recent[0].usage.usedCpuSeconds;
  const before = used();
  await node.pass(10);
  expect(used() - before).toBeCloseTo(40, 0);
});

describe('in a settled job', () => {
  const until = (node, code) => secondsUntil(node, () => node.codes().includes(code));

  test('a pile-up shows in its CPU time, and is priced from its start', async () => {
    const { node, kernel, workers } = await settled({ spec: 'none' });
    for (const pid of workers) kernel.taskset(pid, '0');
    const seconds = await until(node, 'pile-up');
    expect(seconds).toBeLessThanOrEqual(12);
    await node.pass(30 - seconds);
    expect(node.findings()[0].lostCpuSeconds / (3 * 30)).toBeCloseTo(1, 0.5);
  });

  test('more workers show as new processes', async () => {
    const { node, pid } = await settled({ spec: 'none' });
    node.workers(pid, 12);
    expect(await until(node, 'oversubscribed')).toBeLessThanOrEqual(26);
  });

  test('drift that shows in nothing else is found by the next close look', async () => {
    const { node, kernel, pid } = await settled({ spec: 'observe,mask_cpu:0xf', jobCpus: '0-5' });
    kernel.taskset(pid, '5');
    expect(await until(node, 'drift')).toBeLessThanOrEqual(32);
    kernel.taskset(pid, '0');
    expect(await secondsUntil(node, () => node.codes().length === 0)).toBeLessThanOrEqual(30);
  });

  test('a fence that was written over is restored at once', async () => {
    const { node, kernel, cgroup } = await settled({ spec: 'mask_cpu:0xf', jobCpus: '0-5' });
    await kernel.write(`/sys/fs/cgroup${cgroup}/cpuset.cpus`, '0-5');
    await node.pass(2);
    expect(kernel.cpusetOf(cgroup)).toBe('0-3');
  });

  test('idle cores are found within half a minute of their five', async () => {
    const { node, kernel, workers } = await settled({ spec: 'none' });
    for (const pid of workers.slice(1)) kernel.threads.get(pid).busy = 0;
    expect(await until(node, 'idle-cores')).toBeLessThanOrEqual(340);
  });

  test('a rank is bound within 2 s', async () => {
    const { node, kernel, pid } = await settled({ step: 'batch', spec: 'auto,ranks' });
    const launcher = kernel.spawn({ parent: pid, name: 'torchrun' });
    const env = { LOCAL_RANK: '1', LOCAL_WORLD_SIZE: '2' };
    const rank = kernel.spawn({ parent: launcher, env });
    await node.pass(2);
    expect(kernel.cpusOf(rank)).toBe('2-3');
  });

  test('the round of memory maps goes on at its pace', async () => {
    const node = await fakeNode();
    const tasks = [];
    for (const task of range(60)) tasks.push(node.spawnTask({ task, tasks: 60, jobCpus: '0-3' }));
    await node.pass(92);
    Object.assign(node.kernel.process(tasks.at(-1).pid), REMOTE);
    expect(await until(node, 'memory-remote')).toBeLessThanOrEqual(92);
  });
});
