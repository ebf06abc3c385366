// Made-up nodes, with every file that `capture` takes from a current kernel.
import { groupBy, range } from '../src/base/collections.ts';
import { IdSet } from '../src/node/ids/id-set.ts';
import { cpusOf, CPU_FOLDER, gpuFiles, nicFiles, NODE_FOLDER } from '../test/support/machines.js';
import { pcieFiles, pciFiles, pciOf, sysfsMask } from '../test/support/machines.js';

export { packArchive } from '../src/node/linux/archive.ts';

/** Bridges, memory controllers and the like, of which a two-socket server has about this many. */
const OTHER_PCI_DEVICES = 180;

/** Two sockets with two NUMA nodes each, and an L3 cache for every eight cores. */
export function capturedNode({ cores, threads, gpus }) {
  const cpus = cpusOf(`2x${cores}x${threads}`, { order: 'split', numa: 2, l3: cores / 8 });
  const setsBy = (level) =>
    [...groupBy(cpus, (cpu) => cpu[level]).values()].map((group) => {
      const ids = group.map(({ id }) => id);
      return { mask: sysfsMask(ids), list: String(IdSet.of(ids)) };
    });
  const sets = Object.fromEntries(['core', 'socket', 'l3', 'node'].map((l) => [l, setsBy(l)]));
  const files = { [`${CPU_FOLDER}/online`]: `0-${cpus.length - 1}` };
  for (const cpu of cpus.toSorted((a, b) => a.id - b.id)) {
    for (const [name, text] of cpuFiles(cpu, sets)) {
      files[`${CPU_FOLDER}/cpu${cpu.id}/${name}`] = text;
    }
  }
  files['proc/cpuinfo'] = cpus
    .map(
      ({ id }) => `processor\t: ${id}\nvendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t: 1\n`,
    )
    .join('\n');
  for (const [node, { mask, list }] of sets.node.entries()) {
    const distance = range(4).map((to) => (to === node ? 10 : to >> 1 === node >> 1 ? 12 : 32));
    files[`${NODE_FOLDER}/node${node}/cpumap`] = mask;
    files[`${NODE_FOLDER}/node${node}/cpulist`] = list;
    files[`${NODE_FOLDER}/node${node}/distance`] = distance.join(' ');
  }
  return { ...files, ...deviceFiles(sets.node, gpus) };
}

/** The only files in which equal nodes differ. */
export const memoryFiles = (kibibytes) =>
  Object.fromEntries(
    range(4).map((node) => [
      `${NODE_FOLDER}/node${node}/meminfo`,
      `Node ${node} MemTotal: ${kibibytes / 4} kB`,
    ]),
  );

function* cpuFiles(cpu, sets) {
  const setOf = (level) => sets[level][cpu[level]];
  yield ['online', 1];
  const ids = { core: 'core', cluster: 'core', die: 'socket', physical_package: 'socket' };
  for (const [name, level] of Object.entries(ids)) yield [`topology/${name}_id`, cpu[level]];
  const groups = {
    core: ['core_cpus', 'thread_siblings', 'cluster_cpus'],
    socket: ['package_cpus', 'core_siblings', 'die_cpus'],
  };
  for (const [level, names] of Object.entries(groups)) {
    for (const name of names) {
      yield [`topology/${name}`, setOf(level).mask];
      yield [`topology/${name}_list`, setOf(level).list];
    }
  }
  const caches = ['1 Data 32K', '1 Instruction 32K', '2 Unified 512K', '3 Unified 32768K'];
  for (const [index, cache] of caches.entries()) {
    const [level, type, size] = cache.split(' ');
    const { mask, list } = setOf(level === '3' ? 'l3' : 'core');
    const facts = { level, type, size, shared_cpu_map: mask, shared_cpu_list: list };
    for (const [name, text] of Object.entries(facts)) yield [`cache/index${index}/${name}`, text];
  }
}

function deviceFiles(nodes, gpus) {
  const near = (index) => nodes[index % nodes.length];
  const others = range(OTHER_PCI_DEVICES).map(
    (index) => `0000:${(0x80 + (index >> 3)).toString(16)}:00.${index & 7}`,
  );
  const adapter = '0000:41:00.0';
  return Object.assign(
    gpuFiles(range(gpus).map((index) => near(index).list)),
    nicFiles(adapter, 'mlx5_0', { cpus: near(0).list }),
    ...others.map((pci, index) =>
      pciFiles(pci, { code: '0x060000', vendor: '0x1022', cpus: near(index).list }),
    ),
    ...[...range(gpus).map(pciOf), adapter, ...others].map((pci, index) => ({
      [`sys/bus/pci/devices/${pci}/local_cpus`]: near(index).mask,
      ...pcieFiles(pci, `pci${pci.slice(0, 7)}`),
    })),
  );
}
