import { range } from '../../base/collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { AbstractCore, CpuSet } from '../ids/ids.ts';
import { unlessProblem } from '../../base/problem.ts';
import type { Gpu, Vendor } from '../topology/devices.ts';
import { deviceFile } from '../topology/merge-gpus.ts';
import type { Topology } from '../topology/topology.ts';
import { placeOf } from './conf-edit.ts';
import { wordsOf } from './conf-syntax.ts';
import { byNumber, detectDevices } from './gpu-detection.ts';
import { fillSlots, gpuWithFiles } from './gpu-slots.ts';
import type { GpuRecord, GresConf } from './gres-conf.ts';
import { gpuCounts } from './node-resources.ts';
import type { Numbering, SlurmView } from './numbering.ts';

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
  const detected = mode === undefined ? [] : detectDevices(gpus, mode, slurm.version);

  const places = new Map<Gpu, Partial<Gpu>>();
  for (const record of gres?.gpus ?? []) {
    const { devices, cores } = record;
    const cpus =
      cores &&
      (pastedMachineIds(topology, numbering, cores) ??
        unlessProblem(() => numbering.cpusOfCores(cores)));
    for (const files of devices) {
      const gpu = gpuWithFiles(gpus, files) ?? knownOnlyByFile(files[0] ?? '', record, mode);
      if (!gpus.includes(gpu)) gpus.push(gpu);
      if (cpus && !gpu.cpus) places.set(gpu, { cpus, localitySource: 'gres.conf' });
    }
  }

  // Detected devices keep their order, and come first.
  const slots = fillSlots(promisedGpus(slurm), gres?.gpus ?? [], detected);
  const order = [
    ...detected.flatMap((one) => (slots.some((slot) => slot.detected === one) ? one.gpu : [])),
    ...slots.flatMap((slot) => (slot.detected ? [] : (gpuWithFiles(gpus, slot.files ?? []) ?? []))),
  ];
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
