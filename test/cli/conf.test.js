import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { migFiles } from '../support/machines.js';
import { CTL } from '../support/programs.js';
import { COUNTS, NEAR, site, SOUND } from '../support/site.js';

const LISTED = 'Name=gpu File=/dev/nvidia[0-1]';
const CAPS = '/dev/nvidia-caps/nvidia-cap';
const MIG = `Name=gpu Type=3g.20gb MultipleFiles=/dev/nvidia0,${CAPS}12,${CAPS}13`;

describe.each([
  ['typed GPUs under AutoDetect', 'Gres=gpu:a100:2', 'AutoDetect=nvml'],
  ['shards', 'Gres=gpu:2,shard:8', `${LISTED}\nName=shard Count=8`],
  ['Flags', 'Gres=gpu:2', `${LISTED} Flags=nvidia_gpu_env`],
  ['MIG profiles', 'Gres=gpu:3g.20gb:1', MIG, { gpus: ['0-7'], files: migFiles(0, { 1: 12 }) }],
  ['a withheld GPU', 'Gres=gpu:1', 'Name=gpu File=/dev/nvidia1'],
  ['a GPU that only the node line withholds', 'Gres=gpu:1', LISTED],
  ['cores as CPUs', 'CPUs=8 Gres=gpu:2', LISTED],
  ["the node's own Parameters", 'Parameters=l3cache_as_socket Gres=gpu:2', LISTED],
])('with %s', (_, settings, gres, hardware) => {
  const nodeWith = (counts) =>
    site({
      slurm: `NodeName=n2 ${counts} ${settings}`,
      gres,
      version: '25.11',
      gpus: NEAR,
      ...hardware,
    });

  test('sound files are kept as they are', async () => {
    expect(await nodeWith(COUNTS).ask('conf')).toMatchObject({
      nodeLine: `NodeName=n2 ${COUNTS} ${settings}`,
      gresConf: gres.split('\n'),
      changes: [],
    });
  });

  test('wrong counts are all that changes', async () => {
    const conf = await nodeWith('Sockets=1 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=2000').ask(
      'conf',
    );
    expect(conf.gresConf).toEqual(gres.split('\n'));
    expect(conf.nodeLine.split(' ')).toEqual(
      expect.arrayContaining([...settings.split(' '), 'SocketsPerBoard=2']),
    );
    expect(conf.changes).toMatchObject([
      { file: 'slurm.conf', line: 4, reason: expect.stringContaining('Sockets=1') },
    ]);
  });
});

describe('--diff', () => {
  const ARGS = 'conf --diff --sysroot . --slurm-conf slurm.conf --node n2 --slurm-version 24.11';
  function patch({ cwd }) {
    const input = execFileSync(process.execPath, [CTL, ...ARGS.split(' ')], { cwd });
    const [, command] = /^# Apply with: (.*)/.exec(input);
    execFileSync('sh', ['-c', command], { input });
  }

  test.each(['\n', '\r\n'])(
    'applies, and keeps comments, other nodes and the line end %j',
    async (end) => {
      const lines = [
        '# Salle des machines, b\xe2timent 2',
        'NodeName=n[1-3] NodeAddr=10.0.0.[11-13] Port=7001-7003 \\ # the rack',
        '  Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=2000 Gres=gpu:2 Reason=a\\#1',
        'NodeName=m1 CPUs=2',
      ];
      const raw = {
        'slurm.conf': `${SOUND}\nSelectType=select/cons_res # old\nInclude d/nodes.conf`,
        'cgroup.conf': 'ConstrainCores=yes\nConstrainDevices=yes\nCgroupAutomount=yes\n',
        'd/nodes.conf': '',
      };
      const node = site({ raw, gpus: NEAR });
      const nodes = join(node.cwd, 'd/nodes.conf');
      writeFileSync(nodes, lines.join(end), 'latin1');
      patch(node);

      expect(readFileSync(nodes, 'latin1').split(end)).toEqual([
        lines[0],
        'NodeName=n[1,3] NodeAddr=10.0.0.[11,13] Port=[7001,7003] Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=2000 Gres=gpu:2 Reason=a\\#1 # the rack',
        'NodeName=n2 NodeAddr=10.0.0.12 Port=7002 RealMemory=2000 Gres=gpu:2 Reason=a\\#1 CPUs=16 Boards=1 SocketsPerBoard=2 CoresPerSocket=4 ThreadsPerCore=2',
        lines[3],
      ]);
      expect(node.read('slurm.conf')).toBe(
        `${SOUND}\nSelectType=select/cons_tres # old\nInclude d/nodes.conf\nGresTypes=gpu\n`,
      );
      expect(node.read('gres.conf')).toContain(
        'NodeName=n2 Name=gpu File=/dev/nvidia1 Cores=4-7\n',
      );
      expect((await node.ask('check')).findings).toEqual([]);
      expect(await node.run('conf', '--diff')).toMatchObject({
        status: 0,
        stdout: '',
        stderr: expect.stringContaining('Nothing is changed'),
      });
    },
  );

  test.each([
    ['24.11', /^NodeName=n2 AutoDetect=off$/m, 'gres.conf'],
    ['25.11', /^NodeName=n2 .* Parameters=numa_node_as_socket$/m, 'slurm.conf'],
  ])("on %s, one node's GPUs change no other node's sockets", async (version, own, file) => {
    const slurm = `NodeName=n[1-3] ${COUNTS} Gres=gpu:2`;
    const node = site({ slurm, gres: 'AutoDetect=nvml', version, numa: 2, gpus: ['0-3', '8-11'] });
    const { patch: input } = await node.ask('conf', '--diff');
    execFileSync('patch', ['-p1'], { input, cwd: node.cwd });
    expect(node.read(file)).toMatch(own);
    expect(node.read('slurm.conf')).not.toContain('SlurmdParameters');
    expect((await node.ask('check')).findings).toEqual([]);
  });
});

test('a line that is given beside a slurm.conf gets its RealMemory too', async () => {
  const given = 'NodeName=n2 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2';
  const conf = await site({}).ask('conf', '--node-line', given);
  expect(conf.nodeLine).toMatch(new RegExp(`^${given} RealMemory=\\d+$`));
});
