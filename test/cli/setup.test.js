import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { filesOf } from '../support/machines.js';
import { ctl, ctlJson, execute, HOOK, startDaemon } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { pasted } from '../support/setup.js';

const GOOD =
  'NodeName=n1 CPUs=2 Sockets=1 CoresPerSocket=2 RealMemory=1000\nTaskPlugin=affinity,cgroup\n';
const says = (word, status = 0) => `#!/bin/sh\nprintf ${word}; exit ${status}`;
const PYXIS = {
  'plugstack.conf': '# As Debian has it\ninclude plugstack.conf.d/*.conf\n',
  'plugstack.conf.d/pyxis.conf': 'required /usr/local/lib/slurm/spank_pyxis.so # containers\n',
};

/** A folder with slurm.conf. In all of its files, @ stands for that folder. */
function site(lines, files = {}, version = undefined) {
  const folder = scratch({
    ...filesOf('1x2x1'),
    'cgroup.conf': 'ConstrainCores=yes\nConstrainDevices=yes\n',
    'slurm.conf': `${GOOD}${lines.join('\n')}\n`,
    ...files,
  });
  const names = ['slurm.conf', ...Object.keys(files)];
  execFileSync('sed', ['-i', `s,@/,${folder}/,g`, ...names], { cwd: folder });
  execFileSync('chmod', ['+x', ...names], { cwd: folder });
  const conf = join(folder, 'slurm.conf');
  const args = ['--slurm-conf', conf, ...(version ? ['--slurm-version', version] : [])];
  const valuesOf = (key) =>
    [...readFileSync(conf, 'utf8').matchAll(new RegExp(`^${key}="?([^"\\n]*)`, 'gm'))].map(
      ([, value]) => value,
    );
  const findings = async () =>
    (await ctlJson(['check', ...args, '--sysroot', folder, '--node', 'n1'])).findings;
  return {
    folder,
    args,
    valuesOf,
    findings,
    setup: () => ctlJson(['setup', ...args]),
    /** Follows the advice, after which neither command may have anything left to say. */
    async follow() {
      execFileSync('sh', ['-ec', pasted((await ctl(['setup', ...args])).stdout, folder)]);
      expect((await ctl(['setup', ...args])).stdout).toContain('Nothing is missing');
      expect(await findings()).toEqual([]);
    },
    run: (key) => execute(valuesOf(key).at(-1), [], { cwd: '/' }),
  };
}

test('a bare site gets the hook in four places, and cpusets', async () => {
  const { setup, follow, findings } = site(['TaskPlugin=task/none'], { 'cgroup.conf': '\n' });
  expect(await findings()).toMatchObject([
    {},
    { fix: expect.stringMatching(/^affinityctl setup/) },
  ]);
  expect(await setup()).toMatchObject({
    commands: [],
    replace: [
      'TaskPlugin=task/affinity,task/cgroup',
      ...['TaskProlog', 'TaskEpilog', 'Prolog', 'Epilog'].map((key) => `${key}=${HOOK}`),
    ],
    cgroupConf: ['ConstrainCores=yes'],
  });
  await follow();
});

test('without cpusets and without the plugin, requests would be refused', async () => {
  const { findings } = site([`TaskProlog=${HOOK}`], { 'cgroup.conf': 'ConstrainCores=no' });
  expect(await findings()).toMatchObject([{ severity: 'warning', fix: 'ConstrainCores=yes' }]);
});

describe('where every Prolog line runs', () => {
  const LINES = ['Prolog=@/a', 'Prolog=b.sh', 'Epilog=@/epilog.d/*', 'Epilog="@/my c"'];

  test.each(['24.05', '26.05', undefined])('one more is added (%s)', async (version) => {
    const { setup, follow, valuesOf } = site(LINES, {}, version);
    const before = ['Prolog', 'Epilog'].map(valuesOf);
    const { commands, add } = await setup();
    expect([commands, add]).toEqual([[], [`Prolog=${HOOK}`, `Epilog=${HOOK}`]]);
    await follow();
    expect(['Prolog', 'Epilog'].map(valuesOf)).toEqual(before.map((paths) => [...paths, HOOK]));
  });

  test('the hook is found on any of them', async () => {
    const lines = ['TaskProlog', 'TaskEpilog', 'Prolog', 'Epilog'].map((key) => `${key}=${HOOK}`);
    const setup = await site([...lines, ...LINES], {}, '24.11').setup();
    expect(setup).toMatchObject({ replace: [], add: [] });
  });
});

