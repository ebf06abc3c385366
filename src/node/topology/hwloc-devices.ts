import type { CpuSet } from '../ids/ids.ts';
import { gpuVendor, kindOfInterface, normalisePci, stacksOf } from './devices.ts';
import type { DeviceReport, GpuFacts, Nic, PciePath } from './devices.ts';
import { cpusOf, infoOf, type Element } from './hwloc-elements.ts';
import { numaNodesOf, type Topology } from './topology.ts';

/** `osdev_type` is a number before format 3, and a set of bits from then on. */
const NIC_TYPES = {
  infiniband: { number: 3, bit: 32 },
  ethernet: { number: 2, bit: 16 },
} as const;

const [PORT_DOWN, PORT_ACTIVE] = ['1', '4'];

export function devicesInXml(elements: readonly Element[], topology: Topology): DeviceReport {
  const usesBits = elements[0]?.attributes.version?.startsWith('3') ?? false;
  const gpus: GpuFacts[] = [];
  const nics: Nic[] = [];
  const hasPci = elements.some(({ attributes }) => attributes.type === 'PCIDev');
  for (const element of elements) {
    const { type, pci_busid: busId = '', pci_type: pciType = '' } = element.attributes;
    const pci = type === 'PCIDev' ? normalisePci(busId) : undefined;
    if (pci === undefined) continue;
    const place = { pci, cpus: nearCpus(element, topology), pciePath: pathOf(element) };
    const handles = element.children.filter((child) => child.attributes.type === 'OSDev');
    const [, classCode = '', vendorId = '', deviceId = ''] =
      /^(\w{4}) \[(\w{4}):(\w{4})]/.exec(pciType) ?? [];

    const vendor = gpuVendor(pci, classCode, vendorId, deviceId);
    if (vendor) {
      const info = (name: string) => handles.map((h) => infoOf(h, name)).find(Boolean);
      const numberAfter = (prefix: string) => {
        const name = handles.map((h) => h.attributes.name).find((n) => n?.startsWith(prefix));
        const number = Number(name?.slice(prefix.length));
        return Number.isInteger(number) ? number : undefined;
      };
      const card = vendor === 'nvidia' ? undefined : numberAfter('card');
      gpus.push({
        ...place,
        vendor,
        stacks: stacksOf(vendor, deviceId),
        model: info('GPUModel'),
        uuid: info('NVIDIAUUID') ?? info('AMDUUID'),
        nvmlIndex: numberAfter('nvml'),
        minor: vendor === 'nvidia' ? undefined : numberAfter('renderD'),
        cardFile: card === undefined ? undefined : `/dev/dri/card${card}`,
      });
    }
    const handleOf = ({ number, bit }: { number: number; bit: number }) =>
      handles.find(({ attributes: { name, osdev_type: code } }) => {
        return (
          name !== undefined && (usesBits ? (Number(code) & bit) !== 0 : Number(code) === number)
        );
      });
    const adapter = handleOf(NIC_TYPES.infiniband);
    const name = (adapter ?? handleOf(NIC_TYPES.ethernet))?.attributes.name;
    if (name === undefined) continue;
    const link = adapter ? linkOf(adapter) : { kind: kindOfInterface(name, vendorId, deviceId) };
    if (link) nics.push({ name, ...link, ...place });
  }
  return { source: 'hwloc', gpus, nics, hasPci };
}

/** Undefined where every port is down. Only InfiniBand gives an active port a LID. */
function linkOf(adapter: Element): Pick<Nic, 'kind' | 'port' | 'isRoce'> | undefined {
  const ports = adapter.children.flatMap(({ attributes: { name = '', value } }) => {
    const number = /^Port(\d+)State$/.exec(name)?.[1];
    return number === undefined ? [] : { port: Number(number), state: value };
  });
  if (ports.length === 0) return { kind: 'infiniband' };
  const up = ports.find(({ state }) => state !== PORT_DOWN);
  if (!up) return undefined;
  const isRoce = up.state === PORT_ACTIVE && Number(infoOf(adapter, `Port${up.port}LID`)) === 0;
  return { kind: 'infiniband', port: up.port, isRoce };
}

/** Undefined where the file was made without bridges. */
function pathOf(device: Element): PciePath | undefined {
  const path: string[] = [];
  for (let above = device.parent; above?.attributes.type === 'Bridge'; above = above.parent) {
    const { pci_busid: busId = '', bridge_pci: buses = '' } = above.attributes;
    const isHost = above.attributes.bridge_type?.startsWith('0');
    path.unshift(
      (isHost ? undefined : normalisePci(busId)) ?? `pci${buses.replace(/\[(\w+).*/, '$1')}`,
    );
  }
  return path.length > 0 ? path : undefined;
}

/** hwloc hangs a device whose place it does not know from the whole machine. */
function nearCpus(device: Element, topology: Topology): CpuSet | undefined {
  let holder: Element | undefined = device;
  while (holder && holder.attributes.cpuset === undefined) holder = holder.parent;
  const cpus = holder && cpusOf(holder).intersect(topology.online);
  const saysNothing = cpus?.equals(topology.online) && numaNodesOf(topology, cpus).length > 1;
  return saysNothing ? undefined : cpus;
}
