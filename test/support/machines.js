// Made-up machines, as the files that a kernel would show for them.
import { posix } from 'node:path';
import fc from 'fast-check';
import { groupBy, range } from '../../src/collections.ts';
import { IdSet } from '../../src/ids/id-set.ts';
import { readSysfsTopology } from '../../src/linux/sysfs-topology.ts';
import { Sysroot } from '../../src/linux/sysroot.ts';
import { parseSettings, wordsOf } from '../../src/slurm/conf-syntax.ts';
import { machineOf } from '../../src/slurm/machine.ts';
import { resolveNodeLine } from '../../src/slurm/node-line.ts';
import { SlurmVersion } from '../../src/slurm/version.ts';

export const CPU_FOLDER = 'sys/devices/system/cpu';
export const NODE_FOLDER = 'sys/devices/system/node';

export const ids = (text) => IdSet.parse(text);

/**
 * The CPUs of `sockets x cores x threads`, with `numa` nodes and `l3` caches on each socket.
 * The kernel numbers them `linear` (siblings adjacent), `split` (siblings n and n+N) or
 * `interleaved` (sockets alternate, too).
 */
export function cpusOf(shape, { order = 'interleaved', numa = 1, l3 = numa } = {}) {
  const [sockets, cores, threads] = shape.split('x').map(Number);
  return range(sockets * cores * threads).map((index) => {
    const thread = index % threads;
    const core = Math.floor(index / threads);
    const socket = Math.floor(core / cores);
    const firstThread = order === 'split' ? core : (core % cores) * sockets + socket;
    const id = order === 'linear' ? index : thread * sockets * cores + firstThread;
    const partOf = (parts) => Math.floor((core * parts) / cores);
    return { id, socket, core, node: partOf(numa), l3: partOf(l3) };
  });
}

/** A mask as /sys prints it: 32-bit words, parted by commas. */
export function sysfsMask(numbers) {
  const digits = IdSet.of(numbers).toMask().slice(2);
  return digits
    .padStart(Math.ceil(digits.length / 8) * 8, '0')
    .match(/.{8}/g)
    .join();
}

export function sysfsOf(cpus) {
  const files = { [`${CPU_FOLDER}/online`]: String(IdSet.of(cpus.map((cpu) => cpu.id))) };
  const masksBy = (level) =>
    new Map(
      [...groupBy(cpus, (cpu) => cpu[level])].map(([key, group]) => [
        key,
        sysfsMask(group.map((cpu) => cpu.id)),
      ]),
    );
  const [cores, sockets, caches, nodes] = ['core', 'socket', 'l3', 'node'].map(masksBy);
  for (const cpu of cpus) {
    const folder = `${CPU_FOLDER}/cpu${cpu.id}`;
    files[`${folder}/topology/core_id`] = cpu.core;
    files[`${folder}/topology/physical_package_id`] = cpu.socket;
    files[`${folder}/topology/thread_siblings`] = cores.get(cpu.core);
    files[`${folder}/topology/core_siblings`] = sockets.get(cpu.socket);
    files[`${folder}/cache/index0/level`] = 3;
    files[`${folder}/cache/index0/type`] = 'Unified';
    files[`${folder}/cache/index0/shared_cpu_map`] = caches.get(cpu.l3);
  }
  for (const [node, mask] of nodes) Object.assign(files, numaFiles(node, mask, 1024));
  return files;
}

export function numaFiles(node, mask, mebibytes) {
  return {
    [`${NODE_FOLDER}/node${node}/cpumap`]: mask,
    [`${NODE_FOLDER}/node${node}/meminfo`]: `Node ${node} MemTotal: ${mebibytes * 1024} kB`,
  };
}

/** A sysroot that needs no disk, which keeps the property tests quick. */
export class MemorySysroot extends Sysroot {
  #folders = new Map();

  constructor(files) {
    super();
    this.files = files;
    for (let path of Object.keys(files)) {
      for (; path !== '.'; path = posix.dirname(path)) {
        const names = this.#folders.get(posix.dirname(path)) ?? new Set();
        this.#folders.set(posix.dirname(path), names.add(posix.basename(path)));
      }
    }
  }

  has = (path) => path in this.files || this.#folders.has(path);
  list = (path) => [...this.#folders.get(path)].sort();
  read(path, parse) {
    if (!(path in this.files)) throw new Error(`no file ${path}`);
    return parse(String(this.files[path]));
  }
}

export const topologyFrom = (files) => readSysfsTopology(new MemorySysroot(files));

export function machineFrom(files, { version = '26.05', parameters, nodeLine } = {}) {
  return machineOf(topologyFrom(files), {
    version: SlurmVersion.parse(version),
    parameters: wordsOf(parameters),
    nodeLine: nodeLine && resolveNodeLine(parseSettings(nodeLine), 'test'),
  });
}

export const machine = (shape, options) => machineFrom(sysfsOf(cpusOf(shape, options)), options);

export const SEEDED = { seed: 20_240_611, numRuns: 200 };

/** Any small regular machine. */
export const anyMachine = fc
  .record({
    sockets: fc.integer({ min: 1, max: 3 }),
    numa: fc.integer({ min: 1, max: 2 }),
    coresPerNode: fc.integer({ min: 1, max: 4 }),
    threads: fc.constantFrom(1, 2, 4),
    order: fc.constantFrom('linear', 'split', 'interleaved'),
  })
  .map(({ sockets, numa, coresPerNode, threads, order }) =>
    machine(`${sockets}x${numa * coresPerNode}x${threads}`, { order, numa }),
  );

export const anySubset = (set) =>
  fc.subarray([...set], { minLength: 1 }).map((some) => IdSet.of(some));
