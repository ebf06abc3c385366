import { range } from '../collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { AbstractCore, CpuSet } from '../ids/ids.ts';
import { unlessProblem } from '../problem.ts';
import type { Gpu, Vendor } from '../topology/devices.ts';
import { deviceFile } from '../topology/merge-gpus.ts';
import type { Topology } from '../topology/topology.ts';
import { placeOf } from './conf-edit.ts';
import { wordsOf } from './conf-syntax.ts';
import { byNumber, detectDevices, type DetectedDevice } from './gpu-detection.ts';
import type { GpuRecord, GresConf } from './gres-conf.ts';
import { gpuCounts } from './node-resources.ts';
import type { Numbering, SlurmView } from './numbering.ts';

/** One of the GPUs that the node line promises. gres.conf may or may not say which it is. */
interface Slot {
  readonly type: string;
  readonly gpu?: Gpu;
  readonly files?: readonly string[];
}

/**
 * Gives each GPU Slurm's IDX, which need be neither its minor number nor its NVML index. Adds
 * the GPUs that only gres.conf knows, and takes `Cores=` as locality where nothing else tells.
 */
export function placeInSlurm(
  found: readonly Gpu[],
  slurm: SlurmView,
  topology: Topology,
  numbering: Numbering,
): readonly Gpu[] {
  const { gres } = slurm;
  const mode = gres?.autoDetect?.mode ?? (detectsUnasked(slurm) ? 'full' : undefined);
  if (!gres && mode === undefined) return found;
  const gpus = withAssumedFiles(found, gres);
  const detected = mode === undefined ? undefined : detectDevices(gpus, mode, slurm.version);

  const listed: Slot[] = [];
  const places = new Map<Gpu, Partial<Gpu>>();
  for (const record of gres?.gpus ?? []) {
    const { devices, cores, type = '' } = record;
    const cpus =
      cores &&
      (pastedMachineIds(topology, numbering, cores) ??
        unlessProblem(() => numbering.cpusOfCores(cores)));
    for (const files of devices) {
      const gpu = gpuWithFiles(gpus, files) ?? knownOnlyByFile(files[0] ?? '', record, mode);
      if (!gpus.includes(gpu)) gpus.push(gpu);
      listed.push({ type: type.toLowerCase(), gpu, files });
      if (cpus && !gpu.cpus) places.set(gpu, { cpus, localitySource: 'gres.conf' });
    }
  }

  const slots = slotsOf(slurm, listed, detected?.length ?? 0);
  const order = detected ? fillSlots(slots, detected) : slots.flatMap(({ gpu }) => gpu ?? []);
  return gpus.map((gpu) => ({
    ...gpu,
    ...places.get(gpu),
    slurmIndices: range(order.length).filter((index) => order[index] === gpu),
  }));
}

/** A dynamic node can have GPUs that no file names, and then slurmd has found them by itself. */
function detectsUnasked({ gres, nodeLine, files }: SlurmView): boolean {
  if (gres?.gpus.length) return false;
  if (!nodeLine) return files?.slurm !== undefined;
  const isDynamic = files?.slurm !== undefined && placeOf(nodeLine).file === undefined;
  return isDynamic || promisedGpus({ nodeLine }).size > 0;
}

function promisedGpus({ nodeLine }: Pick<SlurmView, 'nodeLine'>): Map<string, number> {
  return (
    unlessProblem(() => gpuCounts(nodeLine?.settings.get('gres') ?? '')) ??
    new Map<string, number>()
  );
}

/**
 * Slurm goes through the node line's types, and takes for each as many of gres.conf's devices as
 * the line counts. Where we have no such line, we take it to count all of them.
 */
function slotsOf(slurm: SlurmView, listed: readonly Slot[], detected: number): Slot[] {
  const promised = promisedGpus(slurm);
  if (promised.size === 0) return [...listed, ...range(detected).map(() => ({ type: '' }))];
  return [...promised].flatMap(([type, count]) => {
    const own = listed.filter((slot) => type === '' || slot.type === type).slice(0, count);
    return [...own, ...range(Math.min(count - own.length, detected)).map(() => ({ type }))];
  });
}

