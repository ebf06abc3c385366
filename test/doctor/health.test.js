// check --reason, and the two health checks around it. test/lab/health.test.js has real Slurm.
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { drainReason } from '../../src/doctor/check/drain-reason.ts';
import { readDevices } from '../../src/node/devices/discovery.ts';
import { interpretNvml } from '../../src/node/devices/nvml-report.ts';
import { machineOf } from '../../src/node/slurm/machine.ts';
import { filesOf, machineFrom, numaFiles, pciOf, sysrootOf } from '../support/machines.js';
import { ctl, execute, PROJECT } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

describe('check --reason', () => {
  const LINE = 'Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=1800 Gres=gpu:2';
  const GRES = 'Name=gpu File=/dev/nvidia[0-1]';

  function reasonFor(
    { shape = '2x2x2', line = LINE, gres = GRES, cgroup = '', configs = [], ...node },
    ...more
  ) {
    const sysroot = scratch(filesOf(shape, { order: 'linear', gpus: ['0-1', '2-3'], ...node }));
    configs.forEach((bytes, index) =>
      writeFileSync(join(sysroot, `sys/bus/pci/devices/${pciOf(index)}/config`), bytes),
    );
    const folder = scratch({
      'slurm.conf': `GresTypes=gpu\n${node.setting ?? ''}\nNodeName=n[1-9] ${line}`,
      'gres.conf': gres,
      'cgroup.conf': cgroup,
    });
    const site = ['--slurm-conf', join(folder, 'slurm.conf'), '--slurm-version', '24.11'];
    return ctl(['check', '--reason', '--sysroot', sysroot, '--node', 'n1', ...site, ...more]);
  }

  test.each([
    ['4 of 8 CPUs', { shape: '2x2x1' }],
    ['1524 of 1800 MiB', { files: numaFiles(0, '0f', 500) }],
    ['1 of 2 GPUs', { gpus: ['0-1'] }],
    ['1 of 2 GPUs', { gpus: ['0-1'], gres: 'AutoDetect=nvml' }],
    ['4 of 8 CPUs, 1 of 2 GPUs', { shape: '2x2x1', gpus: ['0-1'] }],
  ])('says that a node has %s', async (words, node) => {
    const stdout = `affinityd: node has ${words}\n`;
    expect(await reasonFor(node)).toEqual({ status: 1, stdout, stderr: '' });
  });

  test.each([
    ['nothing is wrong', {}],
    ['slurmd would die on a setting', { cgroup: 'TaskAffinity=yes' }],
    ['gres.conf names the wrong cores', { gres: `${GRES} Cores=0,2` }],
    ['gres.conf leaves out a GPU that is there', { gres: 'Name=gpu File=/dev/nvidia0' }],
    ['the line has the wrong shape', { line: 'Sockets=1 CoresPerSocket=2 ThreadsPerCore=4' }],
    [
      'the site overstates on purpose',
      { shape: '2x2x1', setting: 'SlurmdParameters=config_overrides' },
    ],
  ])('is silent where %s', async (_, node) => {
    expect(await reasonFor(node)).toEqual({ status: 0, stdout: '', stderr: '' });
  });

  test.each([GRES, 'AutoDetect=nvml'])(
    'reports a GPU that has fallen off the bus, under %s',
    async (gres) => {
      const config = (first) => Buffer.concat([Buffer.from(first, 'hex'), Buffer.alloc(48, 0xff)]);
      const answering = config('de10b22006041000a100020310000000');
      const reason = async (second) =>
        (await reasonFor({ gres, configs: [answering, second] })).stdout;
      expect(await reason(answering)).toBe('');
      expect(await reason(Buffer.alloc(64, 0xff))).toBe('affinityd: node has 1 of 2 GPUs\n');
    },
  );

  test("reports a GPU that NVIDIA's library calls lost, and not one that it may not open", () => {
    const files = filesOf('2x2x2', { order: 'linear', gpus: ['0-1', '2-3'] });
    const { topology, slurm } = machineFrom(files, { nodeLine: LINE, gres: GRES });
    const sys = sysrootOf(files);
    const reasonAfter = (result) => {
      const nvml = interpretNvml(
        { gpus: [{ result: 0, pci: pciOf(0) }, { result }] },
        sys,
        topology,
      );
      return drainReason(machineOf(topology, slurm, [...readDevices({ topology, sys }, {}), nvml]));
    };
    expect([15, 4].map(reasonAfter)).toEqual(['affinityd: node has 1 of 2 GPUs', undefined]);
  });

  test('has JSON, and does not pass a node whose files it cannot read', async () => {
    expect((await reasonFor({}, '--json')).stdout).toBe('{"reason":null}\n');
    expect(await reasonFor({ gres: 'Include gone.conf' })).toMatchObject({ status: 2, stdout: '' });
    const noLine = await ctl(['check', '--reason', '--sysroot', scratch(filesOf('1x1x1'))]);
    expect(noLine).toMatchObject({ status: 2, stdout: '' });
  });
});

