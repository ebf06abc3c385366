import { IdSet } from '../ids/id-set.ts';
import type { CpuSet, NumaId } from '../ids/ids.ts';
import type { Sysroot } from '../linux/sysroot.ts';
import { gpuVendor, kindOfInterface, stacksOf } from '../topology/devices.ts';
import type { DeviceReport, GpuFacts, Nic } from '../topology/devices.ts';
import { numaNodesOf, type Topology } from '../topology/topology.ts';
import { PCI_DEVICES, pciePaths } from './pcie-tree.ts';

/** GPUs and NICs from /sys. This needs no driver. */
export function readPciDevices(sys: Sysroot, topology: Topology): DeviceReport {
  const gpus: GpuFacts[] = [];
  const nics: Nic[] = [];
  const pathOf = pciePaths(sys);
  const addresses = sys.listIfPresent(PCI_DEVICES);
  for (const pci of addresses) {
    const folder = `${PCI_DEVICES}/${pci}`;
    const id = (name: string) => sys.readIfPresent(`${folder}/${name}`, (t) => t.slice(2, 6)) ?? '';
    const place = () => ({ pci, cpus: nearCpus(sys, folder, topology), pciePath: pathOf(pci) });
    const classCode = id('class');
    if (/^(03|12)/.test(classCode)) {
      const vendor = gpuVendor(pci, classCode, id('vendor'), id('device'));
      if (vendor) {
        const files = vendor === 'nvidia' ? {} : drmFiles(sys, folder);
        gpus.push({ ...place(), vendor, stacks: stacksOf(vendor, id('device')), ...files });
      }
    } else if (/^(02|0c06)/.test(classCode) && !sys.has(`${folder}/physfn`)) {
      const [adapter] = sys.listIfPresent(`${folder}/infiniband`);
      const nic =
        adapter === undefined
          ? networkInterface(sys, folder, id('vendor'), id('device'))
          : verbsDevice(sys, folder, adapter);
      if (nic) nics.push({ ...nic, ...place() });
    }
  }
  return { source: 'sysfs', gpus, nics, hasPci: addresses.length > 0 };
}

function drmFiles(sys: Sysroot, folder: string): GpuFacts {
  const [minor] = sys.numbered(`${folder}/drm`, 'renderD');
  const [card] = sys.numbered(`${folder}/drm`, 'card');
  return { minor, cardFile: card === undefined ? undefined : `/dev/dri/card${card}` };
}

/** Where the firmware is silent, the kernel says node -1 and lists every CPU. */
function nearCpus(sys: Sysroot, folder: string, topology: Topology): CpuSet | undefined {
  if (numaNodesOf(topology, topology.online).length === 1) return topology.online;
  const node = sys.readIfPresent(`${folder}/numa_node`, Number) as NumaId | undefined;
  if (node !== undefined && node < 0) return undefined;
  const cpus =
    sys.readIfPresent(`${folder}/local_cpulist`, (text): CpuSet => IdSet.parse(text)) ??
    sys.readIfPresent(`${folder}/local_cpus`, (text): CpuSet => IdSet.parseMask(text)) ??
    topology.numaNodes.find(({ id }) => id === node)?.cpus;
  return cpus?.contains(topology.online) ? undefined : cpus?.intersect(topology.online);
}

type NamedNic = Omit<Nic, 'pci' | 'cpus'>;

/** A port with no link is of no use to a task. */
function isUp(sys: Sysroot, stateFile: string): boolean {
  return !/down/i.test(sys.readIfPresent(stateFile, String) ?? '');
}

function verbsDevice(sys: Sysroot, folder: string, name: string): NamedNic | undefined {
  const ports = `${folder}/infiniband/${name}/ports`;
  const all = sys.numbered(ports, '');
  if (all.length === 0) return { name, kind: 'infiniband' };
  const port = all.find((number) => isUp(sys, `${ports}/${number}/state`));
  if (port === undefined) return undefined;
  const isRoce = sys.readIfPresent(`${ports}/${port}/link_layer`, (text) => text === 'Ethernet');
  return { name, kind: 'infiniband', port, isRoce };
}

function networkInterface(
  sys: Sysroot,
  folder: string,
  vendor: string,
  device: string,
): NamedNic | undefined {
  const name = sys
    .listIfPresent(`${folder}/net`)
    .find((n) => isUp(sys, `${folder}/net/${n}/operstate`));
  if (name === undefined) return undefined;
  const [cxiDevice] = sys.listIfPresent(`${folder}/cxi`);
  return { name, kind: cxiDevice ? 'slingshot' : kindOfInterface(name, vendor, device), cxiDevice };
}
