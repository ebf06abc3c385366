import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { A, execute, PROJECT, reportedCpus, start, taskVariables } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

const output = (program, args, options) =>
  execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe', ...options }).trim();
const folder = mkdtempSync(join(tmpdir(), 'affinityd-test-'));
const root = join(folder, 'root');
const clientRoot = join(folder, 'client');
const PACKAGE = [join(PROJECT, 'scripts/package.js'), '--out', folder];
let deb, rpm, clientDeb, clientRpm;
beforeAll(() => {
  [deb, rpm] = output(process.execPath, [...PACKAGE, '--allow-expired-node']).split('\n');
  [clientDeb, clientRpm] = [deb, rpm].map((file) =>
    file.replace(/affinityd(?=[^/]*$)/, '$&-client'),
  );
  output('dpkg-deb', ['--extract', deb, root]);
  output('dpkg-deb', ['--extract', clientDeb, clientRoot]);
});
afterAll(() => rmSync(folder, { recursive: true }));

test('the .rpm holds what the .deb does, and keeps the settings', () => {
  const files = output('find', [root, '!', '-type', 'd', '-printf', '/%P\\n']).split('\n');
  const listed = output('rpm', [
    '-qp',
    '--qf',
    '[%{FILEMODES:perms} %{FILEUSERNAME} %{FILENAMES}\\n]',
    rpm,
  ]).split('\n');
  expect(
    listed
      .filter((line) => !line.startsWith('d'))
      .map((line) => line.split(' ')[2])
      .sort(),
  ).toEqual(files.sort());
  expect(listed.filter((line) => !/^(l.*|....r-.r-.) root /.test(line))).toEqual([]);
  expect(files).toEqual(
    expect.arrayContaining([
      '/usr/bin/affinity-hook',
      '/usr/bin/affinity-rank',
      '/usr/lib/affinityd/node',
      '/usr/lib/systemd/system/affinityd.service',
      '/usr/share/affinityd/health/affinity-health-check',
      '/usr/share/affinityd/health/affinityd_hw.nhc',
      '/usr/share/affinityd/slurm/cli_filter.lua',
      '/usr/share/man/man1/affinityctl.1',
    ]),
  );
  expect(output('rpm', ['-qpc', rpm])).toBe('/etc/affinityd/affinityd.toml');
});

test('the client has a working affinityctl, and nothing of the service', async () => {
  const files = output('find', [clientRoot, '!', '-type', 'd', '-printf', '/%P\\n']).split('\n');
  expect(output('rpm', ['-qpl', clientRpm]).split('\n')).toEqual(expect.arrayContaining(files));
  expect(files.filter((file) => /^\/(etc|usr\/bin)|systemd|affinityd\.cjs/.test(file))).toEqual([
    '/usr/bin/affinityctl',
  ]);
  expect(output('rpm', ['-qp', '--scripts', clientRpm])).toBe('');
  const home = join(clientRoot, 'usr/lib/affinityd');
  const args = ['run', '-n', 1, '--bind', `map_cpu:${A}`, 'cat', '/proc/self/status'];
  const { stdout } = await execute(join(home, 'node'), [`${home}/dist/affinityctl.cjs`, ...args]);
  expect(reportedCpus(stdout)).toEqual([A]);
});

test('every package has the licence', () => {
  const licence = readFileSync(join(PROJECT, 'LICENSE'), 'utf8');
  for (const [name, files, file] of [
    ['affinityd', root, rpm],
    ['affinityd-client', clientRoot, clientRpm],
  ]) {
    expect(readFileSync(join(files, 'usr/share/doc', name, 'copyright'), 'utf8')).toBe(licence);
    expect(output('rpm', ['-qp', '--qf', '%{LICENSE}', file])).toBe('MIT');
    expect(output('rpm', ['-qp', '--licensefiles', file])).toContain(`/${name}/LICENSE`);
  }
});

test("the .rpm's scripts are sound shell, and do nothing to a package that is being upgraded", async () => {
  for (const tag of ['POSTIN', 'PREUN', 'POSTUN']) {
    const script = output('rpm', ['-qp', '--qf', `%{${tag}}`, rpm]);
    expect(script).toContain('systemctl');
    output('shellcheck', ['--shell=sh', '-'], { input: script });
    if (tag !== 'POSTIN') expect(script).toMatch(/^\[ "\$1" = 0 ] \|\| exit 0\n/);
  }
});

test("nothing needs more than RHEL 8's libraries", () => {
  const headers = (file) =>
    output('objdump', ['-p', join(root, 'usr/lib/affinityd/build/Release', file)]);
  expect(headers('affinity-hook')).not.toContain('NEEDED');
  expect(headers('affinity-gpu-probe')).not.toMatch(/GLIBC_2\.(29|[3-9]\d)/);
  expect(headers('affinityd.node')).not.toMatch(
    /GLIBC_2\.(29|[3-9]\d)|GLIBCXX_3\.4\.(2[6-9]|[3-9]\d)|CXXABI_1\.3\.1[2-9]/,
  );
});

