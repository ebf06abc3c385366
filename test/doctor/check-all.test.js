import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { Header } from 'tar';
import { expect, test } from 'vitest';
import { packArchive } from '../../src/node/linux/archive.ts';
import { Hostlist } from '../../src/node/slurm/hostlist.ts';
import { filesOf, nicFiles, numaFiles } from '../support/machines.js';
import { CTL, ctl, ctlJson } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

const SHAPE = 'Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=1800';
const SOUND_SITE = [
  'ClusterName=c',
  'SlurmctldHost=head',
  'SelectType=select/cons_tres',
  'ProctrackType=proctrack/cgroup',
  'TaskPlugin=task/affinity,task/cgroup',
  'TaskProlog=/usr/bin/affinity-hook',
  'GresTypes=gpu',
];

const node = ({ shape = '2x2x2', ...options } = {}) =>
  filesOf(shape, { order: 'linear', ...options });
const withMemory = (mebibytes) => node({ files: numaFiles(0, '0f', mebibytes - 1024) });
const archiveOf = (files) =>
  packArchive(new Map(Object.entries(files).map(([path, text]) => [path, String(text)])));

/** `captures` has each node's files by its name, or by a host list. */
function site(lines, captures, { cgroup = '', gres = '' } = {}) {
  const folder = scratch({
    'slurm.conf': [...SOUND_SITE, ...lines].join('\n'),
    'cgroup.conf': `ConstrainCores=yes\nConstrainRAMSpace=yes ConstrainDevices=yes\n${cgroup}`,
    'gres.conf': gres,
  });
  const pathOf = (name) => join(folder, 'captures', name);
  mkdirSync(pathOf(''));
  for (const [list, files] of Object.entries(captures)) {
    for (const name of new Hostlist(list).names()) {
      writeFileSync(pathOf(`${name}.tar.gz`), archiveOf(files));
    }
  }
  const conf = ['--slurm-conf', join(folder, 'slurm.conf'), '--slurm-version', '24.11'];
  const args = ['check', '--all', '--captures', pathOf(''), ...conf];
  async function check(...more) {
    const { status, stdout } = await ctl([...args, '--json', ...more]);
    return { status, ...JSON.parse(stdout) };
  }
  return { pathOf, conf, args, check };
}

const codesAndNodes = ({ findings }) => findings.map(({ code, nodes }) => `${code} ${nodes}`);

test('a sound cluster passes, whatever form its captures have and however they are named', async () => {
  const { pathOf, check } = site([`NodeName=n[1-6] NodeHostname=h[1-6] ${SHAPE}`], {
    'n1,h2,n3.example.org': node(),
  });
  const sysroot = scratch(node());
  execFileSync('cp', ['-r', sysroot, pathOf('n4')]);
  execFileSync('tar', ['-czf', pathOf('n5.tgz'), '-C', sysroot, '.']);
  const piped = execFileSync(process.execPath, [CTL, 'capture', '--sysroot', sysroot, '-']);
  writeFileSync(pathOf('n6.tar.gz'), piped);
  writeFileSync(pathOf('n6.err'), 'a log');
  expect(await check()).toMatchObject({
    status: 0,
    nodes: { checked: 'n[1-6]', withoutCapture: '', unreadable: '' },
    capturesWithoutNode: [],
    findings: [],
  });
});

