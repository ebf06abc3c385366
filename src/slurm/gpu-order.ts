import { range } from '../collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { AbstractCore, CpuSet } from '../ids/ids.ts';
import { unlessProblem } from '../problem.ts';
import type { Gpu } from '../topology/devices.ts';
import { deviceFile } from '../topology/merge-gpus.ts';
import type { Topology } from '../topology/topology.ts';
import type { GresConf } from './gres-conf.ts';
import type { Numbering } from './numbering.ts';

/**
 * Gives each GPU Slurm's IDX, which need be neither its minor number nor its NVML index. Adds
 * the GPUs that only gres.conf knows, and takes `Cores=` as locality where nothing else tells.
 */
export function placeInSlurm(
  found: readonly Gpu[],
  gres: GresConf,
  topology: Topology,
  numbering: Numbering,
): Gpu[] {
  const gpus = withAssumedFiles(found, gres);
  const order: Gpu[] = gres.autoDetect ? detectedGpus(gpus, gres.autoDetect.mode) : [];
  const listed = new Map<Gpu, Partial<Gpu>>();
  for (const { devices, cores } of gres.gpus) {
    const cpus =
      cores &&
      (pastedMachineIds(topology, numbering, cores) ??
        unlessProblem(() => numbering.cpusOfCores(cores)));
    for (const files of devices) {
      const gpu = gpuWithFiles(gpus, files) ?? knownOnlyByFile(files[0] ?? '');
      if (!gpus.includes(gpu)) gpus.push(gpu);
      if (!gres.autoDetect || !order.includes(gpu)) order.push(gpu);
      if (cpus && !gpu.cpus) listed.set(gpu, { cpus, localitySource: 'gres.conf' });
    }
  }
  return gpus.map((gpu) => ({
    ...gpu,
    ...listed.get(gpu),
    slurmIndices: range(order.length).filter((index) => order[index] === gpu),
  }));
}

export function gpuWithFiles(gpus: readonly Gpu[], files: readonly string[]): Gpu | undefined {
  return gpus.find(({ file, parts = [] }) =>
    [file, ...parts.flatMap((part) => part.files)].some((own) => own && files.includes(own)),
  );
}

/** An XML file has no minor numbers. They follow PCI order on most nodes, so we take that. */
export function withAssumedFiles(gpus: readonly Gpu[], gres?: GresConf): Gpu[] {
  const named = [...new Set(gres?.gpus.flatMap(({ devices }) => devices.map(([file]) => file)))];
  const byNumber = named.sort((a = '', b = '') => a.localeCompare(b, 'en', { numeric: true }));
  return gpus.map((gpu) => {
    const peers = gpus.filter(({ vendor }) => vendor === gpu.vendor);
    if (peers.some(({ file }) => file !== undefined)) return gpu;
    const place = peers.indexOf(gpu);
    const usual = deviceFile(gpu.vendor, gpu.vendor === 'amd' ? 128 + place : place);
    return { ...gpu, file: byNumber.length === gpus.length ? byNumber[gpus.indexOf(gpu)] : usual };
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

/** One entry for each device that AutoDetect finds: whole GPUs in PCI order, then MIG instances. */
export function detectedGpus(gpus: readonly Gpu[], mode: string): Gpu[] {
  const seen = gpus.filter(
    ({ vendor, pci }) => pci !== undefined && vendor === (mode === 'rsmi' ? 'amd' : 'nvidia'),
  );
  const byMinor = seen.toSorted((a, b) => (a.minor ?? 0) - (b.minor ?? 0));
  if (mode === 'nvidia') return byMinor;
  const perPart = (gpu: Gpu) => gpu.parts?.map(() => gpu) ?? [];
  if (mode === 'rsmi') return seen.flatMap((gpu) => (gpu.parts ? perPart(gpu) : [gpu]));
  return [...seen.filter((gpu) => !gpu.parts), ...byMinor.flatMap(perPart)];
}

function knownOnlyByFile(file: string): Gpu {
  const minor = /(?:nvidia|renderD)(\d+)$/.exec(file)?.[1];
  return {
    id: file,
    file,
    vendor: file.includes('/dri/') ? 'amd' : 'nvidia',
    minor: minor === undefined ? undefined : Number(minor),
    localitySource: undefined,
    slurmIndices: [],
  };
}
