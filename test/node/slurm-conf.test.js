import { describe, expect, test } from 'vitest';
import { parseSettings, readConf } from '../../src/node/slurm/conf-syntax.ts';
import { Hostlist } from '../../src/node/slurm/hostlist.ts';
import { formatGeometry, resolveNodeLine } from '../../src/node/slurm/node-line.ts';
import { findNode, setting } from '../../src/node/slurm/slurm-conf.ts';

function conf(text, others = {}) {
  const files = { '/etc/slurm.conf': text, ...others };
  return readConf('/etc/slurm.conf', async (path) => {
    if (!(path in files)) throw new Error(`cannot read ${path}`);
    return files[path];
  });
}

const geometryOf = async (text, name, others) =>
  formatGeometry(findNode(await conf(text, others), [name]).line);
const TWO_BY_FOUR = 'CPUs=16 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2';

test.each([
  'NodeName=n07 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2',
  '  nodename = n[01-09]\tSOCKETS= 2 corespersocket ="4" ThreadsPerCore=2 # Sockets=9',
  'NodeName=n07 Sockets=2 \\  \r\n  CoresPerSocket=4 \\ # why\r\n ThreadsPerCore=2\r\n',
  'NodeName=default Sockets=9 ThreadsPerCore=2\nNodeName=DEFAULT Sockets=2\nNodeName=n07 CoresPerSocket=4',
  'NodeName=n7 CPUs=1\nNodeName=m1,n0[6-8] Procs=16 CoresPerSocket=4 ThreadsPerCore=2 Reason="a \\# b"',
  'NodeName=a[1-9] NodeHostname=n[01-09] Boards=2 SocketsPerBoard=1 CoresPerSocket=4 ThreadsPerCore=2',
  'NodeName=n07 CPUs=5 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 \\',
])('finds the node in %j', async (text) => {
  expect(await geometryOf(text, 'n07')).toBe(TWO_BY_FOUR);
});

test("a host found by NodeHostname gets Slurm's name for it", async () => {
  expect(findNode(await conf('NodeName=a[1-3] NodeHostname=x,y,z'), ['y']).name).toBe('a2');
});

test('includes start from the first file, keep DEFAULT, and know %c', async () => {
  const others = {
    '/etc/d/lab.conf': 'include nodes.conf',
    '/etc/nodes.conf': 'NodeName=n1 CoresPerSocket=4',
  };
  const text = 'ClusterName=LAB\nNodeName=DEFAULT Sockets=2 ThreadsPerCore=2\nInclude d/%c.conf';
  expect(await geometryOf(text, 'n1', others)).toBe(TWO_BY_FOUR);
});

test("the last value wins, and a partition's keys are not the cluster's", async () => {
  const lines = await conf('DefMemPerCPU=1\nDefMemPerCPU=2\nPartitionName=p DefMemPerCPU=3');
  expect(setting(lines, 'DefMemPerCPU')).toBe('2');
});

test.each([
  ['A=1\nnonsense here', 'slurm.conf:2: expected Key=Value, found "nonsense here"'],
  ['\nInclude slurm.conf', 'slurm.conf:2: "slurm.conf" includes itself'],
  ['Include gone.conf', 'slurm.conf:1: cannot read /etc/gone.conf'],
  ['A=1 \\\n B=2\nNodeName=n1 Sockets=two', 'slurm.conf:3: Sockets must be a number'],
  ['NodeName=n[1-9999999999]', 'slurm.conf:1: "n[1-9999999999]" lists more than'],
  ['NodeName=n[1-3', 'do not pair up'],
  ['NodeName=n1 Sockets=999 CoresPerSocket=999', 'the limit is'],
])('refuses %j', async (text, message) => {
  await expect(geometryOf(text, 'n1')).rejects.toThrow(message);
});

test.each([
  ['CPUs=8', 'CPUs=8 Sockets=8 CoresPerSocket=1 ThreadsPerCore=1'],
  ['CPUs=16 ThreadsPerCore=2', 'CPUs=16 Sockets=8 CoresPerSocket=1 ThreadsPerCore=2'],
  [
    'CPUs=8 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2',
    'CPUs=8 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2',
  ],
  ['CPUs=7 CoresPerSocket=4', 'CPUs=4 Sockets=1 CoresPerSocket=4 ThreadsPerCore=1'],
])('completes the line %s', (line, geometry) => {
  expect(formatGeometry(resolveNodeLine({ settings: parseSettings(line) }))).toBe(geometry);
});

describe('hostlists', () => {
  const list = new Hostlist('n[08-10,3],r[1-2]x[0-1]7,login');
  const names = ['n08', 'n09', 'n10', 'n3', 'r1x07', 'r1x17', 'r2x07', 'r2x17', 'login'];

  test('expand in order, and are searched in the same order', () => {
    expect(list.names()).toEqual(names);
    expect(names.map((name) => list.indexOf(name))).toEqual([...names.keys()]);
  });

  test.each(['n8', 'n03', 'n', 'n100', 'r1x0', 'log'])('do not hold %s', (name) => {
    expect(list.includes(name)).toBe(false);
  });
});