describe.each(['23.11', undefined])('where one line may be all that runs (%s)', (version) => {
  test.each(['"@/my prolog"', '"my prolog"', '"./sub/../my prolog"'])(
    'Prolog=%s keeps its say',
    async (path) => {
      const { follow, run } = site([`Prolog=${path}`], { 'my prolog': says('theirs', 3) }, version);
      await follow();
      expect(await run('Prolog')).toMatchObject({ status: 3, stdout: 'theirs' });
    },
  );

  test('a folder of scripts gets a link', async () => {
    const { folder, follow, valuesOf } = site(['Epilog=d/*.sh'], { 'd/a.sh': says('a') }, version);
    await follow();
    expect(valuesOf('Epilog')).toEqual(['d/*.sh']);
    expect(readFileSync(join(folder, 'd/affinity-hook.sh')).equals(readFileSync(HOOK))).toBe(true);
  });

  test.each(['"@/my d/[0-9]?-*"', '@/*/[!x]0-?'])(
    'Epilog=%s still runs from last to first, until one fails',
    async (pattern) => {
      const files = {
        'my d/10-a': says('a'),
        'my d/20-b': says('b', 4),
        'my d/30-c': says('c'),
        'my d/x0-d': says('d'),
      };
      const { follow, run } = site([`Epilog=${pattern}`], files, version);
      await follow();
      expect(await run('Epilog')).toMatchObject({ status: 4, stdout: 'cb' });
    },
  );

  test('a script that is sent to configless nodes stays where it is', async () => {
    const lines = ['SlurmctldParameters=enable_configless', 'Prolog=prolog.sh'];
    expect(await site(lines, { 'prolog.sh': says('a') }, version).setup()).toMatchObject({
      commands: [],
      replace: [`TaskProlog=${HOOK}`, `TaskEpilog=${HOOK}`, `Epilog=${HOOK}`],
      notes: [expect.stringContaining(`"${HOOK} prolog"`)],
    });
  });
});

test("a TaskProlog's last line is not run into the hook's first", async () => {
  const { follow, valuesOf } = site(['TaskProlog=@/task'], { task: says("'export A=1'") }, '24.11');
  await follow();
  const env = { SLURM_TASK_PID: process.pid, AFFINITY_CPUS: '0' };
  const { stdout } = await execute(valuesOf('TaskProlog')[0], [], { env });
  expect(stdout).toBe('export A=1\nunset AFFINITY_CPUS\n');
});

test('a wrapper that cannot be read from here is never wrapped again', async () => {
  const { commands, replace } = await site([
    'TaskProlog=/nonexistent/affinity-task-prolog',
  ]).setup();
  expect([commands, replace]).toEqual([
    [],
    ['TaskEpilog', 'Prolog', 'Epilog'].map((key) => `${key}=${HOOK}`),
  ]);
});

describe('check sees, and setup mends', () => {
  const FILES = { a: says('a'), b: says('b') };

  test.each([
    ['Prolog', '23.11'],
    ['TaskProlog', '26.05'],
  ])("a %s that the hook's line has silenced under %s", async (key, version) => {
    const lines = [`${key}=@/a`, `TaskProlog=${HOOK}`, `Prolog=${HOOK}`];
    const { findings, follow, run } = site(lines, FILES, version);
    expect(await findings()).toMatchObject([
      { severity: 'error', line: 3, message: expect.stringContaining('never runs') },
    ]);
    await follow();
    expect((await run(key)).stdout.trim()).toBe('a');
  });

  test('two lines under a release that takes one', async () => {
    const lines = ['Epilog=@/a', 'Epilog=@/b', `TaskProlog=${HOOK}`];
    expect(await site(lines, FILES, '23.02').findings()).toMatchObject([{ line: 3 }]);
    expect(await site(lines, FILES, '24.05').findings()).toEqual([]);
  });

  test('a wrapper that calls a script without its folder', async () => {
    const wrapper = `#!/bin/sh\n${HOOK} prolog\nexec a "$@"\n`;
    const files = { ...FILES, 'affinity-prolog': wrapper };
    const { folder, findings, follow } = site(
      ['Prolog=./affinity-prolog', `TaskProlog=${HOOK}`],
      files,
    );
    expect(await findings()).toMatchObject([{ severity: 'error', line: 3 }]);
    await follow();
    expect((await execute(join(folder, 'affinity-prolog'), [], { cwd: '/' })).stdout).toBe('a');
  });
});

