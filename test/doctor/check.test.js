import { describe, expect, test } from 'vitest';
import { check } from '../../src/doctor/check/check.ts';
import { proposeConf } from '../../src/doctor/conf/conf.ts';
import { range } from '../../src/base/collections.ts';
import {
  CPU_FOLDER,
  cpusOf,
  filesOf,
  ids,
  machine,
  machineFrom,
  migFiles,
  numaFiles,
  pciOf,
  sysfsOf,
} from '../support/machines.js';

const WIRED = { scripts: [], stack: [{ plugin: 'affinity.so' }] };
const withMemory = ({ nodeLine, ...options }) => ({
  ...options,
  nodeLine: nodeLine?.replace(/^(?!.*RealMemory).*/, '$& RealMemory=1000'),
});
const findings = (shape, options, wiring = WIRED) =>
  check(machine(shape, withMemory(options)), wiring);
const gpu = (minor, settings) => `Name=gpu File=/dev/nvidia${minor} ${settings}`;

describe('gres.conf', () => {
  const [even, odd] = [0, 1].map((socket) => range(12).map((core) => core * 2 + socket));
  const pasted = (list) => `CPUs=${list.map((id) => `${id}-${id}`).join()}`;
  const gres = [gpu('[0-1]', pasted(even)), gpu('[2-3]', `Cores=${odd}`)].join('\n');

  test.each([
    ['22.05', [`${even}`, `${even}`, `${odd}`, `${odd}`], false],
    ['22.05', [], false],
    ['24.11', [], true],
  ])(
    '%#: kernel ids are known for what they are, with or without the GPUs in sight',
    (version, gpus, nodeInvalid) => {
      expect(findings('2x12x1', { version, gres, gpus })).toMatchObject([
        {
          code: 'gres-machine-ids',
          file: 'gres.conf',
          line: 1,
          fix: gpu('[0-1]', 'Cores=0-11'),
          details: { nodeInvalid },
        },
        { code: 'gres-machine-ids', line: 2, fix: gpu('[2-3]', 'Cores=12-23') },
      ]);
    },
  );

  test('a line whose GPUs are on two sockets is split', () => {
    const options = { order: 'linear', gpus: ['0-3', '4-7'], gres: gpu('[0-1]', 'Cores=0-3') };
    expect(findings('2x4x1', options)).toMatchObject([
      { code: 'gres-wrong-cores', fix: `${gpu(0, 'Cores=0-3')}\n${gpu(1, 'Cores=4-7')}` },
    ]);
  });

  test.each([
    ['24.05', 'Cores=12-15', []],
    [
      '24.11',
      'Cores=12-15',
      [{ code: 'gres-socket-boundary', severity: 'error', fix: gpu(0, 'Cores=0-15') }],
    ],
    ['25.05', 'Cores=0-31', []],
    ['25.11', 'Cores=0-31', [{ code: 'gres-socket-boundary' }]],
    ['25.11', 'Cores=0-63', []],
    [
      '22.05',
      'Cores=60-64',
      [{ code: 'gres-wrong-cores', message: expect.stringContaining('no core 64') }],
    ],
  ])('on Slurm %s, %s', (version, cores, expected) => {
    expect(
      findings('4x16x1', { order: 'linear', numa: 4, version, gres: gpu(0, cores) }),
    ).toMatchObject(expected);
  });

  test.each([
    ['gpu:4', gpu('[0-1]', ''), 'error', 'Gres=gpu:2'],
    ['gpu:1', gpu('[0-1]', ''), 'warning', 'Gres=gpu:2'],
    ['gpu:h100:2,shard:4', gpu('[0-1]', 'Type=a100'), 'error', 'Gres=gpu:a100:2,shard:4'],
    ['gpu:a100:2', gpu('[0-1]', 'Type=v100'), 'error', gpu('[0-1]', 'Type=a100')],
    ['gpu:2', gpu('[0-1]', 'Count=3'), 'error', gpu('[0-1]', '').trim()],
    ['gpu:3', gpu('[0-2]', ''), 'error', 'File=/dev/nvidia[0-1]'],
  ])('Gres=%s beside %s', (promised, lines, severity, fix) => {
    const options = {
      gpus: ['0,2', '1,3'],
      nodeLine: `Sockets=2 CoresPerSocket=2 Gres=${promised}`,
      gres: lines,
    };
    expect(findings('2x2x1', options)).toMatchObject([
      { code: 'gres-count-mismatch', severity, fix: expect.stringContaining(fix) },
    ]);
  });

  test.each([
    ['-1,1', []],
    ['0,1', ['exactly one entry']],
    ['-1,1,0', ['one entry for each of the 2']],
    ['-1,x', ['each entry must be']],
  ])('Links=%s', (links, causes) => {
    const found = findings('2x2x1', {
      gres: `${gpu(0, `Links=${links}`)}\n${gpu(1, 'Links=1,-1')}`,
    });
    expect(found).toMatchObject(
      causes.map((cause) => ({ code: 'gres-links', message: expect.stringContaining(cause) })),
    );
  });
});

