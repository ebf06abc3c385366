import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadConfig } from '../../src/settings/config-file.ts';
import { DAEMON, execute, startDaemon } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { freePort } from '../support/stores.js';

const check = (files) =>
  execute(process.execPath, [DAEMON, '--check-config', '--config', 'main.toml'], {
    cwd: scratch(files),
  });

test('later files replace values and lists, and leave the rest of a table', async () => {
  const folder = scratch({
    main: '[binding]\ndefault = "auto"\ndry_run = true\n[[binding.rules]]\nuser = "a"\ndefault = "off"',
    'conf.d/20-b.toml': '\uFEFFbinding.default = "auto,observe"\r\n',
    'conf.d/10-a.toml': 'binding = { default = "off", rules = [{ qos = "b", default = "auto" }] }',
    ...Object.fromEntries(
      ['.#20-b.toml', '20-b.toml~', '20-b.toml.rpmsave', 'README'].map((name) => [
        `conf.d/${name}`,
        'not settings',
      ]),
    ),
  });
  expect((await loadConfig(join(folder, 'main'))).binding).toEqual({
    default: 'auto,observe',
    dry_run: true,
    rules: [{ qos: 'b', default: 'auto' }],
    cpu_bind_hold: 'observe',
  });
});

test('a conf.d that cannot be read is not taken for an empty one', async () => {
  const folder = scratch({ main: '' });
  symlinkSync('conf.d', join(folder, 'conf.d'));
  await expect(loadConfig(join(folder, 'main'))).rejects.toThrow(/cannot read .*conf\.d/);
});

test('a fault is blamed on its own file and line', async () => {
  expect(await check({ 'main.toml': '', 'conf.d/a.toml': '\nbinding.default = "atuo"' })).toEqual({
    status: 2,
    stdout: '',
    stderr: expect.stringContaining('conf.d/a.toml:2: binding.default'),
  });
});

test('--check-config names the file of each setting, hides passwords, and knows the partitions', async () => {
  const slurmConf = join(
    scratch({ conf: 'PartitionName=DEFAULT Nodes=ALL\nInclude more', more: 'PartitionName=main' }),
    'conf',
  );
  const rules = 'binding.rules = [{ partition = ["main", "mian"], default = "auto" }]';
  expect(
    await check({
      'main.toml': `slurm.conf = "${slurmConf}"\nbinding.rules = []`,
      'conf.d/a.toml': `${rules}\nreport.prometheus = "http://u:p@ss@store"`,
    }),
  ).toEqual({
    status: 0,
    stdout: `# main.toml
slurm.conf = "${slurmConf}"

# conf.d/a.toml
${rules}  # overrides main.toml
report.prometheus = "http://***@store"

main.toml: the settings are valid
`,
    stderr: `warning: conf.d/a.toml: binding.rules: ${slurmConf} has no partition "mian". Did you mean "main"?\n`,
  });
  expect(await check({ 'main.toml': `slurm.conf = "/nonexistent"\n${rules}` })).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('its partitions were not checked: cannot read /nonexistent'),
  });
});

test('a reload opens, guards, moves and closes the TCP port', async () => {
  const daemon = await startDaemon();
  mkdirSync(join(daemon.folder, 'conf.d'));
  async function reload(text) {
    const reloads = () => daemon.log.filter(({ msg }) => /^(reloaded|cannot reload)/.test(msg));
    const before = reloads().length;
    writeFileSync(join(daemon.folder, 'conf.d/http.toml'), text);
    daemon.child.kill('SIGHUP');
    await expect.poll(reloads).toHaveLength(before + 1);
    return JSON.stringify(await daemon.get('/healthz'));
  }
  const statusAt = (port, token) =>
    fetch(`http://127.0.0.1:${port}/metrics`, {
      headers: { authorization: `Bearer ${token}` },
    }).then(
      ({ status }) => status,
      () => 'closed',
    );
  const [port, other] = [await freePort(), await freePort()];
  const token = join(daemon.folder, 'token');
  const guarded = (where) => `[http]\nlisten = "${where}"\ntoken_file = "${token}"`;

  expect(await reload(`[http]\nlisten = "${port}"`)).toContain('"ok"');
  expect(await statusAt(port)).toBe(200);
  expect(await reload(guarded(other))).toContain('old settings stay in force: cannot read');
  expect([await statusAt(port), await statusAt(other)]).toEqual([200, 'closed']);
  for (const word of ['a'.repeat(16), 'b'.repeat(16)]) {
    writeFileSync(token, word);
    await reload(guarded(port));
    expect([await statusAt(port), await statusAt(port, word)]).toEqual([401, 200]);
  }
  await reload(`http.listen = "${other}"`);
  expect([await statusAt(port), await statusAt(other)]).toEqual(['closed', 200]);
  expect(await reload('')).toContain('"ok"');
  expect(await statusAt(other)).toBe('closed');
});
