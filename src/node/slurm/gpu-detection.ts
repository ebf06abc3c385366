/** What gres.conf's AutoDetect finds on a node. */
import { VENDORS, type Gpu, type Vendor } from '../topology/devices.ts';
import type { SlurmVersion } from './version.ts';

/** A whole GPU, a MIG instance or an AMD partition. */
export interface DetectedDevice {
  readonly gpu: Gpu;
  readonly files: readonly string[];
  /** As Slurm spells it, such as `nvidia_a100_1g.5gb`, or as much of that as we know. */
  readonly name: string | undefined;
  readonly isNameWhole: boolean;
}

/** What each value of AutoDetect looks for, and the first release that has it. */
export const DETECTION_MODES: Partial<Record<string, { vendor?: Vendor; since: string }>> = {
  nvml: { vendor: 'nvidia', since: '19.05' },
  rsmi: { vendor: 'amd', since: '20.02' },
  oneapi: { vendor: 'intel', since: '22.05' },
  nrt: { since: '23.11' },
  nvidia: { vendor: 'nvidia', since: '24.11' },
  full: { since: '26.05' },
};

export function hasMode(version: SlurmVersion, mode: string): boolean {
  const since = Object.hasOwn(DETECTION_MODES, mode) ? DETECTION_MODES[mode]?.since : undefined;
  return since !== undefined && version.atLeast(since);
}

/** Compares file names so that `nvidia2` comes before `nvidia10`. */
export function byNumber(a = '', b = ''): number {
  const padded = (name: string) => name.replace(/\d+/g, (digits) => digits.padStart(10, '0'));
  return Number(padded(a) > padded(b)) - Number(padded(a) < padded(b));
}

/** In Slurm's order: by file name, then by the place that the vendor's library gave each. */
export function detectDevices(
  gpus: readonly Gpu[],
  mode: string,
  version: SlurmVersion,
): DetectedDevice[] {
  const ofVendor = (vendor: Vendor | undefined) =>
    gpus.filter((gpu) => gpu.pci !== undefined && gpu.vendor === vendor);
  const seen =
    mode === 'full'
      ? (VENDORS.map(ofVendor).find((some) => some.length > 0) ?? [])
      : ofVendor(DETECTION_MODES[mode]?.vendor);

  // This mode reads only /proc, so it knows neither of PCI order nor of MIG.
  if (mode === 'nvidia') return seen.map(whole).sort((a, b) => byNumber(a.files[0], b.files[0]));
  return devicesOf(seen, version);
}

/** The whole GPUs and the parts of split ones, in the order that their library gives them. */
export function devicesOf(seen: readonly Gpu[], version: SlurmVersion): DetectedDevice[] {
  const ranked = seen.flatMap((gpu, index) => {
    if (!gpu.parts) return { device: whole(gpu), rank: index };
    if (gpu.vendor === 'amd') {
      return gpu.parts.map(({ files }) => ({ device: { ...whole(gpu), files }, rank: index }));
    }
    return gpu.parts.map(({ files, profile }, place) => {
      const model = whole(gpu).name?.replace(/-.*/, '');
      const name = [model, profile].filter(Boolean).join('_');
      const isNameWhole = model !== undefined && profile !== undefined;
      // Older releases rank a MIG instance by its place on its own GPU, among the whole GPUs.
      const rank = version.atLeast('23.02.7') ? seen.length : place;
      return { device: { gpu, files: [gpu.file ?? '', ...files], name, isNameWhole }, rank };
    });
  });
  return ranked
    .sort((a, b) => a.rank - b.rank || byNumber(a.device.files.join(), b.device.files.join()))
    .map(({ device }) => device);
}

function whole(gpu: Gpu): DetectedDevice {
  const name = gpu.model?.toLowerCase().replaceAll(' ', '_');
  // For the other vendors, Slurm's name comes from a library that we do not ask.
  const isNameWhole = name !== undefined && gpu.vendor === 'nvidia';
  return { gpu, files: [gpu.file ?? ''], name, isNameWhole };
}
