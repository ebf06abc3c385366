import type { CpuSet } from '../ids/ids.ts';

/** Where a device's locality can come from, most trusted first. */
export const LOCALITY_SOURCES = ['config', 'sysfs', 'hwloc', 'kfd', 'nvml', 'gres.conf'] as const;
export type LocalitySource = (typeof LOCALITY_SOURCES)[number];

/** The longest list of GPUs or parts that we read from a user. */
export const MAX_GPUS = 128;

/** In the order in which Slurm's `AutoDetect=full` looks for them. */
export const VENDORS = ['nvidia', 'amd', 'intel'] as const;
export type Vendor = (typeof VENDORS)[number];

/** A slice that is scheduled by itself: a MIG instance or an AMD partition. */
export interface GpuPart {
  /** The device files that only this part has. */
  readonly files: readonly string[];
  readonly uuid?: string | undefined;
  /** Such as `1g.5gb`. */
  readonly profile?: string | undefined;
}

/** The host bridge, such as `pci0000:40`, and then the address of each bridge down to a device. */
export type PciePath = readonly string[];

/** What one source says of one GPU. */
export interface GpuFacts {
  readonly pci?: string | undefined;
  readonly vendor?: Vendor | undefined;
  readonly model?: string | undefined;
  readonly uuid?: string | undefined;
  /** N in /dev/nvidiaN or /dev/dri/renderDN. */
  readonly minor?: number | undefined;
  /** /dev/dri/cardN, by which gres.conf may name it too. */
  readonly cardFile?: string | undefined;
  readonly nvmlIndex?: number | undefined;
  /** Whether NVIDIA's driver keeps it ready while nobody uses it. */
  readonly isPersistent?: boolean | undefined;
  /** The `gpu_id` that AMD's driver has for it, or for each of its partitions. */
  readonly kfdIds?: readonly number[] | undefined;
  /** How many devices Level Zero makes of it by default, where that is more than one. */
  readonly stacks?: number | undefined;
  /** The CPUs near it. Undefined means unknown, which is never "all". */
  readonly cpus?: CpuSet | undefined;
  readonly pciePath?: PciePath | undefined;
  /** Direct NVLink or xGMI links to other GPUs, by PCI address. */
  readonly links?: Readonly<Record<string, number>> | undefined;
  /** The nearest thing that it shares with each other GPU, such as a PCI switch. */
  readonly commonAncestors?: Readonly<Record<string, string>> | undefined;
  readonly parts?: readonly GpuPart[] | undefined;
}

export interface Gpu extends GpuFacts {
  /** Its PCI address, or its device file where only gres.conf knows of it. */
  readonly id: string;
  readonly file: string | undefined;
  readonly localitySource: LocalitySource | undefined;
  /** Slurm's IDX: one for a whole GPU, one for each part of a split one. */
  readonly slurmIndices: readonly number[];
}

export interface Nic {
  readonly name: string;
  readonly pci: string;
  /** `infiniband` is any adapter with a verbs device. */
  readonly kind: 'infiniband' | 'slingshot' | 'ethernet';
  readonly cpus: CpuSet | undefined;
  readonly pciePath?: PciePath | undefined;
  /** The first port of a verbs device that has a link, and whether that link is Ethernet. */
  readonly port?: number | undefined;
  readonly isRoce?: boolean | undefined;
  /** The name that libfabric has for a Slingshot NIC, such as `cxi0`. */
  readonly cxiDevice?: string | undefined;
}

export interface SourceStatus {
  readonly source: string;
  readonly status: 'ok' | 'no-library' | 'no-driver' | 'timeout' | 'degraded' | 'failed';
  readonly detail?: string | undefined;
}

/** What one source has to say. */
export interface DeviceReport {
  readonly source: LocalitySource;
  readonly gpus: readonly GpuFacts[];
  readonly nics?: readonly Nic[];
  readonly status?: SourceStatus;
  /** Whether it lists any PCI device. One that does not cannot tell that there is no GPU. */
  readonly hasPci?: boolean;
  /** The addresses of the GPUs that no longer answer. */
  readonly offTheBus?: readonly string[];
  /** Whether it knows of a lost GPU, which it cannot name and leaves out of `gpus`. */
  readonly hasLostGpu?: boolean;
  /** The GPUs' files that are in /dev. */
  readonly deviceFiles?: ReadonlySet<string> | undefined;
}

export interface Devices {
  /** In PCI order. */
  readonly gpus: readonly Gpu[];
  readonly nics: readonly Nic[];
  readonly sources: readonly SourceStatus[];
  readonly warnings: readonly string[];
  readonly hasPci: boolean;
}

/** `classCode` and the ids are four hexadecimal digits each, in lower case. */
export function gpuVendor(
  pci: string,
  classCode: string,
  vendor: string,
  device: string,
): Vendor | undefined {
  if (!classCode.startsWith('03') && classCode !== '1200') return undefined;
  if (vendor === '10de') return 'nvidia';
  // On bus 0 it is the processor's own graphics.
  if (vendor === '8086') {
    return classCode === '1200' || pci.startsWith('0000:00:') ? undefined : 'intel';
  }
  // The Rage and ES1000 chips that drive servers' consoles have the ids below 0x6000.
  return vendor === '1002' && !/^[45]/.test(device) ? 'amd' : undefined;
}

/** Intel's Data Center GPU Max 1350, 1450 and 1550 have two stacks, and its other GPUs have one. */
export function stacksOf(vendor: Vendor, device: string): number | undefined {
  return vendor === 'intel' && /^0b(d[045678]|69)$/.test(device) ? 2 : undefined;
}

/** Of a NIC with no verbs device: Slingshot looks like Ethernet, but for its chip and its name. */
export function kindOfInterface(name: string, vendor: string, device: string): Nic['kind'] {
  const isCassini = ['17db:0501', '1590:0371'].includes(`${vendor}:${device}`);
  return isCassini || /^hs[ni]\d/.test(name) ? 'slingshot' : 'ethernet';
}

/** Spells an address as /sys does. NVML has eight digits of domain, and people often give none. */
export function normalisePci(text: string): string | undefined {
  const match = /^(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$/.exec(
    text.trim().toLowerCase(),
  );
  if (!match) return undefined;
  return `${parseInt(match[1] ?? '0', 16)
    .toString(16)
    .padStart(4, '0')}:${match[2] ?? ''}`;
}

export function gpuAtSlurmIndex({ gpus }: Devices, index: number): Gpu | undefined {
  return gpus.find((gpu) => gpu.slurmIndices.includes(index));
}

export function gpuWithUuid({ gpus }: Devices, uuid: string): Gpu | undefined {
  return gpus.find((gpu) => [gpu, ...(gpu.parts ?? [])].some((own) => own.uuid?.startsWith(uuid)));
}

/** No NVML on a node with no NVIDIA GPU is as it should be. */
export function isExpected(
  { status }: SourceStatus,
  gpus: readonly Pick<GpuFacts, 'vendor'>[],
): boolean {
  const isAbsent = status === 'no-library' || status === 'no-driver';
  return isAbsent ? !gpus.some(({ vendor }) => vendor === 'nvidia') : status === 'ok';
}