test('each node has the findings that it has when checked alone, and none is said twice', async () => {
  const gpus = ['0-3', '4-7'];
  const captures = {
    'n[1-3]': node(),
    'n[4-5]': node({ shape: '2x2x1' }),
    'g[1-2]': node({ gpus }),
    g3: node({ gpus: ['0-3'] }),
  };
  const { pathOf, conf, check } = site(
    [`NodeName=n[1-5] ${SHAPE}`, `NodeName=g[1-3] ${SHAPE} Gres=gpu:2`],
    captures,
    { gres: 'NodeName=g[1-3] Name=gpu File=/dev/nvidia[0-1]', cgroup: 'TaskAffinity=yes' },
  );
  const all = await check();
  expect(all.status).toBe(1);
  expect(all.findings.filter(({ file }) => file.endsWith('cgroup.conf'))).toMatchObject([
    { nodes: 'g[1-3],n[1-5]', nodeCount: 8 },
  ]);
  expect(codesAndNodes(all)).toEqual(
    expect.arrayContaining(['node-line-mismatch n[4-5]', 'node-differs n[4-5]', 'node-differs g3']),
  );
  const gist = ({ code, line, message }) => `${code} ${line} ${message}`;
  for (const name of ['n1', 'n5', 'g2', 'g3']) {
    const capture = ['--sysroot', pathOf(`${name}.tar.gz`), '--node', name];
    const own = all.findings.filter(
      ({ code, nodes }) => code !== 'node-differs' && new Hostlist(nodes).includes(name),
    );
    const alone = await ctlJson(['check', ...conf, ...capture]);
    expect(own.map(gist).sort()).toEqual(alone.findings.map(gist).sort());
  }
});

test('nodes that lack the same memory share a finding, whose fix suits the least of them', async () => {
  const { check } = site([`NodeName=n[1-4] ${SHAPE}`], {
    n1: withMemory(1702),
    n2: withMemory(1700),
    n3: withMemory(1300),
    n4: node(),
  });
  const { findings } = await check();
  expect(findings.filter(({ code }) => code === 'node-line-mismatch')).toMatchObject([
    { nodes: 'n3', message: expect.stringContaining('has 1300 MiB') },
    {
      nodes: 'n[1-2]',
      message: expect.stringContaining('has 1700 to 1702 MiB'),
      fix: expect.stringContaining('RealMemory=1666'),
    },
  ]);
});

const withAdapter = (state) =>
  node({ files: nicFiles('0000:80:00.0', 'mlx5_0', { ports: [state] }) });

test.each([
  ['memory: 1900 MiB, not 2048', node(), withMemory(1900)],
  ['NUMA nodes: 4, not 2; L3 caches: 4, not 2', node(), node({ numa: 2 })],
  ['numbered or grouped in another way', node(), node({ order: 'split' })],
  ['GPUs: 1, not 2', node({ gpus: ['0-3', '4-7'] }), node({ gpus: ['0-3'] })],
  ['near other CPUs', node({ gpus: ['0-3'] }), node({ gpus: ['4-7'] })],
  ['"T4", not "NVIDIA A100"', node({ gpus: ['0-3'] }), node({ gpus: ['0-3'], models: ['T4'] })],
  ['fabric adapters with a link: 0, not 1', withAdapter('4: ACTIVE'), withAdapter('1: DOWN')],
])('a node that Slurm accepts is still pointed out for "%s"', async (words, usual, odd) => {
  const answer = await site([`NodeName=n[1-3] ${SHAPE}`], { n1: odd, 'n[2-3]': usual }).check();
  expect(answer.status).toBe(1);
  expect(answer.findings.filter(({ code }) => code === 'node-differs')).toMatchObject([
    { nodes: 'n1', message: expect.stringContaining(words) },
  ]);
});

test('of two nodes the poorer is odd, until it has a line of its own; wavering memory is not', async () => {
  const captures = { n1: withMemory(1900), n2: node(), m1: withMemory(2040), m2: node() };
  const lines = (...lists) => lists.map((list) => `NodeName=${list} ${SHAPE}`);
  const [shared, apart] = [lines('n[1-2]', 'm[1-2]'), lines('n1', 'n2', 'm[1-2]')];
  expect(codesAndNodes(await site(shared, captures).check())).toEqual(['node-differs n1']);
  expect(await site(apart, captures).check()).toMatchObject({
    status: 0,
    findings: [],
    notChecked: expect.arrayContaining([
      expect.objectContaining({ what: 'Differences between nodes', nodes: 'n[1-2]' }),
    ]),
  });
});