const OURS = 'affinityd: node has 4 of 8 CPUs';
const ANSWERS = {
  short: `echo '${OURS}'; exit 1`,
  sound: 'exit 0',
  'in doubt': 'echo cannot read slurm.conf >&2; exit 2',
  crashing: 'exit 1',
  hanging: 'exec sleep 60',
  missing: undefined,
};
const UNKNOWN = ['in doubt', 'crashing', 'hanging', 'missing'];

/** Runs bash among stand-ins for the programs that a health check calls. */
async function among(answer, programs, args) {
  const scripts = Object.entries({ ctl: ANSWERS[answer], ...programs }).filter(([, text]) => text);
  const folder = scratch({
    ...Object.fromEntries(scripts.map(([name, text]) => [name, `#!/bin/sh\n${text}`])),
    calls: '',
  });
  for (const [name] of scripts) chmodSync(join(folder, name), 0o755);
  const env = {
    PATH: `${folder}:${process.env.PATH}`,
    AFFINITYD_CTL: join(folder, 'ctl'),
    AFFINITYD_TIMEOUT: answer === 'hanging' ? 1 : 30,
    SLURMD_NODENAME: 'n1',
  };
  const result = await execute('bash', args, { env, cwd: folder });
  return { ...result, calls: readFileSync(join(folder, 'calls'), 'utf8').trim() };
}

describe('the HealthCheckProgram', () => {
  async function updatesFor(answer, listed, drainedElsewhere = 0) {
    const { status, calls } = await among(
      answer,
      {
        sinfo: `case "$*" in
          *--nodes=n1*) printf '%s\\n' '${listed}' '${listed}' ;;
          *) seq -f 'm%g drained ${OURS}' ${drainedElsewhere} | sed p; echo 'k1 idle ${OURS}' ;;
        esac`,
        scontrol: 'echo "$*" >>calls',
        logger: 'true',
      },
      [join(PROJECT, 'daemon/health/affinity-health-check')],
    );
    expect(status).toBe(0);
    return calls;
  }
  const DRAIN = `update NodeName=n1 State=DRAIN Reason=${OURS}`;

  test.each([
    ['short', 'mixed|none', DRAIN],
    ['short', 'drained|affinityd: node has 7 of 8 CPUs', DRAIN],
    ['short', `idle|${OURS}`, DRAIN],
    ['short', 'idle|bad fan', ''],
    ['short', `draining|${OURS}`, ''],
    ['short', 'drained|bad fan', ''],
    ['short', 'drained|none', ''],
    ['short', 'down*|Not responding', ''],
    ['short', '', ''],
    ['sound', `drained|${OURS}`, 'update NodeName=n1 State=UNDRAIN'],
    ['sound', `drained|${OURS}, ticket 12`, ''],
    ['sound', `down|${OURS}`, ''],
    ['sound', 'drained|bad fan', ''],
    ['sound', 'idle|none', ''],
    ['sound', `idle|${OURS}`, ''],
    ...UNKNOWN.flatMap((answer) => [
      [answer, 'idle|none', ''],
      [answer, `drained|${OURS}`, ''],
    ]),
  ])('with an answer that is %s, on a node that is %j, calls %j', async (answer, listed, calls) => {
    expect(await updatesFor(answer, listed)).toBe(calls);
  });

  test('drains no more than ten nodes', async () => {
    expect(await updatesFor('short', 'idle|none', 9)).toBe(DRAIN);
    expect(await updatesFor('short', 'idle|none', 10)).toBe('');
  });
});

describe('the check for NHC', () => {
  const DRIVER = `die() { echo "die $*"; }; log() { echo "log $*"; }
    . ${join(PROJECT, 'daemon/health/affinityd_hw.nhc')}; check_hw_affinityd`;

  test.each([
    ['short', 1, `die 1 ${OURS}\n`],
    ['sound', 0, ''],
    ...UNKNOWN.map((answer) => [answer, 0, expect.stringMatching(/^log .*not checked/)]),
  ])('with an answer that is %s returns %i', async (answer, status, stdout) => {
    expect(await among(answer, {}, ['-c', DRIVER])).toMatchObject({ status, stdout });
  });
});
