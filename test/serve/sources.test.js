// The built daemon, beside sources that hang, break or come up late.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdirSync, renameSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { filesOf, gpuFiles, migFiles, pciFiles, pciOf } from '../support/machines.js';
import { A, ctl, DAEMON, execute, start, startDaemon } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { audits, FAST_AUDITS, findingsOf } from '../support/workloads.js';

const health = (daemon) => daemon.get('/healthz');
const degraded = (words) => ({ status: 'degraded', problems: [expect.stringContaining(words)] });

async function bind(daemon, spec = `repair,map_cpu:${A}`) {
  const { pid } = start('sleep', [600]);
  return (await daemon.call('POST', '/v1/bindings', { pid, localId: 0, spec })).body;
}

function put(file, text) {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(`${file}.new`, String(text));
  renameSync(`${file}.new`, file);
}

describe("Slurm's files", () => {
  async function site() {
    const folder = scratch({ 'slurm.conf': 'Include more.conf', 'more.conf': '' });
    const daemon = await startDaemon({
      config: `${FAST_AUDITS}slurm.conf = "${folder}/slurm.conf"`,
    });
    return { daemon, file: (name) => join(folder, name) };
  }

  test.each(['slurm.conf', 'more.conf'])('when %s hangs, all else goes on', async (name) => {
    const { daemon, file } = await site();
    rmSync(file(name));
    execFileSync('mkfifo', [file(name)]);
    for (const round of range(6)) {
      daemon.child.kill('SIGHUP');
      expect(await bind(daemon), `launch ${round}`).toMatchObject({ bound: true });
    }
    expect(await health(daemon)).toMatchObject(degraded('not answer'));
    await audits(daemon, 3);
    expect(await daemon.stop()).toBe(0);
  });

  test('one that hung is read again once it is replaced', async () => {
    const { daemon, file } = await site();
    rmSync(file('more.conf'));
    execFileSync('mkfifo', [file('more.conf')]);
    expect(await health(daemon)).toMatchObject(degraded('not answer'));
    put(file('more.conf'), '');
    await expect.poll(() => health(daemon)).toMatchObject({ status: 'ok' });
  });

  test('the health is current, and tells the age of the last audit', async () => {
    const { daemon, file } = await site();
    expect(await health(daemon)).toMatchObject({
      status: 'ok',
      lastAuditAgeSeconds: expect.any(Number),
    });
    put(file('more.conf'), 'half an edit');
    expect(await health(daemon)).toMatchObject(degraded('more.conf:1'));
  });
});

test("Slurm's version is asked for again, and abstract ids are refused until it is known", async () => {
  const folder = scratch({ slurmd: '#!/bin/sh\n[ -e "$0.works" ] && echo slurm 23.02.7\n' });
  chmodSync(join(folder, 'slurmd'), 0o755);
  const elsewhere = scratch({ 'slurm.conf': '' });
  const daemon = await startDaemon({
    env: { PATH: folder, SLURM_CONF: join(elsewhere, 'slurm.conf') },
  });
  const translated = () => daemon.get('/v1/translate?from=abstract&to=machine&value=0');
  expect(await translated()).toMatchObject({ code: 'numbering-unknown' });
  expect(await bind(daemon, 'abstract,map_cpu:0')).toMatchObject({ code: 'numbering-unknown' });
  expect(await bind(daemon)).toMatchObject({ bound: true });
  writeFileSync(join(folder, 'slurmd.works'), '');
  await expect.poll(translated).toHaveProperty('result');
  expect((await daemon.get('/v1/topology')).slurm.version).toBe('23.02.7');
});

test('a GPU driver and MIG instances that come up late end the false finding', async () => {
  const gres =
    'Name=gpu MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap12,/dev/nvidia-caps/nvidia-cap13';
  const conf = {
    'slurm.conf': 'GresTypes=gpu\nNodeName=localhost CPUs=2 Gres=gpu:1',
    'gres.conf': gres,
  };
  const folder = scratch({ ...filesOf('1x2x1'), ...pciFiles(pciOf(0), { cpus: '0-1' }), ...conf });
  const daemon = await startDaemon({
    config: `topology.sysroot = "${folder}"\nslurm.conf = "${folder}/slurm.conf"`,
  });
  const add = (files) =>
    Object.entries(files).forEach(([path, text]) => put(join(folder, path), text));
  const gpu = async () => (await daemon.get('/v1/topology')).gpus[0];
  const codes = async () => (await findingsOf(daemon)).map(({ code }) => code);
  add(gpuFiles(['0-1']));
  await expect.poll(gpu).toMatchObject({ model: 'NVIDIA A100' });
  add(migFiles(0, { 1: 12 }));
  await expect.poll(gpu).toMatchObject({ parts: [{}] });
  expect(await codes()).not.toContain('gres-count-mismatch');
});