/** Under AutoDetect, a device that fills no slot is dropped. The rest keep their order. */
function fillSlots(slots: readonly Slot[], detected: readonly DetectedDevice[]): Gpu[] {
  const free = new Set(detected.toSorted((a, b) => byNumber(a.files.join(), b.files.join())));
  const take = (fits: (device: DetectedDevice) => boolean) => {
    const device = [...free].find(fits);
    return device !== undefined && free.delete(device);
  };
  const undetected: Gpu[] = [];
  for (const { gpu, files } of slots) {
    if (!gpu || !files) continue;
    const isNamed = (device: DetectedDevice) => device.files.at(-1) === files.at(-1);
    if (!take(isNamed) && !take((device) => device.gpu === gpu)) undetected.push(gpu);
  }
  // A type is any part of a device's name, so the longest chooses first. We may not know a name.
  const open = slots.filter(({ gpu }) => !gpu).sort((a, b) => b.type.length - a.type.length);
  for (const { type } of open) {
    if (!take(({ name = '' }) => name.includes(type))) take(({ isNameWhole }) => !isNameWhole);
  }
  return [...detected.filter((device) => !free.has(device)).map(({ gpu }) => gpu), ...undetected];
}

export function gpuWithFiles(gpus: readonly Gpu[], files: readonly string[]): Gpu | undefined {
  return gpus.find(({ file, cardFile, parts = [] }) =>
    [file, cardFile, ...parts.flatMap((part) => part.files)].some(
      (own) => own && files.includes(own),
    ),
  );
}

/** An XML file has no minor numbers. They follow PCI order on most nodes, so we take that. */
export function withAssumedFiles(gpus: readonly Gpu[], gres?: GresConf): Gpu[] {
  const named = [...new Set(gres?.gpus.flatMap(({ devices }) => devices.map(([file]) => file)))];
  named.sort(byNumber);
  return gpus.map((gpu) => {
    const peers = gpus.filter(({ vendor }) => vendor === gpu.vendor);
    if (peers.some(({ file }) => file !== undefined)) return gpu;
    const place = peers.indexOf(gpu);
    const usual = deviceFile(gpu.vendor, gpu.vendor === 'nvidia' ? place : 128 + place);
    return { ...gpu, file: named.length === gpus.length ? named[gpus.indexOf(gpu)] : usual };
  });
}

/**
 * The CPUs that were meant, where a `Cores=` list is a paste of the kernel's numbers: those of
 * `near` if the GPU's place is known, else of some package or NUMA node.
 */
export function pastedMachineIds(
  topology: Topology,
  numbering: Numbering,
  cores: IdSet<AbstractCore>,
  near?: CpuSet,
): CpuSet | undefined {
  const domains = [...topology.packages, ...topology.numaNodes.map((node) => node.cpus)];
  const asCores = (cpus: CpuSet) => numbering.coresOf(numbering.toAbstract(cpus));
  if (!near && domains.some((cpus) => asCores(cpus).equals(cores))) return undefined;
  const asCpus: CpuSet = IdSet.parse(String(cores));
  // People paste all threads, or only the first of each core.
  return (near ? [near, ...domains.filter((cpus) => cpus.contains(near))] : domains).find(
    (cpus) => cpus.contains(asCpus) && asCores(cpus).equals(asCores(asCpus)),
  );
}

function knownOnlyByFile(file: string, { line }: GpuRecord, mode: string | undefined): Gpu {
  const minor = /(?:nvidia|renderD)(\d+)$/.exec(file)?.[1];
  const flags = wordsOf(line.settings.get('flags'));
  // AMD's and Intel's files look alike.
  const isIntel = mode === 'oneapi' || (flags.has('intel_gpu_env') && !flags.has('amd_gpu_env'));
  const ofDri: Vendor = isIntel ? 'intel' : 'amd';
  return {
    id: file,
    file,
    vendor: file.includes('/dri/') ? ofDri : 'nvidia',
    minor: minor === undefined ? undefined : Number(minor),
    localitySource: undefined,
    slurmIndices: [],
  };
}
