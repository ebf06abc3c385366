import { sum } from '../../base/collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet, MachineCpu, NumaId } from '../ids/ids.ts';
import { sortLogically } from '../topology/logical-order.ts';
import { singleNumaNode } from '../topology/topology.ts';
import type { Core, CoreKind, NumaNode, Topology } from '../topology/topology.ts';
import type { Sysroot } from './sysroot.ts';

const CPUS = 'sys/devices/system/cpu';
const ONLINE_CPUS = `${CPUS}/online`;
const NODES = 'sys/devices/system/node';

const parseList = (text: string): CpuSet => IdSet.parse(text);
const parseMask = (text: string): CpuSet => IdSet.parseMask(text);

export function readSysfsTopology(sys: Sysroot): Topology {
  const online = readOnlineCpus(sys);
  const present = IdSet.of(sys.numbered(CPUS, 'cpu') as MachineCpu[]);
  const level = (name: string) =>
    partition(online, (cpu) => readSetIfPresent(sys, `${CPUS}/cpu${cpu}/topology/${name}`));

  const packages = partition(online, (cpu) => siblings(sys, cpu, 'package_cpus', 'core_siblings'));
  const cores = readCores(sys, online);
  // Where the firmware names no dies, the kernel reports the package, or each CPU alone.
  const dies = level('die_cpus').filter(
    (die) => die.size > 1 && !packages.some((cpus) => cpus.equals(die)),
  );
  const topology = {
    online,
    offline: present.without(online),
    packages,
    dies,
    l3Caches: partition(online, (cpu) => readL3(sys, cpu)),
    cores,
    numaNodes: readNumaNodes(sys, online),
  };
  return sortLogically(
    topology,
    ['cluster_cpus', 'book_siblings', 'drawer_siblings'].flatMap(level),
  );
}

export function readOnlineCpus(sys: Sysroot): CpuSet {
  if (!sys.has(ONLINE_CPUS)) {
    const cpus = (sys.numbered(CPUS, 'cpu') as MachineCpu[]).filter(
      (cpu) => sys.readIfPresent(`${CPUS}/cpu${cpu}/online`, String) !== '0',
    );
    if (cpus.length > 0) return IdSet.of(cpus);
  }
  return sys.read(ONLINE_CPUS, (text) => {
    if (text === '') throw new Error('it names no CPUs');
    return parseList(text);
  });
}

/** Splits the CPUs into the sets that `setOf` gives, asking only for one CPU of each. */
function partition(online: CpuSet, setOf: (cpu: MachineCpu) => CpuSet | undefined): CpuSet[] {
  const sets: CpuSet[] = [];
  let rest = online;
  for (const cpu of online) {
    const set = rest.has(cpu) ? setOf(cpu)?.intersect(rest) : undefined;
    if (!set?.has(cpu)) continue;
    sets.push(set);
    rest = rest.without(set);
  }
  return sets;
}

/** Old kernels have only the mask file; hand-made trees often have only the list. */
function readSetIfPresent(sys: Sysroot, mask: string, list = `${mask}_list`): CpuSet | undefined {
  return sys.readIfPresent(mask, parseMask) ?? sys.readIfPresent(list, parseList);
}

function siblings(sys: Sysroot, cpu: MachineCpu, name: string, oldName: string): CpuSet {
  const folder = `${CPUS}/cpu${cpu}/topology`;
  const set =
    readSetIfPresent(sys, `${folder}/${name}`) ??
    readSetIfPresent(sys, `${folder}/${oldName}`) ??
    sys.read(`${folder}/${oldName}`, parseMask);
  return set.union(IdSet.of([cpu]));
}

function readCores(sys: Sysroot, online: CpuSet): Core[] {
  const coreId = (cpu: MachineCpu) =>
    sys.readIfPresent(`${CPUS}/cpu${cpu}/topology/core_id`, String);
  let computeUnits: boolean | undefined;
  const cores = partition(online, (cpu) => {
    const threads = siblings(sys, cpu, 'core_cpus', 'thread_siblings').intersect(online);
    const idsDiffer = threads.size > 1 && new Set(threads.ids.map(coreId)).size > 1;
    return idsDiffer && (computeUnits ??= hasComputeUnits(sys)) ? IdSet.of([cpu]) : threads;
  });
  const kinds: [CoreKind, CpuSet | undefined][] = [
    ['performance', sys.readIfPresent('sys/devices/cpu_core/cpus', parseList)],
    ['efficiency', sys.readIfPresent('sys/devices/cpu_atom/cpus', parseList)],
  ];
  return cores.map((cpus) => ({ cpus, kind: kinds.find(([, set]) => set?.contains(cpus))?.[0] }));
}

/** AMD's families 15h and 16h list the separate cores of a compute unit as thread siblings. */
function hasComputeUnits(sys: Sysroot): boolean {
  const cpuinfo = sys.read('proc/cpuinfo', String);
  return /^vendor_id\s*: AuthenticAMD/m.test(cpuinfo) && /^cpu family\s*: 2[12]\b/m.test(cpuinfo);
}

function readL3(sys: Sysroot, cpu: MachineCpu): CpuSet | undefined {
  const caches = `${CPUS}/cpu${cpu}/cache`;
  const folder = sys
    .numbered(caches, 'index')
    .map((index) => `${caches}/index${index}`)
    .findLast((cache) => sys.readIfPresent(`${cache}/level`, Number) === 3);
  if (folder === undefined) return undefined;
  const shared = readSetIfPresent(sys, `${folder}/shared_cpu_map`, `${folder}/shared_cpu_list`);
  // Itanium leaves the mask of a core's private cache empty.
  return shared?.isEmpty ? siblings(sys, cpu, 'core_cpus', 'thread_siblings') : shared;
}

function readNumaNodes(sys: Sysroot, online: CpuSet): NumaNode[] {
  const ids = sys.numbered(NODES, 'node') as NumaId[];
  const nodes = ids.map((id) => {
    const folder = `${NODES}/node${id}`;
    const cpus =
      readSetIfPresent(sys, `${folder}/cpumap`, `${folder}/cpulist`) ??
      sys.read(`${folder}/cpumap`, parseMask);
    const row = sys.readIfPresent(`${folder}/distance`, (text) => text.split(/\s+/)) ?? [];
    return {
      id,
      cpus: cpus.intersect(online),
      memoryMiB: sys.readIfPresent(`${folder}/meminfo`, parseMemTotal),
      distances: new Map(
        row.length === ids.length ? ids.map((other, column) => [other, Number(row[column])]) : [],
      ),
    };
  });
  // Broken firmware puts one CPU in several nodes. hwloc then believes none of them.
  const claimed = IdSet.union(nodes.map((node) => node.cpus));
  const disjoint = sum(nodes.map((node) => node.cpus.size)) === claimed.size;
  return disjoint && !claimed.isEmpty ? nodes : [singleNumaNode(online)];
}

function parseMemTotal(meminfo: string): number | undefined {
  const kibibytes = /MemTotal:\s*(\d+)/.exec(meminfo)?.[1];
  return kibibytes === undefined ? undefined : Math.floor(Number(kibibytes) / 1024);
}