describe('eight GPUs on four of eight NUMA nodes, with SMT turned off', () => {
  const offline = Object.fromEntries(
    range(64).map((cpu) => [`${CPU_FOLDER}/cpu${cpu + 64}/online`, 0]),
  );
  const gpus = ['24-31', '8-15', '56-63', '40-47'].flatMap((cpus) => [cpus, cpus]);
  const hardware = { order: 'linear', numa: 4, l3: 8, gpus, files: offline, version: '25.11.4' };
  const LINE = 'CPUs=64 Boards=1 SocketsPerBoard=8 CoresPerSocket=8 ThreadsPerCore=1';

  test('only numa_node_as_socket fits, and what conf prints passes the check', () => {
    const conf = proposeConf(machine('2x32x1', hardware), { reserve: ids('0,63') });
    expect(conf.modes.map(({ name, fits }) => [name, fits])).toEqual([
      ['default', false],
      ['numa_node_as_socket', true],
      ['l3cache_as_socket', false],
    ]);
    expect(conf.nodeLine).toBe(`NodeName=n1 ${LINE} RealMemory=8028 Gres=gpu:8 CpuSpecList=0,63`);
    expect(conf.gresConf[2]).toBe('NodeName=n1 Name=gpu File=/dev/nvidia2 Cores=8-15');
    const written = {
      nodeLine: conf.nodeLine,
      parameters: conf.slurmdParameters,
      gres: conf.gresConf.join('\n'),
    };
    expect(findings('2x32x1', { ...hardware, ...written })).toEqual([]);
  });

  test.each([
    ['', 'Sockets=2 CoresPerSocket=32'],
    ['numa_node_as_socket', 'Sockets=2 CoresPerSocket=32'],
    ['l3cache_as_socket', 'Sockets=16 CoresPerSocket=4'],
  ])('autodetection with %j and %s is invalid', (parameters, counts) => {
    const options = {
      ...hardware,
      parameters,
      nodeLine: `${counts} Gres=gpu:8`,
      gres: 'AutoDetect=nvml',
    };
    expect(findings('2x32x1', options)[0]).toMatchObject({
      code: 'gres-socket-boundary',
      fix: expect.stringMatching(`${LINE}\n.*\nSlurmdParameters=numa_node_as_socket`),
    });
  });
});

test.each([
  ['nvml', true],
  ['nvidia', false],
])(
  'a GPU that AutoDetect=%s finds beyond the count makes the node invalid: %s',
  (mode, nodeInvalid) => {
    const options = {
      gpus: ['0-1', '0-1'],
      gres: `AutoDetect=${mode}`,
      nodeLine: 'Sockets=1 CoresPerSocket=2 Gres=gpu:1',
    };
    expect(findings('1x2x1', options)).toMatchObject([
      {
        code: 'gres-count-mismatch',
        fix: expect.stringContaining('gpu:2'),
        details: { nodeInvalid },
      },
    ]);
  },
);

