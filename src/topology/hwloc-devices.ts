import type { CpuSet } from '../ids/ids.ts';
import { gpuVendor, normalisePci, type GpuFacts, type Nic, type DeviceReport } from './devices.ts';
import { cpusOf, infoOf, type Element } from './hwloc-elements.ts';
import { numaNodesOf, type Topology } from './topology.ts';

/** `osdev_type` is a number before format 3, and a set of bits from then on. */
const NIC_TYPES = {
  infiniband: { number: 3, bit: 32 },
  ethernet: { number: 2, bit: 16 },
} as const;

export function devicesInXml(elements: readonly Element[], topology: Topology): DeviceReport {
  const usesBits = elements[0]?.attributes.version?.startsWith('3') ?? false;
  const gpus: GpuFacts[] = [];
  const nics: Nic[] = [];
  for (const element of elements) {
    const { type, pci_busid: busId = '', pci_type: pciType = '' } = element.attributes;
    const pci = type === 'PCIDev' ? normalisePci(busId) : undefined;
    if (pci === undefined) continue;
    const cpus = nearCpus(element, topology);
    const handles = element.children.filter((child) => child.attributes.type === 'OSDev');
    const [, classCode = '', vendorId = '', deviceId = ''] =
      /^(\w{4}) \[(\w{4}):(\w{4})]/.exec(pciType) ?? [];

    const vendor = gpuVendor(classCode, vendorId, deviceId);
    if (vendor) {
      const info = (name: string) => handles.map((h) => infoOf(h, name)).find(Boolean);
      const numberAfter = (prefix: string) => {
        const name = handles.map((h) => h.attributes.name).find((n) => n?.startsWith(prefix));
        const number = Number(name?.slice(prefix.length));
        return Number.isInteger(number) ? number : undefined;
      };
      gpus.push({
        pci,
        vendor,
        cpus,
        model: info('GPUModel'),
        uuid: info('NVIDIAUUID') ?? info('AMDUUID'),
        nvmlIndex: numberAfter('nvml'),
        minor: vendor === 'amd' ? numberAfter('renderD') : undefined,
      });
    }
    const names = (['infiniband', 'ethernet'] as const).flatMap((kind) =>
      handles.flatMap(({ attributes: { name, osdev_type: code } }) => {
        const { number, bit } = NIC_TYPES[kind];
        const matches = usesBits ? (Number(code) & bit) !== 0 : Number(code) === number;
        return matches && name !== undefined ? [{ name, kind }] : [];
      }),
    );
    if (names[0]) nics.push({ ...names[0], pci, cpus });
  }
  return { source: 'hwloc', gpus, nics };
}

/** hwloc hangs a device whose place it does not know from the whole machine. */
function nearCpus(device: Element, topology: Topology): CpuSet | undefined {
  let holder: Element | undefined = device;
  while (holder && holder.attributes.cpuset === undefined) holder = holder.parent;
  const cpus = holder && cpusOf(holder).intersect(topology.online);
  const saysNothing = cpus?.equals(topology.online) && numaNodesOf(topology, cpus).length > 1;
  return saysNothing ? undefined : cpus;
}
