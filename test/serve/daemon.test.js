import { chmodSync, existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cpusOf, sysfsOf } from '../support/machines.js';
import { ctlJson, DAEMON, execute, startDaemon } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

function fakeHardware(shape) {
  const sysroot = scratch(sysfsOf(cpusOf(shape)));
  return { sysroot, config: `topology.sysroot = "${sysroot}"\n` };
}

test('answers as the offline commands do', async () => {
  const { sysroot, config } = fakeHardware('2x10x1');
  const daemon = await startDaemon({ config });
  expect(await daemon.get('/healthz')).toMatchObject({ status: 'ok' });
  expect(await daemon.get('/v1/topology')).toEqual(
    await ctlJson(['topology', '--sysroot', sysroot]),
  );
  expect((await daemon.get('/v1/translate?from=abstract&to=mask&value=0,10')).result).toBe('0x3');
  const { body } = await daemon.call('POST', '/v1/plan', {
    cpuIds: '0,10',
    tasks: 2,
    bind: 'cores',
  });
  expect(body).toEqual(
    await ctlJson(['plan', '--sysroot', sysroot, '--cpu-ids', '0,10', '-n', 2, '--bind', 'cores']),
  );
});

test('errors are problem documents with a stable code', async () => {
  const daemon = await startDaemon(fakeHardware('1x2x1'));
  const step = { cpus: '0', tasks: 1, bind: 'cores' };
  for (const [method, path, body, status, code] of [
    ['POST', '/v1/plan', { ...step, bind: 'map_cpu:1' }, 422, 'outside-allocation'],
    ['POST', '/v1/plan', { ...step, bind: 'corse' }, 400, 'bad-spec'],
    ['POST', '/v1/plan', { ...step, task: 2 }, 400, 'bad-request'],
    ['POST', '/v1/plan', { ...step, tasks: '1' }, 400, 'bad-request'],
    ['POST', '/v1/plan', '{"cpus":', 400, 'bad-request'],
    ['POST', '/v1/bindings', { pid: 0, spec: 'cores', localId: 0 }, 400, 'bad-request'],
    ['POST', '/v1/bindings', { pid: 2 ** 22, spec: 'cores', localId: 0 }, 404, 'not-found'],
    ['GET', '/v1/translate?from=a&to=mask&value=0', undefined, 400, 'bad-request'],
    ['GET', '/nothing', undefined, 404, 'not-found'],
    ['GET', '/%zz', undefined, 400, 'bad-request'],
  ]) {
    expect(await daemon.call(method, path, body), path).toMatchObject({
      status,
      type: expect.stringContaining('application/problem+json'),
      body: { status, code, detail: expect.any(String) },
    });
  }
});

test('finds the Slurm version, and a slurm.conf that arrives later, as on a configless node', async () => {
  const folder = scratch({ slurmd: '#!/bin/sh\necho slurm 23.02.7\n' });
  chmodSync(join(folder, 'slurmd'), 0o755);
  const conf = join(folder, 'slurm.conf');
  const daemon = await startDaemon({
    ...fakeHardware('2x2x2'),
    env: { PATH: folder, SLURM_CONF: conf },
  });
  const slurm = async () => (await daemon.get('/v1/topology')).slurm;
  expect(await slurm()).toMatchObject({ version: '23.02.7', threadsPerCore: 2 });

  writeFileSync(conf, 'NodeName=localhost Sockets=2 CoresPerSocket=2');
  await expect.poll(slurm).toMatchObject({ threadsPerCore: 1, abstractToMachine: [0, 4, 2, 6] });

  writeFileSync(conf, 'half an edit');
  await expect
    .poll(async () => (await slurm(), daemon.get('/healthz')))
    .toMatchObject({
      status: 'degraded',
      problems: [expect.stringContaining('slurm.conf:1')],
    });
  expect(await slurm()).toMatchObject({ threadsPerCore: 1 });
});

test("replaces a dead daemon's socket, never a living one's, and removes its own", async () => {
  const first = await startDaemon();
  expect(statSync(first.socket).mode & 0o777).toBe(0o666);
  await expect(startDaemon({ folder: first.folder })).rejects.toThrow('another daemon');
  await first.stop('SIGKILL');
  const second = await startDaemon({ folder: first.folder });
  expect(await second.stop()).toBe(0);
  expect(existsSync(second.socket)).toBe(false);
});

test('will not start on a bad config, or over a file', async () => {
  const folder = scratch({ bad: 'colour = 1', good: '', precious: 'data' });
  const launch = (config) =>
    execute(process.execPath, [
      DAEMON,
      '--config',
      join(folder, config),
      '--socket',
      join(folder, 'precious'),
    ]);
  expect(await launch('bad')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('unknown key "colour"'),
  });
  expect(await launch('good')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('not a socket'),
  });
  expect(readFileSync(join(folder, 'precious'), 'utf8')).toBe('data');
});