describe('the node line', () => {
  test.each([
    ['Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 CPUs=16', '26.05', []],
    ['Sockets=2 CoresPerSocket=9 ThreadsPerCore=2', '26.05', ['error', 'marks the node invalid']],
    ['Sockets=2 CoresPerSocket=8', '23.02', ['error', 'sibling threads']],
    ['Sockets=2 CoresPerSocket=8', '23.11', ['warning', 'first threads']],
    ['CPUs=32', '23.11.6', ['error', 'wrap around']],
    ['CPUs=32', '23.11.7', ['warning', 'threads for cores']],
    ['Sockets=2 CoresPerSocket=6 ThreadsPerCore=2', '26.05', ['warning', 'never used']],
    [
      'Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=2049',
      '26.05',
      ['error', 'has 2048 MiB'],
    ],
  ])('%s on Slurm %s', (nodeLine, version, [severity, words]) => {
    const expected = severity
      ? [{ code: 'node-line-mismatch', severity, line: 1, message: expect.stringContaining(words) }]
      : [];
    expect(findings('2x8x2', { nodeLine, version })).toMatchObject(expected);
  });

  test('its correction keeps the other keys', () => {
    const [{ fix }] = findings('2x8x2', { nodeLine: 'NodeName=n[1-4] procs = 32 Features="a,b"' });
    expect(fix).toBe(
      'NodeName=n[1-4] Features="a,b" RealMemory=1000 CPUs=32 Boards=1 SocketsPerBoard=2 CoresPerSocket=8 ThreadsPerCore=2',
    );
  });

  test('96 sockets on four NUMA nodes become 4 x 24 x 1', () => {
    const options = { order: 'linear', numa: 2, nodeLine: 'CPUs=96' };
    expect(findings('2x48x1', { ...options, parameters: 'numa_node_as_socket' })[0].fix).toContain(
      'SocketsPerBoard=4 CoresPerSocket=24',
    );
    expect(findings('2x48x1', { ...options, nodeLine: 'Sockets=4 CoresPerSocket=24' })[0].fix).toBe(
      '# add to slurm.conf:\nSlurmdParameters=numa_node_as_socket',
    );
  });

  test('one missing CPU is named, and never written into the line', () => {
    const files = { ...filesOf('2x32x2', { order: 'split' }), [`${CPU_FOLDER}/online`]: '0-126' };
    const node = machineFrom(
      files,
      withMemory({ nodeLine: 'Sockets=2 CoresPerSocket=32 ThreadsPerCore=2' }),
    );
    const fix = 'chcpu --enable 127 && systemctl restart slurmd';
    expect(check(node, WIRED)).toMatchObject([
      { code: 'node-line-mismatch', severity: 'error', fix },
      { code: 'irregular-numbering', fix },
    ]);
    expect(proposeConf(node, {}).changes).toEqual([]);
    expect(proposeConf(machineFrom(files), {}).nodeLine).toContain(
      'CPUs=128 Boards=1 SocketsPerBoard=2 CoresPerSocket=32 ThreadsPerCore=2',
    );
  });

  test.each([
    ['', 'CPUs=16 Boards=1 SocketsPerBoard=1 CoresPerSocket=8 ThreadsPerCore=2', 'info'],
    [
      'allow_ecores',
      'CPUs=24 Boards=1 SocketsPerBoard=1 CoresPerSocket=16 ThreadsPerCore=1',
      'warning',
    ],
  ])('hybrid cores with %j', (parameters, counts, severity) => {
    const cpus = range(24).map((id) => ({
      id,
      socket: 0,
      node: 0,
      l3: 0,
      core: id < 16 ? id >> 1 : id,
    }));
    const files = {
      ...sysfsOf(cpus),
      'sys/devices/cpu_core/cpus': '0-15',
      'sys/devices/cpu_atom/cpus': '16-23',
    };
    expect(proposeConf(machineFrom(files, { parameters }), {})).toMatchObject({
      nodeLine: expect.stringContaining(counts),
      findings: [{ code: 'irregular-numbering', severity }],
    });
  });

  test('sparse ids make Slurm name CPUs that are not online', () => {
    const cpus = cpusOf('2x5x1', { order: 'linear' }).map((cpu) => ({ ...cpu, id: cpu.id * 8 }));
    expect(check(machineFrom(sysfsOf(cpus)), WIRED)).toMatchObject([
      { code: 'irregular-numbering', details: { phantom: '2-7,9' } },
    ]);
  });

  test("a GPU's memory is not the node's", () => {
    const node = machine('4x72x1', { order: 'linear', files: numaFiles(4, '0', 96_000) });
    expect(proposeConf(node, {}).nodeLine).toMatch(
      /SocketsPerBoard=4 CoresPerSocket=72 .* RealMemory=4014$/,
    );
  });
});