describe('beside a container plugin', () => {
  const PLUGIN = join(dirname(HOOK), 'affinity.so');
  const stackOf = (folder) => readFileSync(join(folder, 'plugstack.conf'), 'utf8');
  // The build makes the plugin wherever Slurm's headers are.
  const whereBuilt = test.runIf(existsSync(PLUGIN));

  whereBuilt('our plugin goes first, and no TaskProlog is set', async () => {
    const { folder, findings, follow, valuesOf } = site([], PYXIS);
    expect(await findings()).toMatchObject([
      { severity: 'warning', file: join(folder, 'plugstack.conf.d/pyxis.conf'), line: 1 },
    ]);
    await follow();
    expect(stackOf(folder)).toBe(`optional ${PLUGIN}\n${PYXIS['plugstack.conf']}`);
    expect(['TaskProlog', 'Prolog'].map(valuesOf)).toEqual([[], [HOOK]]);
  });

  test.each([
    [HOOK, []],
    ['@/affinity-task-prolog', ['/site/my task']],
  ])('TaskProlog=%s is taken out, and a late plugin is moved up', async (path, after) => {
    const ours = 'required /opt/affinity.so timeout=9';
    const { folder, findings, follow, valuesOf } = site([`TaskProlog=${path}`], {
      ...PYXIS,
      'plugstack.conf.d/z.conf': ours,
      'affinity-task-prolog': `#!/bin/sh\n'/site/my task' "$@" || exit\nexec ${HOOK} task-prolog`,
    });
    expect(await findings()).toMatchObject([
      { severity: 'error', message: expect.stringContaining('every container task fails') },
      { severity: 'warning', message: expect.stringContaining('before spank_pyxis.so') },
    ]);
    await follow();
    expect([valuesOf('TaskProlog'), stackOf(folder).split('\n')[0]]).toEqual([after, ours]);
  });

  test.each([
    ['in a comment', { 'plugstack.conf': '#required spank_pyxis.so' }],
    ['in a file that is not included', { ...PYXIS, 'plugstack.conf': 'include *.d/*.cfg' }],
  ])('none is seen %s', async (_, files) => {
    expect((await site([], files).setup()).replace).toContain(`TaskProlog=${HOOK}`);
  });

  test('it is seen through PlugStackConfig, nested includes and CRLF', async () => {
    const { setup, folder } = site(['PlugStackConfig=@/spank/top'], {
      'spank/top': 'include\t?/[a-c]*\r\n',
      'spank/d/b': 'include ../../plugstack.conf\r\n',
      ...PYXIS,
    });
    expect(await setup()).toMatchObject({
      plugstackFile: join(folder, 'spank/top'),
      plugstackConf: [`optional ${PLUGIN}`],
    });
  });

  test('a stack that cannot be read stops setup, and is named by check', async () => {
    const { args, findings } = site([], { 'plugstack.conf': 'include plugstack.conf' });
    const message = expect.stringContaining('includes itself');
    expect(await ctl(['setup', ...args])).toMatchObject({ status: 2, stderr: message });
    expect(await findings()).toMatchObject([{ message }]);
  });
});

test.each([
  ['binding.default = "auto"', {}, 1],
  ['binding.default = "off"', {}, 0],
  ['binding.rules = [{ user = "a", default = "auto" }]', {}, 1],
  ['binding.default = "auto"', { 'plugstack.conf': 'optional affinity.so' }, 0],
])('with %s and %j, %i finding says that a request may be missed', async (rule, files, count) => {
  const { folder } = site([`TaskProlog=${HOOK}`], files);
  const daemon = await startDaemon({
    config: `topology.sysroot = "${folder}"\nslurm = { conf = "${folder}/slurm.conf", node = "n1" }\n${rule}`,
  });
  expect((await daemon.get('/v1/findings')).findings).toMatchObject(
    Array(count).fill({ severity: 'info', message: expect.stringContaining('--cpu-bind=sockets') }),
  );
});
