/** AMD's GPUs, from the topology that the amdkfd driver keeps in /sys. */
import { groupBy } from '../../base/collections.ts';
import type { Sysroot } from '../linux/sysroot.ts';
import { unlessProblem } from '../../base/problem.ts';
import type { GpuFacts, DeviceReport } from '../topology/devices.ts';
import { deviceFile } from '../topology/merge-gpus.ts';
import type { Topology } from '../topology/topology.ts';
import { PCI_DEVICES } from './pcie-tree.ts';

export const KFD_NODES = 'sys/class/kfd/kfd/topology/nodes';

const XGMI = '11';

type Properties = ReadonlyMap<string, string>;

export function readKfd(sys: Sysroot, topology: Topology): DeviceReport {
  const nodes = sys.numbered(KFD_NODES, '').map((id) => {
    const properties = readProperties(sys, `${KFD_NODES}/${id}`);
    const folder = `${KFD_NODES}/${id}/io_links`;
    const links = sys.numbered(folder, '').map((link) => readProperties(sys, `${folder}/${link}`));
    const isGpu = Number(properties.get('simd_count')) > 0;
    return { id, properties, links, pci: isGpu ? addressOf(sys, properties) : undefined };
  });
  const peerOf = (link: Properties) => nodes.find(({ id }) => String(id) === link.get('node_to'));

  const gpus = [...groupBy(nodes, (node) => node.pci)].flatMap(([pci, parts]): GpuFacts[] => {
    const [first] = parts;
    if (pci === undefined || !first) return [];
    // KFD lists the NUMA nodes first, under their own numbers.
    const host = first.links
      .map(peerOf)
      .find((n) => Number(n?.properties.get('cpu_cores_count')) > 0);
    const peers = first.links
      .filter((link) => link.get('type') === XGMI)
      .map((l) => peerOf(l)?.pci);
    const minors = parts.map(({ properties }) => Number(properties.get('drm_render_minor')));
    const uniqueId = /^[1-9]\d*$/.exec(first.properties.get('unique_id') ?? '')?.[0];
    const kfdIds = parts.flatMap(({ id }) => gpuIdOf(sys, id) ?? []);
    return [
      {
        pci,
        vendor: 'amd',
        minor: minors[0],
        kfdIds: kfdIds.length === parts.length ? kfdIds : undefined,
        uuid: uniqueId && `GPU-${BigInt(uniqueId).toString(16).padStart(16, '0')}`,
        cpus: topology.numaNodes.find(({ id }) => id === host?.id)?.cpus,
        links: Object.fromEntries(
          peers.flatMap((peer) => (peer && peer !== pci ? [[peer, 1]] : [])),
        ),
        parts:
          minors.length > 1 ? minors.map((m) => ({ files: [deviceFile('amd', m)] })) : undefined,
      },
    ];
  });
  return { source: 'kfd', gpus };
}

/** Empty for a GPU that the reader's device cgroup hides. */
function readProperties(sys: Sysroot, folder: string): Properties {
  const text = unlessProblem(() => sys.read(`${folder}/properties`, String)) ?? '';
  return new Map(
    [...text.matchAll(/^(\w+) (\d+)/gm)].map(([, key = '', value = '']) => [key, value]),
  );
}

function gpuIdOf(sys: Sysroot, node: number): number | undefined {
  return unlessProblem(() => sys.readIfPresent(`${KFD_NODES}/${node}/gpu_id`, Number)) || undefined;
}

/** A partition's number is ORed into the function bits of its GPU's address. */
function addressOf(sys: Sysroot, properties: Properties): string {
  const location = Number(properties.get('location_id'));
  const hex = (value: number, digits: number) => value.toString(16).padStart(digits, '0');
  const domain = hex(Number(properties.get('domain') ?? 0), 4);
  const slot = `${domain}:${hex(location >> 8, 2)}:${hex((location >> 3) & 0x1f, 2)}`;
  const exact = `${slot}.${location & 7}`;
  return sys.has(`${PCI_DEVICES}/${exact}/drm`) ? exact : `${slot}.0`;
}