test('a Node that is expired, or for another CPU, is refused', async () => {
  const release = scratch({
    'bin/npm': '',
    'include/node/node_version.h': `#define NODE_MAJOR_VERSION 21
#define NODE_MINOR_VERSION 7
#define NODE_PATCH_VERSION 3`,
  });
  symlinkSync(process.execPath, join(release, 'bin/node'));
  for (const [options, cause] of [
    [['--node', release], 'Node 21.7.3 reached its end of life on 2024-06-01'],
    [['--node', release, '--arch', process.arch === 'x64' ? 'arm64' : 'x64'], 'is not for'],
    [['--node', join(release, 'missing')], 'no such file'],
  ]) {
    expect(await execute(process.execPath, [...PACKAGE, ...options])).toEqual({
      status: 1,
      stdout: '',
      stderr: expect.stringContaining(cause),
    });
  }
});

test("both packages and the plugin build for arm64, and need no more than RHEL 8's libraries", () => {
  const options = ['--arch', 'arm64', '--node', 'system'];
  const [armDeb, armRpm] = output(process.execPath, [...PACKAGE, ...options]).split('\n');
  for (const name of ['affinityd', 'affinityd-client']) {
    const named = (file) => file.replace(/affinityd(?=[^/]*$)/, name);
    expect(output('dpkg-deb', ['--field', named(armDeb), 'Architecture', 'Depends'])).toMatch(
      /arm64\nDepends: libc6 \(>= 2\.(1\d|2[0-8])\), libstdc\+\+6, nodejs \(>= 20\.19\)$/,
    );
    expect(output('rpm', ['-qp', '--qf', '%{ARCH}', named(armRpm)])).toBe('aarch64');
  }
  const armRoot = scratch();
  output('dpkg-deb', ['--extract', armDeb, armRoot]);
  const natives = (top) => join(top, 'usr/lib/affinityd/build/Release');
  expect(readdirSync(natives(armRoot))).toEqual(readdirSync(natives(root)));
  output('make', [
    ...['-C', join(armRoot, 'usr/share/affinityd/spank'), 'CC=aarch64-linux-gnu-gcc'],
    // The host's other headers must not come before Arm's.
    `SLURM_INCLUDE=${scratch()}`,
    `PLUGIN=${natives(armRoot)}/affinity.so`,
  ]);
  for (const file of readdirSync(natives(armRoot))) {
    expect(output('readelf', ['-h', join(natives(armRoot), file)]), file).toContain('AArch64');
  }
});

test('the man pages render, and the completion completes', async () => {
  for (const page of [
    'man1/affinityctl.1',
    'man1/affinity-rank.1',
    'man8/affinityd.8',
    'man8/affinity-hook.8',
  ]) {
    expect(
      await execute('man', ['--warnings', '-l', join(root, 'usr/share/man', page)]),
    ).toMatchObject({ stderr: '', stdout: expect.stringContaining('SEE ALSO') });
  }
  const complete = (line) =>
    output('bash', [
      '-c',
      `. "$0"; COMP_WORDS=(${line}); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _affinityctl; echo "\${COMPREPLY[@]}"`,
      join(root, 'usr/share/bash-completion/completions/affinityctl'),
    ]);
  expect(
    ['affinityctl tr', 'affinityctl job --re', 'affinityctl translate --to ma'].map(complete),
  ).toEqual(['translate', '--respread', 'machine mask']);
});

/** A repository that holds the working tree as it is now. */
function repository() {
  const copy = scratch();
  for (const file of output('git', ['ls-files', '-co', '--exclude-standard'], {
    cwd: PROJECT,
  }).split('\n')) {
    cpSync(join(PROJECT, file), join(copy, file));
  }
  output(
    'sh',
    [
      '-c',
      'git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm all',
    ],
    { cwd: copy },
  );
  return copy;
}

test.each([
  [
    'a tarball',
    () =>
      join(
        folder,
        JSON.parse(
          output('npm', ['pack', '--json', '--pack-destination', folder], { cwd: repository() }),
        )[0].filename,
      ),
  ],
  ['a git URL', () => `git+file://${repository()}`],
])('installed from %s, it binds a task', async (_, source) => {
  const home = scratch({ 'package.json': '{}', config: '' });
  output('npm', ['install', '--no-audit', source()], { cwd: home });
  expect(readdirSync(join(home, 'node_modules'))).not.toContain('fastify');
  const bin = (name) => join(home, 'node_modules/.bin', name);
  const env = { AFFINITY_SOCKET: join(home, 'api.sock') };
  const daemon = start(bin('affinityd'), [
    '--config',
    join(home, 'config'),
    '--socket',
    env.AFFINITY_SOCKET,
    '--state-dir',
    home,
  ]);
  let log = '';
  daemon.stdout.on('data', (text) => (log += text));
  await expect.poll(() => log).toContain('"ready"');

  const [, hook] = /^TaskProlog=(.*)/m.exec(
    output(bin('affinityctl'), ['setup', '--slurm-conf', join(home, 'config')]),
  );
  expect(readFileSync(hook).length).toBeGreaterThan(0);
  const task = `SLURM_TASK_PID=$$ ${hook} && grep Cpus_allowed_list /proc/$$/status`;
  const { stdout } = await execute('sh', ['-c', task], {
    env: { ...env, ...taskVariables('strict,repair,relative,map_cpu:0') },
  });
  expect(reportedCpus(stdout)).toEqual([A]);
});
