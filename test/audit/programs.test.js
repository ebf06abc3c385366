import { describe, expect, test } from 'vitest';
import { spins } from '../../src/audit/advice/runtimes.ts';
import { Programs } from '../../src/audit/sample/programs.ts';
import { range } from '../../src/base/collections.ts';
import { SlowReads } from '../../src/node/linux/slow-reads.ts';
import { FakeKernel } from '../support/fake-kernel.js';

const mapped = (...files) =>
  files.map((file) => `7f00-7f01 r-xp 00000000 fe:00 42   /opt/my libs/${file}\n`).join('');

function setUp() {
  const kernel = new FakeKernel();
  const programs = new Programs(kernel, new SlowReads(kernel));
  const reads = [];
  kernel.before = (call, path) => void (path?.endsWith?.('/maps') && reads.push(path));
  return { kernel, programs, reads, read: (pid) => programs.read(kernel.process(pid)) };
}

describe('reading a program', () => {
  test('keeps what names a cause, and nothing else', async () => {
    const { kernel, read } = setUp();
    const parent = kernel.spawn({ uid: 7, name: 'xargs', args: ['xargs', '-P8'] });
    const env = { OMP_NUM_THREADS: '4', TOKEN: 'secret', NOT_OMP_PLACES: 'cores' };
    const maps = mapped('libc.so.6', 'libgomp.so.1.0.0', 'libgomp.so.1.0.0');
    const pid = kernel.spawn({ parent, name: 'python', args: ['python', 'a.py'], env, maps });
    expect(await read(pid)).toEqual({
      name: 'python',
      arguments: ['python', 'a.py'],
      libraries: ['libgomp.so.1.0.0'],
      threads: 1,
      threadNames: ['python'],
      variables: { OMP_NUM_THREADS: '4' },
      parent: { pid: parent, name: 'xargs', arguments: ['xargs', '-P8'], libraries: [] },
    });
  });

  test("leaves out the arguments and libraries of another user's parent", async () => {
    const { kernel, read } = setUp();
    const parent = kernel.spawn({ args: ['slurmstepd', 'secret'], maps: mapped('libgomp.so.1') });
    const env = { OMP_PROC_BIND: 'true' };
    expect((await read(kernel.spawn({ parent, uid: 7, env }))).parent).toMatchObject({
      arguments: [],
      libraries: [],
    });
  });

  test("does not read the parent's maps where no variable pins", async () => {
    const { kernel, read, reads } = setUp();
    const pid = kernel.spawn({ parent: kernel.spawn({ uid: 7 }) });
    await read(pid);
    expect(reads).toEqual([`/proc/${pid}/maps`]);
  });

  test('reads again when the name or the threads change, but not for ever', async () => {
    const { kernel, read, reads } = setUp();
    const pid = kernel.spawn({ uid: 7 });
    await read(pid);
    await read(pid);
    expect(reads).toHaveLength(1);
    kernel.process(pid).name = 'xz';
    expect((await read(pid)).name).toBe('xz');
    for (let more = 0; more < 50; more++) {
      kernel.startThread(pid);
      await read(pid);
    }
    expect(reads).toHaveLength(6);
  });

  test('sees a library that is loaded late, however often it was read before', async () => {
    const { kernel, read } = setUp();
    const pid = kernel.spawn({ uid: 7 });
    for (let more = 0; more < 8; more++) {
      kernel.startThread(pid);
      await read(pid);
    }
    kernel.process(pid).maps = mapped('libgomp.so.1');
    await kernel.clock.advance(1000);
    expect((await read(pid)).libraries).toEqual(['libgomp.so.1']);
  });

  test('gives what it knows while a read hangs', async () => {
    const { kernel, read } = setUp();
    const pid = kernel.spawn({ uid: 7, name: 'first' });
    await read(pid);
    kernel.before = (call) => (call === 'readInBackground' ? new Promise(() => {}) : undefined);
    kernel.process(pid).name = 'second';
    void read(pid);
    expect((await read(pid)).name).toBe('first');
  });

  test('keeps a bounded number of bytes for each user', async () => {
    const { kernel, programs, read } = setUp();
    const args = range(200).map(() => 'x'.repeat(1000));
    const kept = [];
    for (let made = 0; made < 250; made++) kept.push(await read(kernel.spawn({ uid: 7, args })));
    expect(JSON.stringify(kept).length).toBeLessThan(2 ** 21 + 1000);
    expect(kept.at(-1)).toBeUndefined();
    expect(await read(kernel.spawn({ uid: 8, args }))).toBeDefined();
    programs.keepOnly(new Set());
    expect(await read(kernel.spawn({ uid: 7, args }))).toBeDefined();
  });
});

test.for([
  [true, 'prog', ['libgomp.so.1'], 4, {}],
  [true, 'gmx mdrun -ntmpi 3 -ntomp 1', ['libgomp.so.1'], 3, { OMP_NUM_THREADS: '1' }],
  [true, 'lmp', ['libmpi.so.40'], 1, { OMPI_COMM_WORLD_SIZE: '3' }],
  [true, 'lmp', ['libmpi.so.12'], 1, { PMI_SIZE: '3' }],
  [false, 'lmp', ['libmpi.so.40'], 3, {}],
  [false, 'python pool.py', ['libgomp.so.1'], 1, {}],
  [false, 'python pool.py', ['libomp.so'], 3, { OMP_NUM_THREADS: '1' }],
  [false, 'prog', ['libgomp.so.1'], 4, { OMP_WAIT_POLICY: 'PASSIVE' }],
  [false, 'xz -T8', [], 9, {}],
])('spins is %s for %s with %s in %i threads and %o', (row) => {
  const [expected, command, libraries, threads, variables] = row;
  const words = command.split(' ');
  const program = { name: words[0], arguments: words, threadNames: [] };
  expect(spins({ ...program, libraries, threads, variables })).toBe(expected);
});
