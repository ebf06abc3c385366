import { IdSet } from '../ids/id-set.ts';
import type { CpuSet, NumaId } from '../ids/ids.ts';
import type { Sysroot } from '../linux/sysroot.ts';
import { gpuVendor, type GpuFacts, type Nic, type DeviceReport } from '../topology/devices.ts';
import { numaNodesOf, type Topology } from '../topology/topology.ts';

export const PCI_DEVICES = 'sys/bus/pci/devices';

/** GPUs and NICs from /sys. This needs no driver. */
export function readPciDevices(sys: Sysroot, topology: Topology): DeviceReport {
  const gpus: GpuFacts[] = [];
  const nics: Nic[] = [];
  for (const pci of sys.listIfPresent(PCI_DEVICES)) {
    const folder = `${PCI_DEVICES}/${pci}`;
    const id = (name: string) => sys.readIfPresent(`${folder}/${name}`, (t) => t.slice(2, 6)) ?? '';
    const classCode = id('class');
    if (/^(03|12)/.test(classCode)) {
      const vendor = gpuVendor(classCode, id('vendor'), id('device'));
      const [render] = vendor === 'amd' ? sys.numbered(`${folder}/drm`, 'renderD') : [];
      if (vendor) gpus.push({ pci, vendor, minor: render, cpus: nearCpus(sys, folder, topology) });
    } else if (/^(02|0c06)/.test(classCode) && !sys.has(`${folder}/physfn`)) {
      const nic = nicName(sys, folder);
      if (nic) nics.push({ ...nic, pci, cpus: nearCpus(sys, folder, topology) });
    }
  }
  return { source: 'sysfs', gpus, nics };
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

/** A port with no link is of no use to a task. */
function nicName(sys: Sysroot, folder: string): Pick<Nic, 'name' | 'kind'> | undefined {
  const isUp = (file: string) => !/down/i.test(sys.readIfPresent(file, String) ?? '');
  const [adapter] = sys.listIfPresent(`${folder}/infiniband`);
  if (adapter !== undefined) {
    const ports = `${folder}/infiniband/${adapter}/ports`;
    const states = sys.listIfPresent(ports).map((port) => isUp(`${ports}/${port}/state`));
    const usable = states.length === 0 || states.includes(true);
    return usable ? { name: adapter, kind: 'infiniband' } : undefined;
  }
  const name = sys.listIfPresent(`${folder}/net`).find((n) => isUp(`${folder}/net/${n}/operstate`));
  return name === undefined ? undefined : { name, kind: 'ethernet' };
}
