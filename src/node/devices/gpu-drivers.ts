import { join } from 'node:path';
import type { HardwareSources } from '../linux/hardware.ts';
import type { Kernel } from '../linux/kernel.ts';
import type { Gpu } from '../topology/devices.ts';
import type { DriverAnswer, HeldGpus } from './gpu-reading.ts';
import { readKfdUse } from './kfd-use.ts';
import { NvmlUse } from './nvml-use.ts';
import { usesNvml } from './nvml.ts';

/** Says who uses the jobs' GPUs and how busy they are. One that no driver tells of has no reading. */
export type AskDrivers = (jobs: readonly HeldGpus[]) => Promise<DriverAnswer>;

export function gpuDrivers(kernel: Kernel, sources: () => HardwareSources): AskDrivers {
  const nvml = new NvmlUse(kernel.clock, () => sources().nvml);
  const readFiles = (paths: readonly string[]) =>
    kernel.readInBackground(paths.map((path) => join(sources().sysroot ?? '/', path)));
  // Until discovery has heard from NVML, we do not know which GPUs a question would wake.
  const isNvmls = ({ nvmlIndex }: Gpu) => nvmlIndex !== undefined && usesNvml(sources());
  const isKfds = ({ kfdIds }: Gpu) => kfdIds !== undefined;

  return async (jobs) => {
    const ofNvidia = jobs.map((job) => ({ ...job, gpus: job.gpus.filter(isNvmls) }));
    const { readings, problems } = await nvml.read(ofNvidia);
    const ofAmd = new Set(jobs.flatMap(({ gpus }) => gpus.filter(isKfds)));
    return { readings: [...readings, ...(await readKfdUse(readFiles, [...ofAmd]))], problems };
  };
}