describe('conf', () => {
  test("writes a record for each MIG slice, by its GPU's minor number", () => {
    const files = migFiles(1, { 7: 75, 8: 84 });
    const node = machine('2x64x1', { order: 'linear', gpus: ['0-63'], minors: [1], files });
    const caps = (first) =>
      `/dev/nvidia-caps/nvidia-cap${first},/dev/nvidia-caps/nvidia-cap${first + 1}`;
    const { gresConf, nodeLine } = proposeConf(node, {});
    expect(gresConf).toEqual(
      [75, 84].map(
        (first) =>
          `NodeName=n1 Name=gpu Type=mig MultipleFiles=/dev/nvidia1,${caps(first)} Cores=0-63`,
      ),
    );
    expect(nodeLine).toContain('Gres=gpu:mig:2');
    expect(
      findings('2x64x1', {
        order: 'linear',
        gpus: ['0-63'],
        minors: [1],
        files,
        nodeLine,
        gres: gresConf.join('\n'),
      }),
    ).toEqual([]);
  });

  test('writes Links in PCI order', () => {
    const node = machine('2x2x1', { gpus: ['0,2', '0,2', '1,3'], minors: [1, 0, 2] });
    node.devices.gpus.forEach(
      (one, index) => (one.links = index < 2 ? { [pciOf(1 - index)]: 4 } : {}),
    );
    expect(proposeConf(node, {}).gresConf.map((line) => line.replace(/.*File=/, ''))).toEqual([
      '/dev/nvidia1 Cores=0-1 Links=-1,4,0',
      '/dev/nvidia0 Cores=0-1 Links=4,-1,0',
      '/dev/nvidia2 Cores=2-3 Links=0,0,-1',
    ]);
  });
});

describe('settings that defeat binding', () => {
  const GOOD = { slurmConf: 'TaskPlugin=affinity,cgroup', cgroupConf: 'ConstrainCores=yes' };
  test.each([
    [{}, {}, []],
    [
      { cgroupConf: 'ConstrainCores=yes\nTaskAffinity=yes' },
      {},
      [{ severity: 'error', file: 'cgroup.conf', line: 2 }],
    ],
    [
      { slurmConf: 'TaskPlugin=task/cgroup' },
      {},
      [{ fix: 'TaskPlugin=task/affinity,task/cgroup' }],
    ],
    [
      {
        slurmConf: 'TaskPlugin=task/cray_aries,task/cgroup',
        version: '23.11',
        cgroupConf: 'ConstrainCores=yes\nConstrainDevices=yes',
      },
      {},
      [{ fix: 'TaskPlugin=task/affinity,task/cgroup,task/cray_aries' }],
    ],
    [{ cgroupConf: 'ConstrainCores=no' }, {}, [{ severity: 'info', fix: 'ConstrainCores=yes' }]],
    [{ version: '22.05' }, {}, [{ severity: 'info', fix: 'ConstrainRAMSpace=yes' }]],
    [{ version: '22.05' }, { cgroupVersion: 1 }, [{ fix: expect.stringContaining('cgroup/v2') }]],
    [
      {
        version: '23.02',
        cgroupConf: 'ConstrainCores=yes\nConstrainDevices=yes\nCgroupPlugin=cgroup/v1',
      },
      {},
      [{ severity: 'info', line: 3 }],
    ],
    [{ version: '21.08' }, {}, [{ fix: expect.stringContaining('upgrade') }]],
    [{ version: '24.11.3' }, { cgroupVersion: 1 }, []],
  ])('%j %j', (files, wiring, expected) => {
    const found = findings('1x2x1', { ...GOOD, ...files }, { ...WIRED, ...wiring });
    expect(found).toMatchObject(expected.map((fields) => ({ code: 'task-plugin', ...fields })));
  });
});
