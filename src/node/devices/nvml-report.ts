import { groupBy } from '../../base/collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet, NumaSet } from '../ids/ids.ts';
import type { Sysroot } from '../linux/sysroot.ts';
import {
  normalisePci,
  type GpuFacts,
  type DeviceReport,
  type SourceStatus,
} from '../topology/devices.ts';
import type { Topology } from '../topology/topology.ts';
import { migFiles } from './nvidia-proc.ts';

/** What `affinity-gpu-probe describe` answers. A field is absent where its call failed. */
export interface NvmlReport {
  readonly loadError?: string;
  readonly result?: number;
  /** By NVML index. */
  readonly gpus?: readonly NvmlGpu[];
}

interface NvmlGpu {
  readonly result: number;
  readonly pci?: string;
  readonly name?: string;
  readonly uuid?: string;
  readonly minor?: number;
  readonly persistence?: number;
  readonly cpuMask?: string;
  readonly memoryMask?: string;
  /** The PCI address at the far end of each active NVLink. */
  readonly linkEnds?: readonly string[];
  readonly ancestors?: readonly number[];
  readonly migs?: readonly {
    readonly name?: string;
    readonly uuid?: string;
    readonly gpuInstance?: number;
    readonly computeInstance?: number;
  }[];
}

const GPU_IS_LOST = 15;
const NO_DRIVER = 9;
const ERRORS: Partial<Record<number, string>> = {
  4: 'no permission',
  6: 'the driver does not know it',
  [NO_DRIVER]: 'the driver is not loaded',
  13: 'the library lacks a function',
  [GPU_IS_LOST]: 'the GPU is lost',
  16: 'the GPU needs a reset',
  17: 'access is blocked by the system',
  18: 'the library and the driver differ in version',
};
const ANCESTORS: Partial<Record<number, string>> = {
  0: 'board',
  10: 'switch',
  20: 'switches',
  30: 'host-bridge',
  40: 'numa-node',
  50: 'system',
};

export function nvmlStatus(status: SourceStatus['status'], detail?: string): DeviceReport {
  return { source: 'nvml', gpus: [], status: { source: 'nvml', status, detail } };
}

export function interpretNvml(report: NvmlReport, sys: Sysroot, topology: Topology): DeviceReport {
  const { loadError, result = 0, gpus } = report;
  if (loadError !== undefined) return nvmlStatus('no-library', loadError);
  if (!gpus) {
    return nvmlStatus(result === NO_DRIVER ? 'no-driver' : 'failed', describeResult(result));
  }

  const addresses = gpus.map(({ pci }) => normalisePci(pci ?? ''));
  const facts = gpus.flatMap((gpu, nvmlIndex): GpuFacts[] => {
    const { name: model, uuid, minor, linkEnds = [], ancestors = [], migs = [] } = gpu;
    const pci = addresses[nvmlIndex];
    if (pci === undefined) return [];
    // Links that end at a switch do not count, as in Slurm.
    const peers = linkEnds.map(normalisePci).filter((end) => end && addresses.includes(end));
    const links = [...groupBy(peers, String)].map(([peer, same]) => [peer, same.length] as const);
    const shared = addresses.flatMap((other, index) => {
      const level = ANCESTORS[ancestors[index] ?? -1];
      return other && level ? [[other, level] as const] : [];
    });
    const parts = migs.map(({ name, uuid, gpuInstance = -1, computeInstance = -1 }) => ({
      files: migFiles(sys, minor ?? -1, gpuInstance, computeInstance),
      uuid,
      profile: /MIG (\S+)$/.exec(name ?? '')?.[1],
    }));
    return [
      {
        pci,
        vendor: 'nvidia',
        model,
        uuid,
        minor,
        nvmlIndex,
        isPersistent: gpu.persistence === undefined ? undefined : gpu.persistence !== 0,
        parts,
        cpus: nearCpus(gpu, topology),
        links: Object.fromEntries(links),
        commonAncestors: Object.fromEntries(shared),
      },
    ];
  });
  const lost = gpus.flatMap(({ result }, i) =>
    result === 0 ? [] : `GPU ${i}: ${describeResult(result)}`,
  );
  const status = lost.length === 0 ? nvmlStatus('ok') : nvmlStatus('degraded', lost.join('; '));
  return { ...status, gpus: facts, hasLostGpu: gpus.some(({ result }) => result === GPU_IS_LOST) };
}

/** The CPU mask is cut down to what we may use, so we take all of each NUMA node that it touches. */
function nearCpus({ cpuMask = '0', memoryMask = '0' }: NvmlGpu, topology: Topology) {
  const [cpus, memory]: [CpuSet, NumaSet] = [IdSet.parseMask(cpuMask), IdSet.parseMask(memoryMask)];
  const nodes = topology.numaNodes.filter((node) => !node.cpus.isEmpty);
  const near = nodes.filter((node) =>
    cpus.isEmpty ? memory.has(node.id) : node.cpus.overlaps(cpus),
  );
  const saysNothing = near.length === nodes.length && nodes.length > 1;
  return saysNothing ? undefined : IdSet.union(near.map((node) => node.cpus));
}

export function describeResult(result: number): string {
  return ERRORS[result] ?? `NVML error ${result}`;
}