test('one fault on many lines is printed under one host list, with the first few fixes', async () => {
  const lines = [1, 2, 3, 4, 5].map((n) => `NodeName=n${n} ${SHAPE}`);
  const { args, check } = site(lines, { 'n[1-5]': node({ shape: '2x2x1' }) });
  const { stdout } = await ctl(args);
  expect(stdout.match(/^==.*/gm)).toEqual(['== n[1-5] (all 5 checked)']);
  expect(stdout).toContain('the same on 2 more lines');
  expect((await check()).findings.map(({ nodes }) => nodes)).toEqual([
    'n1',
    'n2',
    'n3',
    'n4',
    'n5',
  ]);
});

test('a capture that cannot be used costs only its node, and the answer says why', async () => {
  const { pathOf, check } = site([`NodeName=n[1-9] ${SHAPE}`], { 'n[1-2,7,9]': node(), n6: {} });
  truncateSync(pathOf('n2.tar.gz'), 200);
  const header = Buffer.alloc(512);
  new Header({ path: 'sys/huge', size: 2 ** 30, type: 'File' }).encode(header);
  writeFileSync(pathOf('n3.tar.gz'), gzipSync(header));
  execFileSync('mkfifo', [pathOf('n4.tar.gz')]);
  writeFileSync(pathOf('n5.tar.gz'), '');
  writeFileSync(pathOf('n7.tgz'), readFileSync(pathOf('n7.tar.gz')));
  const answer = await check();
  expect(answer).toMatchObject({
    status: 1,
    nodes: { checked: 'n[1,9]', withoutCapture: 'n8', unreadable: 'n[2-7]' },
    findings: [],
  });
  const why = Object.fromEntries(answer.notChecked.map(({ nodes, why }) => [nodes, why]));
  for (const n of [2, 3, 4, 5, 6]) expect(why[`n${n}`]).toContain(`n${n}.tar.gz`);
  expect(why.n3).toContain('more than 512 MiB');
  expect(why.n7).toBe('both "n7.tar.gz" and "n7.tgz" name it');
});

test('missing and stray captures are named last, as text, and are no fault', async () => {
  const { pathOf, args } = site([`NodeName=n[01-20] ${SHAPE}`], { 'n[01-02],old1': node() });
  mkdirSync(pathOf('a\x1b[2Jb'));
  const { status, stdout } = await ctl(args, { env: { COLUMNS: 300 } });
  expect(status).toBe(0);
  expect(stdout).toContain('2 of 20 nodes checked, 0 findings.');
  const [, last] = stdout.split('Not checked:');
  expect(last).toContain('18 nodes (n[03-20]): there is no capture in');
  expect(last).toContain('2 captures ("a\\x1b[2Jb", "old1.tar.gz"): slurm.conf has no such node');
});

test('where no node could be checked, it does not pass', async () => {
  expect((await site([`NodeName=n1 ${SHAPE}`], { other: node() }).check()).status).toBe(2);
});

test.each([
  [['NodeName=n[1-2]', 'NodeName=n2'], [], 'node "n2" is also defined at'],
  [['NodeName=n[1-900000]'], [], 'more than 250000 nodes'],
  [['NodeName=n1'], ['--node', 'n1'], "cannot be used with option '--node"],
  [['NodeName=n1'], ['--captures', '/nonexistent'], 'cannot read /nonexistent'],
])('%j with %j is refused', async (lines, more, message) => {
  expect(await ctl([...site(lines, {}).args, ...more])).toEqual({
    status: 2,
    stdout: '',
    stderr: expect.stringContaining(message),
  });
});

test.each([[['--all']], [['--captures', '.']]])('%j alone is refused', async (args) => {
  expect(await ctl(['check', ...args])).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/--all needs --captures|go with --all/),
  });
});

test('plain jobs are judged on every kind of node, with or without a capture', async () => {
  const lines = [
    'DefMemPerNode=900',
    `NodeName=n1 ${SHAPE}`,
    'NodeName=small[1-2] CPUs=4 RealMemory=800',
    'PartitionName=main Nodes=ALL',
  ];
  expect((await site(lines, { n1: node() }).check()).findings).toMatchObject([
    { code: 'plain-job-refused', nodes: 'small[1-2]', fix: 'DefMemPerCPU=200' },
  ]);
});
