import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { reportTopology } from '../../src/node/slurm/topology-report.ts';
import { translate } from '../../src/node/slurm/translate.ts';
import { SlurmVersion } from '../../src/node/slurm/version.ts';
import {
  anyMachine,
  anySubset,
  machine,
  machineFrom,
  SEEDED,
  sysfsOf,
} from '../support/machines.js';

const slurmOf = (node) => reportTopology(node).slurm;

test.each([
  ['2x10x1', 'abstract', '0,10', 'machine', '0-1'],
  ['2x12x1', 'abstract', '0-19', 'machine', '0-16,18,20,22'],
  ['2x12x1', 'machine', '0-22:2', 'core', '0-11'],
  ['2x2x2', 'core', '1-3', 'abstract', '2-7'],
  ['2x2x2', 'abstract', '3', 'core', '1'],
  ['2x2x2', 'core', '0', 'mask', '0x11'],
  ['2x4x1', 'mask', '0x55', 'abstract', '0-3'],
])('on %s, %s %s is %s %s', (shape, from, value, to, result) => {
  expect(translate(machine(shape), from, to, value)).toBe(result);
});

test.each([
  ['abstract', '7-9', 'no abstract CPU 8-9'],
  ['core', '4', 'no abstract core 4'],
  ['machine', '8', 'no machine CPU 8'],
  ['mask', '0', 'empty'],
])('%s %s is refused', (from, value, cause) => {
  expect(() => translate(machine('2x2x2'), from, 'machine', value)).toThrow(cause);
});

test('translation round-trips on regular machines', () => {
  const cases = anyMachine.chain((node) =>
    anySubset(node.topology.online).map((cpus) => ({ node, cpus })),
  );
  fc.assert(
    fc.property(cases, ({ node, cpus }) => {
      const via = (kind, value) =>
        translate(node, kind, 'machine', translate(node, 'machine', kind, value));
      expect(via('abstract', String(cpus))).toBe(String(cpus));
      expect(via('mask', String(cpus))).toBe(String(cpus));
      const wholeCores = via('core', String(cpus));
      expect(via('core', wholeCores)).toBe(wholeCores);
    }),
    SEEDED,
  );
});

describe('a node line that differs from 2 x 8 x 2 hardware', () => {
  const NO_SMT = 'Sockets=2 CoresPerSocket=8 ThreadsPerCore=1';
  test.each([
    ['CPUs=16 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2', '24.11', '1', '1,17'],
    [NO_SMT, '23.02', '1', '16'],
    [NO_SMT, '23.11.0', '1', '1'],
    ['CPUs=32', '23.02', '17', '24'],
    ['CPUs=32', '23.11.6', '17', '1'],
    ['CPUs=32', '23.11.7', '17', '24'],
    ['CPUs=32', '23.11', '17', '24'],
    ['Sockets=1 CoresPerSocket=16 ThreadsPerCore=2', '26.05', '9', '9,25'],
    ['Sockets=2 CoresPerSocket=6 ThreadsPerCore=2', '24.11', '6', '6,22'],
  ])('%s on %s puts core %s on %s', (nodeLine, version, core, cpus) => {
    const node = machine('2x8x2', { order: 'split', nodeLine, version });
    expect(translate(node, 'core', 'machine', core)).toBe(cpus);
  });

  test('a larger line gives way to the hardware, unless config_overrides makes it wrap', () => {
    const nodeLine = 'Sockets=4 CoresPerSocket=8 ThreadsPerCore=2';
    expect(slurmOf(machine('2x8x2', { nodeLine })).sockets).toBe(2);
    const wrapped = machine('2x8x2', { nodeLine, parameters: 'config_overrides' });
    expect(translate(wrapped, 'core', 'machine', '16')).toBe('0,16');
  });

  test('the same cores in other sockets are corrected, until 26.05', () => {
    const nodeLine = 'Sockets=1 CoresPerSocket=16 ThreadsPerCore=2';
    expect(slurmOf(machine('2x8x2', { nodeLine, version: '24.11' })).sockets).toBe(2);
    expect(slurmOf(machine('2x8x2', { nodeLine, version: '26.05' })).sockets).toBe(1);
  });
});

test.each([
  ['', 2],
  ['numa_node_as_socket', 4],
  ['l3cache_as_socket', 8],
  ['numa_node_as_socket,L3cache_as_socket', 8],
])('SlurmdParameters=%s gives %i sockets', (parameters, sockets) => {
  expect(slurmOf(machine('2x8x1', { numa: 2, l3: 4, parameters }))).toMatchObject({
    sockets,
    coresPerSocket: 16 / sockets,
  });
});

describe('8 P-cores of two threads and 8 E-cores of one', () => {
  const unlabelled = sysfsOf(
    range(24).map((id) => ({ id, socket: 0, node: 0, l3: 0, core: id < 16 ? id >> 1 : id })),
  );
  const labelled = {
    ...unlabelled,
    'sys/devices/cpu_core/cpus': '0-15',
    'sys/devices/cpu_atom/cpus': '16-23',
  };

  test('E-cores are dropped from 23.02', () => {
    expect(slurmOf(machineFrom(labelled))).toMatchObject({
      cpus: 16,
      coresPerSocket: 8,
      threadsPerCore: 2,
    });
  });

  test.each([
    ['with allow_ecores', labelled, { parameters: 'allow_ecores' }],
    ['on 22.05', labelled, { version: '22.05' }],
    ['where no type is stated', unlabelled, {}],
  ])('they stay %s', (_, files, view) => {
    const node = machineFrom(files, view);
    expect(slurmOf(node)).toMatchObject({
      cpus: 24,
      coresPerSocket: 16,
      threadsPerCore: 1,
      regular: false,
    });
    expect(translate(node, 'core', 'machine', '0-15')).toBe('0,2,4,6,8,10,12,14,16-23');
  });
});

test("with gaps in the ids, Slurm's map names offline CPUs, and we say so", () => {
  const node = machineFrom(
    sysfsOf(range(10).map((core) => ({ id: core * 8, core, socket: 0, node: 0, l3: core }))),
  );
  expect(slurmOf(node)).toMatchObject({
    abstractToMachine: [0, 8, 2, 3, 4, 5, 6, 7, 8, 9],
    regular: false,
  });
  expect(() => translate(node, 'abstract', 'machine', '2')).toThrow('irregular');
  expect(() => translate(node, 'machine', 'abstract', '16')).toThrow('no id for machine CPU 16');
});

test.each([
  ['slurm-wlm 22.05.8\n', '22.05.8'],
  ['slurm 25.11.0-0rc1', '25.11.0'],
  ['24.5', '24.05'],
])('reads the version %j', (text, printed) => {
  expect(String(SlurmVersion.parse(text))).toBe(printed);
});