test("while NVIDIA's driver hangs, the daemon starts, binds and says so", async () => {
  const folder = scratch(filesOf('1x2x1', { gpus: ['0-1'] }));
  const information = join(folder, `proc/driver/nvidia/gpus/${pciOf(0)}/information`);
  rmSync(information);
  execFileSync('mkfifo', [information]);
  const daemon = await startDaemon({ config: `topology.sysroot = "${folder}"` });
  expect(await bind(daemon)).toMatchObject({ bound: true });
  expect(await health(daemon)).toMatchObject(degraded('do not answer'));
  expect(await daemon.stop()).toBe(0);
});

test('while its TCP port is taken, the daemon binds tasks and keeps trying', async () => {
  const squatter = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void squatter.close());
  await once(squatter, 'listening');
  const { port } = squatter.address();
  const daemon = await startDaemon({ args: ['--listen', port] });
  expect(await bind(daemon)).toMatchObject({ bound: true });
  expect(await health(daemon)).toMatchObject(degraded('EADDRINUSE'));
  squatter.close();
  await expect.poll(() => health(daemon)).toMatchObject({ status: 'ok' });
  expect((await fetch(`http://127.0.0.1:${port}/metrics`)).status).toBe(200);
});

describe('input past its limit is refused', () => {
  const huge = (name) => {
    const file = join(scratch({ [name]: '#!/bin/sh\n' }), name);
    truncateSync(file, 700 * 2 ** 20);
    return file;
  };
  test.each([
    ['an XML file', () => ['topology', '--xml', huge('node.xml')]],
    ['a batch script', () => ['fit', huge('job.sh')]],
    ['slurm.conf', () => ['check', '--slurm-conf', huge('slurm.conf')]],
    [
      'an included file',
      () => ['setup', '--slurm-conf', join(scratch({ c: `Include ${huge('more')}` }), 'c')],
    ],
    ['an archive', () => ['topology', '--sysroot', huge('node.tar')]],
    ['a device', () => ['topology', '--xml', '/dev/zero']],
  ])('%s', async (_, args) => {
    expect(await ctl(args())).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/larger than the limit of \d+ MiB/),
    });
  });
});

describe('the settings', () => {
  const check = (text) =>
    execute(process.execPath, [
      DAEMON,
      '--check-config',
      '--config',
      join(scratch({ c: text }), 'c'),
    ]);

  test.each([
    ['[binding]\n\ndefault = "atuo"', /c:3: binding.default: .*"atuo"/],
    ['# ours\n[audit]\nintervall = 2', /c:3: unknown key "audit.intervall"/],
    ['[binding]\ndefault = auto', /c:2: /],
    [
      '[[binding.rules]]\ndefault = "off"\n[[binding.rules]]\nuser = "a,b"\ndefault = "auto"',
      /c:4: .*list of names/,
    ],
    [
      '[[binding.rules]]\ndefault = "off"\n\n[[binding.rules]]\nqos = "x"',
      /c:4: "binding.rules.1.default"/,
    ],
    ['http.listen = "0.0.0.0:9876"', /needs http.token_file/],
  ])('--check-config refuses %j', async (text, cause) => {
    expect(await check(text)).toMatchObject({ status: 2, stderr: expect.stringMatching(cause) });
  });

  test('--check-config passes a good file, and starts nothing', async () => {
    const state = join(scratch(), 'state');
    expect(await check(`state_dir = "${state}"\nsocket = "${state}/s"`)).toMatchObject({
      status: 0,
    });
    expect(() => rmSync(state, { recursive: true })).toThrow('ENOENT');
  });

  test('a reload takes a good file, and keeps the old settings over a bad one', async () => {
    const daemon = await startDaemon();
    const reload = (text) => (
      put(join(daemon.folder, 'config'), text),
      daemon.child.kill('SIGHUP')
    );
    reload('binding.dry_run = true');
    await expect.poll(() => daemon.get('/metrics')).toContain('affinityd_dry_run 1');
    reload('binding.dry_run = no');
    await expect.poll(() => health(daemon)).toMatchObject(degraded('old settings stay in force: '));
    expect(await bind(daemon)).toMatchObject({ bound: false });
    expect(await daemon.get('/metrics')).toContain(
      'affinityd_bindings_total{result="would_bind"} 1',
    );
    reload('');
    await expect.poll(() => health(daemon)).toMatchObject({ status: 'ok' });
    expect(await bind(daemon)).toMatchObject({ bound: true });
  });
});
