import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { parseHwlocXml } from '../../src/node/topology/hwloc-xml.ts';
import { deviceMemory, localMemory } from '../../src/node/topology/topology.ts';
import { CPU_FOLDER, cpusOf, ids, NODE_FOLDER, numaFiles } from '../support/machines.js';
import { SEEDED, sysfsMask, sysfsOf, topologyFrom } from '../support/machines.js';
import { installed } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

const coresOf = (topology) => topology.cores.map((core) => String(core.cpus));

test('the cores of one L3 cache stay together', () => {
  const cpus = range(8).map((n) => ({ id: n * 2, socket: 0, node: 0, core: n % 4, l3: n % 2 }));
  expect(coresOf(topologyFrom(sysfsOf(cpus)))).toEqual(['0,8', '4,12', '2,10', '6,14']);
});

test('reads 2048 CPUs', () => {
  const topology = topologyFrom(sysfsOf(cpusOf('8x128x2')));
  expect(String(topology.online)).toBe('0-2047');
  expect(coresOf(topology).at(-1)).toBe('1023,2047');
});

test('offline CPUs are in no core, though their siblings name them', () => {
  const topology = topologyFrom({ ...sysfsOf(cpusOf('1x2x2')), [`${CPU_FOLDER}/online`]: '0-2' });
  expect(String(topology.offline)).toBe('3');
  expect(coresOf(topology)).toEqual(['0,2', '1']);
});

test('dies count only where they divide a package', () => {
  const withDies = (dieOf) => {
    const files = sysfsOf(cpusOf('1x4x1'));
    for (const cpu of range(4)) {
      files[`${CPU_FOLDER}/cpu${cpu}/topology/die_cpus_list`] = dieOf(cpu);
    }
    return topologyFrom(files);
  };
  expect(coresOf(withDies((cpu) => (cpu % 2 ? '1,3' : '0,2')))).toEqual(['0', '2', '1', '3']);
  expect(withDies(() => '0-3').dies).toEqual([]);
  expect(withDies(String).dies).toEqual([]);
});

test('knows NUMA nodes without CPUs, and without memory', () => {
  const topology = topologyFrom({
    ...sysfsOf(cpusOf('3x1x1')),
    ...numaFiles(1, sysfsMask([1]), 0),
    [`${NODE_FOLDER}/node1/distance`]: '30 10 20 15',
    ...numaFiles(252, '00000000', 16_384),
  });
  expect(String(localMemory(topology, ids('0')))).toBe('0');
  expect(String(localMemory(topology, ids('1')))).toBe('2');
  expect(String(deviceMemory(topology))).toBe('252');
});

test('NUMA nodes that share a CPU are not believed', () => {
  const topology = topologyFrom({ ...sysfsOf(cpusOf('2x2x1')), ...numaFiles(1, 'f', 1) });
  expect(topology.numaNodes.map((node) => String(node.cpus))).toEqual(['0-3']);
});

const shuffledMachine = fc
  .record({
    shape: fc.constantFrom('4x2x1', '2x4x2', '4x4x1', '1x8x2', '6x2x1'),
    numa: fc.constantFrom(1, 2),
    l3: fc.constantFrom(1, 2),
    boards: fc.constantFrom(1, 2),
  })
  .chain(({ shape, boards, ...levels }) => {
    const cpus = cpusOf(shape, levels);
    const numbers = range(cpus.length + 3);
    const length = { minLength: cpus.length, maxLength: cpus.length };
    return fc.shuffledSubarray(numbers, length).map((shuffled) => {
      const files = sysfsOf(cpus.map((cpu, index) => ({ ...cpu, id: shuffled[index] })));
      const nodes = range(cpus.at(-1).node + 1);
      const socketOf = (node) => Math.floor(node / levels.numa);
      const distance = (a, b) => {
        if (socketOf(a) === socketOf(b)) return a === b ? 10 : 12;
        return socketOf(a) % boards === socketOf(b) % boards ? 20 : 40;
      };
      for (const node of nodes) {
        files[`${NODE_FOLDER}/node${node}/distance`] = nodes
          .map((other) => distance(node, other))
          .join(' ');
      }
      return { ...files, 'proc/cpuinfo': '' };
    });
  });

test.runIf(installed('lstopo-no-graphics'))("the order of cores is the real hwloc's", () => {
  fc.assert(
    fc.property(shuffledMachine, (files) => {
      const env = { ...process.env, HWLOC_FSROOT: scratch(files), HWLOC_COMPONENTS: '-x86' };
      const xml = execFileSync('lstopo-no-graphics', ['--no-io', '--of', 'xml'], {
        env,
        encoding: 'utf8',
      });
      expect(coresOf(topologyFrom(files))).toEqual(coresOf(parseHwlocXml(xml).topology));
    }),
    { ...SEEDED, numRuns: 40 },
  );
});
