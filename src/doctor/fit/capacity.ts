import { range, sum } from '../../base/collections.ts';
import { blaming } from '../../base/problem.ts';
import { placeOf } from '../../node/slurm/conf-edit.ts';
import { wordsOf } from '../../node/slurm/conf-syntax.ts';
import type { GresConf } from '../../node/slurm/gres-conf.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { Geometry, NodeLine } from '../../node/slurm/node-line.ts';
import {
  gresCounts,
  numberIn,
  reservedCores,
  type GresCount,
} from '../../node/slurm/node-resources.ts';
import { socketCores, type SlurmView } from '../../node/slurm/numbering.ts';
import { setting } from '../../node/slurm/slurm-conf.ts';
import { totalMemoryMiB } from '../../node/topology/topology.ts';

/** For GPUs that no line has given a type yet. */
export const ANY_TYPE = '*';

export interface NodeGres extends GresCount {
  /** How many are tied to each socket. The rest are near all of them. */
  readonly bySocket: readonly number[];
}

/** What the controller believes that a node has. What is undefined is not known. */
export interface Capacity extends Geometry {
  readonly line?: NodeLine;
  /** How many of each socket's cores are kept from jobs. */
  readonly reservedCores: readonly number[];
  /** Less `MemSpecLimit`. */
  readonly memoryMiB?: number | undefined;
  readonly reservedMiB?: number;
  readonly diskMiB?: number;
  readonly gres?: readonly NodeGres[] | undefined;
  /** The resources of its line that `GresTypes` lacks, and that no job can have. */
  readonly unlistedGres?: readonly string[];
  /** Whether gres.conf has GPUs for it, and its line has none. */
  readonly hasUndeclaredGpus?: boolean;
}

export function capacityOf(
  line: NodeLine,
  { gres, files }: Pick<SlurmView, 'gres' | 'files'>,
): Capacity {
  const scheduler = setting(files?.slurm?.lines ?? [], 'SchedulerParameters') ?? '';
  const reserved = reservedCores(line, /spec_cores_first/i.test(scheduler));
  const { cpus, sockets, coresPerSocket, threadsPerCore } = line;
  const isGiven = placeOf(line).file === undefined;
  // A dynamic node's slurmd states the memory by itself.
  const memory = numberIn(line, 'RealMemory') ?? (isGiven && files?.slurm ? undefined : 1);
  const reservedMiB = numberIn(line, 'MemSpecLimit') ?? 0;
  const hasGres = line.settings.has('gres') || !isGiven;
  const declared = blaming(`${line.where}: Gres`, () => gresOf(line, gres));
  const types = wordsOf(setting(files?.slurm?.lines ?? [], 'GresTypes'));
  const isListed = ({ name }: NodeGres) => isGiven || types.has(name.toLowerCase());
  return {
    ...{ line, cpus, sockets, coresPerSocket, threadsPerCore },
    reservedCores: socketCores(line).map((cores) => cores.filter((id) => reserved.has(id)).size),
    memoryMiB: memory && Math.max(memory - reservedMiB, 0),
    reservedMiB,
    diskMiB: numberIn(line, 'TmpDisk') ?? 0,
    gres: hasGres ? declared.filter(isListed) : undefined,
    unlistedGres: declared.filter((one) => !isListed(one)).map(({ name }) => name),
    hasUndeclaredGpus: !!gres?.gpus.length && !declared.some(({ name }) => name === 'gpu'),
  };
}

function gresOf(line: NodeLine, conf: GresConf | undefined): NodeGres[] {
  return gresCounts(line.settings.get('gres')).map((entry) => ({
    ...entry,
    bySocket: entry.name === 'gpu' && conf ? gpusBySocket(line, conf, entry.type) : [],
  }));
}

/** Slurm then takes the node to have 1 MiB. */
export function lacksRealMemory({ line, memoryMiB }: Capacity): boolean {
  return memoryMiB !== undefined && line?.settings.has('realmemory') === false;
}

/** For a node that has no line. */
export function capacityOfHardware({ numbering, topology, devices }: Machine): Capacity {
  const { cpus, sockets, coresPerSocket, threadsPerCore } = numbering.geometry;
  const count = sum(devices.gpus.map(({ parts }) => parts?.length ?? 1));
  return {
    ...{ cpus, sockets, coresPerSocket, threadsPerCore },
    reservedCores: [],
    memoryMiB: totalMemoryMiB(topology),
    gres: count === 0 ? undefined : [{ name: 'gpu', type: ANY_TYPE, count, bySocket: [] }],
  };
}

/** A GPU whose cores lie on some of the sockets counts for the first of them. */
function gpusBySocket(node: Geometry, conf: GresConf, wanted: string): number[] {
  const counts = range(node.sockets).map(() => 0);
  for (const { type, cores, devices } of conf.gpus) {
    const sockets = new Set(cores?.ids.map((core) => Math.floor(core / node.coresPerSocket)));
    const [first] = sockets;
    if (first === undefined || first >= node.sockets || sockets.size >= node.sockets) continue;
    if (wanted === '' || wanted === type) counts[first] = (counts[first] ?? 0) + devices.length;
  }
  return counts;
}
