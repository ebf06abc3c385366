/** Which devices stand behind the GPUs that a node line promises. */
import { range } from '../../base/collections.ts';
import type { Gpu } from '../topology/devices.ts';
import { byNumber, type DetectedDevice } from './gpu-detection.ts';
import type { GpuRecord } from './gres-conf.ts';

/** One GPU that Slurm hands out. gres.conf names it, AutoDetect finds it, or both. */
export interface Slot {
  /** In lower case, and '' where the node line gives none. */
  readonly type: string;
  readonly record?: GpuRecord;
  readonly files?: readonly string[];
  readonly detected?: DetectedDevice | undefined;
}

/**
 * Slurm goes through the node line's types, and takes for each as many of gres.conf's devices as
 * the line counts. AutoDetect supplies the rest. With no counts, we take all devices to be meant.
 */
export function fillSlots(
  promised: ReadonlyMap<string, number>,
  records: readonly GpuRecord[],
  detected: readonly DetectedDevice[],
): Slot[] {
  const listed = records.flatMap((record) => record.devices.map((files) => ({ record, files })));
  const open = (type: string, amount: number) => range(amount).map((): Slot => ({ type }));
  const slots: Slot[] = [...promised].flatMap(([type, count]) => {
    const own = listed.filter(({ record }) => type === '' || record.type?.toLowerCase() === type);
    const named = own.slice(0, count).map((device) => ({ type, ...device }));
    return [...named, ...open(type, Math.min(count - named.length, detected.length))];
  });
  if (promised.size === 0) {
    slots.push(...listed.map((device) => ({ type: '', ...device })), ...open('', detected.length));
  }

  const free = new Set(detected.toSorted((a, b) => byNumber(a.files.join(), b.files.join())));
  const take = (fits: (device: DetectedDevice) => boolean) => {
    const device = [...free].find(fits);
    if (device) free.delete(device);
    return device;
  };
  const named = slots.flatMap(({ files, ...slot }) => {
    if (!files) return [];
    const device =
      take((one) => one.files.at(-1) === files.at(-1)) ?? take(({ gpu }) => hasFiles(gpu, files));
    return { ...slot, files, detected: device };
  });
  // A type is any part of a device's name, so the longest chooses first. We may not know a name.
  const found = slots
    .filter(({ files }) => !files)
    .sort((a, b) => b.type.length - a.type.length)
    .flatMap(({ type }) => {
      const device =
        take(({ name = '' }) => name.includes(type)) ?? take(({ isNameWhole }) => !isNameWhole);
      return device ? { type, detected: device } : [];
    });
  return [...named, ...found];
}

export function gpuWithFiles(gpus: readonly Gpu[], files: readonly string[]): Gpu | undefined {
  return gpus.find((gpu) => hasFiles(gpu, files));
}

function hasFiles({ file, cardFile, parts = [] }: Gpu, files: readonly string[]): boolean {
  const own = [file, cardFile, ...parts.flatMap((part) => part.files)];
  return own.some((one) => one !== undefined && files.includes(one));
}
