import { addon } from '../linux/addon.ts';
import { MAX_FILE_BYTES } from '../../base/files.ts';
import type { Sysroot } from '../linux/sysroot.ts';
import { unlessProblem } from '../../base/problem.ts';
import type { Topology } from '../topology/topology.ts';
import { KFD_NODES } from './kfd.ts';
import { NVIDIA_CAPABILITIES, NVIDIA_GPUS } from './nvidia-proc.ts';
import { PCI_DEVICES } from './pcie-tree.ts';

const NUMA_NODES = 'sys/devices/system/node';

/** What a few cheap files and folders hold. They change when a device comes up or goes. */
export interface Signs {
  /** NVIDIA's driver and its MIG instances. */
  readonly nvidia: string;
  readonly others: string;
}

/** Chooses the files once, and gives the function that reads them off the event loop. */
export function signsOfDevices(sys: Sysroot, topology: Topology): () => Promise<Signs> {
  const below = (folder: string) =>
    (unlessProblem(() => sys.listIfPresent(folder)) ?? []).map((name) => `${folder}/${name}`);
  const migs = below(NVIDIA_CAPABILITIES).map((gpu) => `${gpu}/mig`);
  const nvidia = [NVIDIA_GPUS, NVIDIA_CAPABILITIES, ...migs, ...migs.flatMap(below)];

  const adapters = below(PCI_DEVICES).filter((device) => {
    const code = unlessProblem(() => sys.readIfPresent(`${device}/class`, String)) ?? '';
    return /^0x(02|0c06)/.test(code) && !sys.has(`${device}/physfn`);
  });
  const links = adapters.flatMap((adapter) => [
    `${adapter}/net`,
    `${adapter}/infiniband`,
    ...below(`${adapter}/net`).map((link) => `${link}/operstate`),
    ...below(`${adapter}/infiniband`)
      .flatMap((device) => below(`${device}/ports`))
      .map((port) => `${port}/state`),
  ]);
  const gpuMemory = topology.numaNodes
    .filter(({ cpus }) => cpus.isEmpty)
    .map(({ id }) => `${NUMA_NODES}/node${id}/meminfo`);
  const others = [PCI_DEVICES, KFD_NODES, NUMA_NODES, ...links, ...gpuMemory];

  const paths = [...nvidia, ...others].map((path) => sys.pathOf(path));
  return async () => {
    const answers = await addon().readFiles(paths, MAX_FILE_BYTES);
    const steady = answers.map((answer) => /MemTotal.*/.exec(String(answer)) ?? answer);
    return {
      nvidia: steady.slice(0, nvidia.length).join(),
      others: steady.slice(nvidia.length).join(),
    };
  };
}
