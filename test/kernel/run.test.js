import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { A, ALL_CPUS, B, CTL, ctl, start, startDaemon } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

const REPORT = [
  'sh',
  '-c',
  'echo $AFFINITY_LOCAL_ID $AFFINITY_CPUS $(grep Cpus_allowed_list /proc/$$/status | cut -f2)',
];
const sortedLines = ({ stdout }) => stdout.trim().split('\n').sort();

describe.skipIf(!B).each(['a daemon', 'no daemon'])('with %s', (mode) => {
  async function run(args) {
    const env = mode === 'a daemon' ? (await startDaemon()).env : {};
    return ctl(['run', ...args], { env });
  }

  test('each task is where the map says, and knows it', async () => {
    const result = await run(['--tasks', 3, '--bind', `map_cpu:${B},${A}`, '--', ...REPORT]);
    expect(sortedLines(result)).toEqual([`0 ${B} ${B}`, `1 ${A} ${A}`, `2 ${B} ${B}`]);
  });

  test('off runs the tasks as they are', async () => {
    const result = await run(['--tasks', 2, '--bind', 'off', '--', ...REPORT]);
    expect(sortedLines(result)).toEqual([ALL_CPUS, ALL_CPUS]);
  });

  test.runIf(existsSync('/proc/self/numa_maps'))(
    'mem_prefer sets a policy that may spill',
    async () => {
      const result = await run([
        '-n',
        1,
        '--bind',
        `mem_prefer,map_cpu:${A}`,
        'cat',
        '/proc/self/numa_maps',
      ]);
      expect(result.stdout).toMatch(/^\w+ prefer:\d+ /);
    },
  );

  test('--cpus is the step that relative ids count in', async () => {
    const result = await run(['--cpus', B, '-n', 1, '--bind', 'relative,mask_cpu:1', ...REPORT]);
    expect(sortedLines(result)).toEqual([`0 ${B} ${B}`]);
  });

  test('one bad entry starts no task', async () => {
    const witness = join(scratch(), 'ran');
    const result = await run([
      '--cpus',
      A,
      '-n',
      2,
      '--bind',
      `map_cpu:${A},${B}`,
      '--',
      'touch',
      witness,
    ]);
    expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining(`entry ${B}`) });
    expect(existsSync(witness)).toBe(false);
  });

  test('strict needs a daemon', async () => {
    const { status } = await run(['-n', 1, '--bind', 'strict,repair,cores', '--', 'true']);
    expect(status).toBe(mode === 'a daemon' ? 0 : 1);
  });
});

test('arguments and odd variables reach the program untouched', async () => {
  const env = { 'BASH_FUNC_module%%': '() { :; }' };
  const run = (...command) => ctl(['run', '-n', 1, '--bind', 'none', ...command], { env });
  expect((await run('printf', '%s|', '--json', '$HOME; a')).stdout).toBe('--json|$HOME; a|');
  expect((await run('env')).stdout).toContain('BASH_FUNC_module%%=() { :; }');
});

test.runIf(existsSync('/proc/self/numa_maps'))('mem_local sets a memory policy', async () => {
  const { stdout } = await ctl([
    'run',
    '-n',
    1,
    '--bind',
    `mem_local,map_cpu:${A}`,
    'head',
    '-1',
    '/proc/self/numa_maps',
  ]);
  expect(stdout).toMatch(/ bind:\d/);
});

test('exits with the worst exit code of its tasks', async () => {
  // A folder in PATH that the user may not search would turn "not found" into "denied".
  const env = { PATH: '/usr/bin:/bin' };
  const run = (...command) => ctl(['run', '-n', 3, '--bind', 'none', ...command], { env });
  expect((await run('sh', '-c', 'exit $((AFFINITY_LOCAL_ID % 2 * 7))')).status).toBe(7);
  expect(await run('no-such-program')).toMatchObject({
    status: 127,
    stderr: expect.stringContaining('cannot run'),
  });
});

test('passes a signal on', async () => {
  const child = start(process.execPath, [
    CTL,
    'run',
    '-n',
    1,
    '--bind',
    'none',
    'sh',
    '-c',
    'echo up; exec sleep 60',
  ]);
  await once(child.stdout, 'data');
  child.kill('SIGTERM');
  expect((await child.exited)[0]).toBe(128 + 15);
});
