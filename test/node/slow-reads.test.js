import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { dropped } from '../../src/base/dropped.ts';
import { LINUX } from '../../src/node/linux/kernel.ts';
import { lineOf, listChildren, listThreads } from '../../src/node/linux/procfs.ts';
import { SlowReads } from '../../src/node/linux/slow-reads.ts';
import { FakeKernel } from '../support/fake-kernel.js';
import { start } from '../support/programs.js';

describe('of a real process', () => {
  async function sleeper(env, ...args) {
    const child = start('sh', ['-c', 'echo; read -r _', ...args], { env });
    await once(child.stdout, 'data');
    return child.pid;
  }

  test('only the named variables come, however many others it has', async () => {
    const others = Object.fromEntries(range(8000).map((n) => [`ZE_${n}`, 'x'.repeat(100)]));
    const pid = await sleeper({ ...others, OMPI_X: 'LOCAL_SIZE=9', LOCAL_RANK: '1=é' });
    expect(await new SlowReads(LINUX).variables(0, pid)).toEqual({ LOCAL_RANK: '1=é' });
  });

  test("a long value is clipped and counted, but Slurm's list of masks is whole", async () => {
    const long = '0x1,'.repeat(25_000);
    const pid = await sleeper({ OMP_PLACES: long, SLURM_CPU_BIND_LIST: long });
    const before = dropped.get('variable_ends') ?? 0;
    expect(await new SlowReads(LINUX).variables(0, pid)).toEqual({
      OMP_PLACES: `${long.slice(0, 2560)}...`,
      SLURM_CPU_BIND_LIST: long,
    });
    expect(dropped.get('variable_ends')).toBe(before + 1);
  });

  test('a long command line is cut short', async () => {
    const pid = await sleeper({}, ...range(5).map(() => 'x'.repeat(100_000)));
    expect(await new SlowReads(LINUX).read(0, pid, 'cmdline')).toHaveLength(2 ** 16);
  });

  test('one that has none of ours differs from one that has none at all', async () => {
    const bare = start('env', ['-i', 'sh', '-c', 'echo; read -r _']);
    await once(bare.stdout, 'data');
    const reads = new SlowReads(LINUX);
    expect(await reads.variables(0, await sleeper({}))).toEqual({});
    expect(await reads.variables(0, bare.pid)).toBeUndefined();
  });
});

test("a read that hangs is given up, holds one thread, and delays nobody else's", async () => {
  const kernel = new FakeKernel();
  const [stuck, other] = [kernel.spawn({ name: 'stuck' }), kernel.spawn({ name: 'other' })];
  let hanging = 0;
  kernel.before = (_, path) => path.includes(`/${stuck}/`) && new Promise(() => hanging++);
  const reads = new SlowReads(kernel);
  const answers = Promise.all(range(3).map(() => reads.read(1000, stuck, 'cmdline')));
  expect(await reads.read(1001, other, 'cmdline')).toBe('other');
  await kernel.clock.advance(10_000);
  expect([await answers, hanging]).toEqual([['', '', ''], 1]);
});

test('a memory map that is too long gives no picture, and its user waits for it', async () => {
  const kernel = new FakeKernel();
  const pid = kernel.spawn({ numaMaps: '7f00 default anon=1 N0=1\n'.repeat(100_000) });
  const reads = new SlowReads(kernel);
  let answer;
  void reads.read(1000, pid, 'numa_maps').then((text) => (answer = text));
  await kernel.clock.advance(200);
  expect(answer).toBeUndefined();
  await kernel.clock.advance(100);
  expect(answer).toBe('');
});

test('long lists of threads and children are cut short, and name nobody else', () => {
  const kernel = new FakeKernel();
  const pid = kernel.spawn();
  const children = range(9000).map(() => kernel.spawn({ parent: pid }));
  const listed = listChildren(kernel, pid);
  expect(listed.length).toBeLessThan(children.length);
  expect(listed).toEqual(children.slice(0, listed.length));
  for (let more = 9000; more > 0; more--) kernel.startThread(pid);
  expect(listThreads(kernel, pid)).toHaveLength(8192);
});

test('a process with too many ancestors is refused', () => {
  const kernel = new FakeKernel();
  const last = range(600).reduce((parent) => kernel.spawn({ parent }), 1);
  expect(() => [...lineOf(kernel, last)]).toThrow('may have 512 ancestors');
});

test('a user is stuck only once a read has taken a second', async () => {
  const kernel = new FakeKernel();
  kernel.before = () => new Promise((resolve) => kernel.clock.after(1500, resolve));
  const reads = new SlowReads(kernel);
  void reads.read(1000, kernel.spawn(), 'cmdline');
  const seen = [];
  for (const ms of [900, 200, 500]) {
    await kernel.clock.advance(ms);
    seen.push(reads.isStuck(1000));
  }
  expect(seen).toEqual([false, true, false]);
});
