// Made-up machines, as the files that a kernel would show for them.
import fc from 'fast-check';
import { groupBy, range } from '../../src/base/collections.ts';
import { readDevices } from '../../src/node/devices/discovery.ts';
import { IdSet } from '../../src/node/ids/id-set.ts';
import { readSysfsTopology } from '../../src/node/linux/sysfs-topology.ts';
import { MemorySysroot } from '../../src/node/linux/sysroot.ts';
import { parseSettings, wordsOf } from '../../src/node/slurm/conf-syntax.ts';
import { gresOfNode } from '../../src/node/slurm/gres-conf.ts';
import { machineOf } from '../../src/node/slurm/machine.ts';
import { resolveNodeLine } from '../../src/node/slurm/node-line.ts';
import { SlurmVersion } from '../../src/node/slurm/version.ts';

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

export const sysrootOf = (files) =>
  new MemorySysroot(new Map(Object.entries(files).map(([path, text]) => [path, String(text)])));

export const topologyFrom = (files) => readSysfsTopology(sysrootOf(files));

const confFile = (path, text) =>
  text === undefined
    ? undefined
    : {
        path,
        lines: text.split('\n').map((line, index) => confLine(line, `${path}:${index + 1}`)),
      };
const confLine = (text, where) => ({ text, where, settings: parseSettings(text) });

export function machineFrom(files, options = {}) {
  const { version = '26.05', parameters, nodeLine, gres, constrainsDevices, gpuLocality } = options;
  const hardware = { topology: topologyFrom(files), sys: sysrootOf(files) };
  const slurm = {
    version: SlurmVersion.parse(version),
    parameters: wordsOf(parameters),
    nodeName: 'n1',
    nodeLine: nodeLine && resolveNodeLine(confLine(nodeLine, 'slurm.conf:1')),
    gres: gres && gresOfNode(confFile('gres.conf', gres).lines, 'n1'),
    files: {
      slurm: confFile('slurm.conf', options.slurmConf),
      gres: confFile('gres.conf', gres),
      cgroup: confFile('cgroup.conf', options.cgroupConf),
    },
    constrainsDevices,
  };
  return machineOf(hardware.topology, slurm, readDevices(hardware, { gpuLocality }));
}

export const pciOf = (index) => `0000:${(0x10 + index).toString(16)}:00.0`;

/** A PCI device near `cpus`, or with no known place. */
export function pciFiles(pci, { code = '0x030200', vendor = '0x10de', device = '0x20b0', cpus }) {
  const folder = `sys/bus/pci/devices/${pci}`;
  return {
    [`${folder}/class`]: code,
    [`${folder}/vendor`]: vendor,
    [`${folder}/device`]: device,
    [`${folder}/numa_node`]: cpus === undefined ? -1 : 0,
    [`${folder}/local_cpulist`]: cpus ?? '0-1023',
  };
}

/** NVIDIA GPUs, each near one of these lists of CPUs. */
export function gpuFiles(gpus, minors = range(gpus.length), models = []) {
  const filesOf = (cpus, index) => ({
    ...pciFiles(pciOf(index), { cpus }),
    [`proc/driver/nvidia/gpus/${pciOf(index)}/information`]: `Model: \t\t ${models[index] ?? 'NVIDIA A100'}\nGPU UUID: \t GPU-${index}abc\nDevice Minor: \t ${minors[index]}\n`,
  });
  return Object.assign({}, ...gpus.map(filesOf));
}

/** AMD's or Intel's GPUs, each near one of these lists of CPUs. `card0` is the console's. */
export function driFiles(vendor, gpus) {
  const ids = {
    amd: { vendor: '0x1002', device: '0x7408' },
    intel: { vendor: '0x8086', device: '0x0bda' },
  };
  const filesOf = (cpus, index) => ({
    ...pciFiles(pciOf(index), { code: '0x038000', ...ids[vendor], cpus }),
    [`sys/bus/pci/devices/${pciOf(index)}/drm/renderD${128 + index}/dev`]: `226:${128 + index}`,
    [`sys/bus/pci/devices/${pciOf(index)}/drm/card${1 + index}/dev`]: `226:${1 + index}`,
  });
  return Object.assign({}, ...gpus.map(filesOf));
}

/** A NIC near `cpus`. A name such as `mlx5_0` makes it a verbs device, with these ports. */
export function nicFiles(
  pci,
  name,
  { cpus, ports = ['4: ACTIVE'], link = 'InfiniBand', ...ids } = {},
) {
  const folder = `sys/bus/pci/devices/${pci}`;
  const files = pciFiles(pci, { code: '0x020000', vendor: '0x15b3', ...ids, cpus });
  if (!name.startsWith('mlx')) return { ...files, [`${folder}/net/${name}/operstate`]: 'up' };
  for (const [index, state] of ports.entries()) {
    files[`${folder}/infiniband/${name}/ports/${index + 1}/state`] = state;
    files[`${folder}/infiniband/${name}/ports/${index + 1}/link_layer`] = link;
  }
  return files;
}

/** A device's place below a host bridge and some bridges, as a capture has it. */
export const pcieFiles = (pci, ...bridges) => ({
  [`sys/devices/${bridges.join('/')}/${pci}/class`]: '',
});

export const filesOf = (shape, options = {}) => ({
  ...sysfsOf(cpusOf(shape, options)),
  ...gpuFiles(options.gpus ?? [], options.minors, options.models),
  ...options.files,
});

export const machine = (shape, options) => machineFrom(filesOf(shape, options), options);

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

/** What amdkfd shows of a two-node machine with these GPUs, which are all linked. */
export function kfdFiles(gpus) {
  const folder = 'sys/class/kfd/kfd/topology/nodes';
  const files = {
    [`${folder}/0/properties`]: 'cpu_cores_count 4',
    [`${folder}/1/properties`]: 'cpu_cores_count 4',
  };
  const parts = gpus.flatMap(({ partitions = 1, ...gpu }, index) =>
    range(partitions).map((part) => ({ ...gpu, part, minor: 128 + index * 8 + part })),
  );
  parts.forEach(({ bus, node, part, minor }, index) => {
    const own = `${folder}/${index + 2}`;
    files[`${own}/properties`] =
      `simd_count 8\nlocation_id ${(bus << 8) | part}\ndomain 0\ndrm_render_minor ${minor}\nunique_id 123456789`;
    files[`${own}/io_links/0/properties`] = `type 2\nnode_to ${node}`;
    for (const other of parts.keys()) {
      files[`${own}/io_links/${other + 1}/properties`] = `type 11\nnode_to ${other + 2}`;
    }
  });
  return files;
}

/** What NVIDIA's driver shows of a GPU's MIG instances, given the first capability of each. */
export function migFiles(minor, capabilities) {
  const entries = Object.entries(capabilities).map(([instance, first]) => ({
    path: `gi${instance}`,
    first,
  }));
  return {
    ...Object.fromEntries(
      entries.map(({ path }) => [
        `proc/driver/nvidia/capabilities/gpu${minor}/mig/${path}/ci0/access`,
        '',
      ]),
    ),
    'proc/driver/nvidia-caps/mig-minors': entries
      .map(
        ({ path, first }) =>
          `gpu${minor}/${path}/access ${first}\ngpu${minor}/${path}/ci0/access ${first + 1}`,
      )
      .join('\n'),
  };
}
