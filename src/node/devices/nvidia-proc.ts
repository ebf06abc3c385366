/** What NVIDIA's driver tells through /proc, with no library and no risk of waking a GPU. */
import type { Sysroot } from '../linux/sysroot.ts';
import {
  normalisePci,
  type GpuFacts,
  type GpuPart,
  type DeviceReport,
} from '../topology/devices.ts';

export const NVIDIA_GPUS = 'proc/driver/nvidia/gpus';
export const NVIDIA_CAPABILITIES = 'proc/driver/nvidia/capabilities';
export const MIG_MINORS = 'proc/driver/nvidia-caps/mig-minors';

export function readNvidiaDriver(sys: Sysroot): DeviceReport {
  const gpus = sys.listIfPresent(NVIDIA_GPUS).flatMap((name): GpuFacts[] => {
    const text = sys.readIfPresent(`${NVIDIA_GPUS}/${name}/information`, String) ?? '';
    const field = (key: string) =>
      new RegExp(`^${key}:[ \\t]*([^\\s?].*)`, 'm').exec(text)?.[1]?.trim();
    const [pci, minor] = [normalisePci(name), Number(field('Device Minor'))];
    if (pci === undefined || !Number.isInteger(minor)) return [];
    const uuid = /^GPU-[\w-]+$/.exec(field('GPU UUID') ?? '')?.[0];
    return [
      { pci, vendor: 'nvidia', model: field('Model'), uuid, minor, parts: migParts(sys, minor) },
    ];
  });
  return { source: 'sysfs', gpus };
}

/** The two files that open one MIG instance. They go by the GPU's minor number, not its index. */
export function migFiles(
  sys: Sysroot,
  minor: number,
  gpuInstance: number,
  computeInstance: number,
) {
  const instance = `gpu${minor}/gi${gpuInstance}`;
  const table = sys.readIfPresent(MIG_MINORS, String) ?? '';
  return [instance, `${instance}/ci${computeInstance}`].flatMap((path) => {
    const number = new RegExp(`^${path}/access (\\d+)`, 'm').exec(table)?.[1];
    return number === undefined ? [] : [`/dev/nvidia-caps/nvidia-cap${number}`];
  });
}

function migParts(sys: Sysroot, minor: number): GpuPart[] {
  const folder = `${NVIDIA_CAPABILITIES}/gpu${minor}/mig`;
  return sys
    .numbered(folder, 'gi')
    .flatMap((gi) =>
      sys
        .numbered(`${folder}/gi${gi}`, 'ci')
        .map((ci) => ({ files: migFiles(sys, minor, gi, ci) })),
    );
}
