import { groupBy } from '../../base/collections.ts';
import { allocatedCpus, gpusOfJob } from '../../jobs/model/observed.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import type { Detector, Wording } from './detector.ts';

interface Split {
  readonly gpus: readonly Gpu[];
  readonly sockets: number;
}

export const gpusSplit: Detector<Split> = {
  code: 'gpus-split',
  detect({ node, job }) {
    const facts = job.base !== undefined && findSplit(node, gpusOfJob(job), allocatedCpus(job));
    return facts ? [{ facts }] : [];
  },
  describe: describeSplit,
};

/** Only where one socket could have held them all, and the job's CPUs too. */
export function findSplit(
  { topology, devices }: Machine,
  own: readonly Gpu[],
  cpus: CpuSet | undefined,
): Split | undefined {
  if (cpus && topology.packages.every(({ size }) => size < cpus.size)) return undefined;
  const socketOf = ({ cpus: near }: Gpu) =>
    topology.packages.findIndex((p) => near && p.contains(near));
  const gpus = [...new Set(own)];
  const sockets = new Set(gpus.map(socketOf));
  if (sockets.size < 2 || sockets.has(-1)) return undefined;
  const room = Math.max(...[...groupBy(devices.gpus, socketOf).values()].map((all) => all.length));
  return gpus.length > room ? undefined : { gpus, sockets: sockets.size };
}

export function describeSplit({ gpus, sockets }: Split): Wording {
  const ids = gpus.map((gpu) => gpu.id).join();
  return {
    severity: 'warning',
    cause: 'split-allocation',
    message: `The ${gpus.length} GPUs (${ids}) are on ${sockets} sockets, though one socket has enough. Traffic between them crosses the sockets' link, unless they are linked directly. Keep asking for ${gpus.length} GPUs as well, or the fix may take that many on every socket.`,
    fix: `--gpus-per-socket=${gpus.length} --sockets-per-node=1`,
    details: { gpus: ids, sockets },
  };
}
