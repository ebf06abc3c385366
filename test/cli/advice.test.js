import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { filesOf, kfdFiles, pciFiles } from '../support/machines.js';
import { ctl, ctlJson, startDaemon } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

describe('check', () => {
  const SLURM =
    'GresTypes=gpu\nTaskPlugin=affinity,cgroup\nTaskProlog=/usr/bin/affinity-hook\nInclude nodes.conf';
  const NODES =
    'nodename = default realmemory=2000 sockets=2 \\\r\n corespersocket=4 # shared\r\nNodeName=n[008-012] Gres=gpu:2\r\n';

  function site(files) {
    const folder = scratch({
      ...filesOf('2x4x1', { gpus: ['0,2,4,6', '1,3,5,7'] }),
      'slurm.conf': SLURM,
      'nodes.conf': NODES,
      'cgroup.conf': 'ConstrainCores=yes\nConstrainDevices=yes',
      ...files,
    });
    return {
      folder,
      args: ['--sysroot', folder, '--slurm-conf', join(folder, 'slurm.conf'), '--node', 'n010'],
    };
  }
  const GRES =
    'NodeName=other Name=gpu File=/dev/x\nNodeName=n010 Name=gpu File=/dev/nvidia0 Cores=0-3\nName=gpu File="/dev/nvidia1" ';

  test('exits 0 on a good node, and 1 with the corrected line on a bad one', async () => {
    expect(await ctl(['check', ...site({ 'gres.conf': `${GRES}cores=4-7` }).args])).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('0 findings'),
    });
    const { status, stdout } = await ctl([
      'check',
      ...site({ 'gres.conf': `${GRES}CPUs=1-1,3-3,5-5,7-7` }).args,
    ]);
    expect(status).toBe(1);
    expect(stdout).toMatch(
      /error: gres-machine-ids \(.*gres.conf:3\)[^]*fix: Name=gpu File="\/dev\/nvidia1" Cores=4-7\n/,
    );
  });

  test.each([
    [{ 'gres.conf': 'Name=gpu Cores=3-1' }, /gres.conf:1: Cores: .* runs backwards/],
    [{ 'gres.conf': '\nName=gpu File=/dev/nvidia[0-9999999999]' }, /gres.conf:2: .* more than/],
    [
      { 'gres.conf': '#\rName="gpu File=/dev/nvidia0"' },
      /gres.conf:2: the quotes of Name take in other keys/,
    ],
    [{ 'gres.conf': 'File=/dev/nvidia0' }, /gres.conf:1: the line needs a Name/],
    [
      { 'cgroup.conf': 'ConstrainDevices=maybe' },
      /cgroup.conf:1: ConstrainDevices must be yes or no/,
    ],
    [
      { 'nodes.conf': 'NodeName=n010 RealMemory=2G' },
      /nodes.conf:1: Slurm takes RealMemory as a plain number/,
    ],
    [
      { 'nodes.conf': `${NODES}NodeName=n010` },
      /nodes.conf:4: node "n010" is also defined at .*:3/,
    ],
  ])('%j gets file, line and cause', async (files, cause) => {
    expect(await ctl(['check', ...site(files).args])).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(cause),
    });
  });

  test('finds its node among 20,000 lines', async () => {
    const others = range(20_000)
      .map((index) => `NodeName=x${index} CPUs=2\n`)
      .join('');
    const { findings } = await ctlJson([
      'check',
      ...site({ 'nodes.conf': `${others}NodeName=n010 CPUs=9 RealMemory=9` }).args,
    ]);
    expect(findings).toMatchObject([{ code: 'node-line-mismatch', line: 20_001 }]);
  });

  test('the daemon serves the same findings, and notices new hardware until a reload', async () => {
    const { folder } = site({ 'gres.conf': `${GRES}Cores=0-3` });
    const config = `topology.sysroot = "${folder}"\nslurm = { conf = "${folder}/slurm.conf", node = "n010" }`;
    let daemon = await startDaemon({ config });
    const codes = async () => (await daemon.get('/v1/findings')).findings.map(({ code }) => code);
    expect(await codes()).toEqual(['gres-wrong-cores']);

    execFileSync('sh', ['-c', 'echo 0-6 >sys/devices/system/cpu/online'], { cwd: folder });
    expect(await codes()).toEqual(['gres-wrong-cores', 'topology-changed']);
    await daemon.stop();
    daemon = await startDaemon({ folder: daemon.folder });
    expect(await codes()).toContain('topology-changed');
    daemon.child.kill('SIGHUP');
    await expect.poll(codes).not.toContain('topology-changed');
    expect(await codes()).toContain('node-line-mismatch');
  });
});

describe('capture', () => {
  test('its archive reads as the node does, and holds nothing that identifies it', async () => {
    const nic = 'sys/bus/pci/devices/0000:80:00.0';
    const files = {
      ...kfdFiles([{ bus: 0x20, node: 1 }]),
      ...pciFiles('0000:80:00.0', { code: '0x020000', cpus: '0,2' }),
      [`${nic}/net/enx0123456789ab/operstate`]: 'up',
      [`${nic}/net/enx0123456789ab/address`]: '01:23:45:67:89:ab',
      'proc/cpuinfo': 'processor : 0\nSerial : 0123456789',
    };
    const sysroot = scratch(filesOf('2x2x2', { gpus: ['0,2,4,6'], files }));
    const archive = join(scratch(), 'node.tar.gz');
    expect((await ctl(['capture', '--sysroot', sysroot, archive])).status).toBe(0);
    expect(gunzipSync(readFileSync(archive)).toString()).not.toMatch(
      /0123456789|01:23|GPU-0abc|unique_id/,
    );

    const anonymous = async (root) =>
      JSON.stringify(await ctlJson(['topology', '--sysroot', root]), (key, value) =>
        ['uuid', 'name'].includes(key) ? undefined : value,
      );
    const unpacked = scratch();
    execFileSync('tar', ['-xf', archive, '-C', unpacked]);
    expect([await anonymous(archive), await anonymous(unpacked)]).toEqual(
      Array(2).fill(await anonymous(sysroot)),
    );
    expect(await ctl(['capture', archive])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('exists already'),
    });
  });

  test('this machine survives the trip; a cut or foreign file is named', async () => {
    const archive = join(scratch(), 'node.tar.gz');
    await ctl(['capture', archive]);
    expect((await ctlJson(['topology', '--sysroot', archive])).cores).toEqual(
      (await ctlJson(['topology'])).cores,
    );
    execFileSync('truncate', ['-s', '200', archive]);
    for (const file of [archive, import.meta.filename]) {
      expect(await ctl(['topology', '--sysroot', file])).toMatchObject({
        status: 2,
        stderr: expect.stringContaining(file),
      });
    }
  });
});
