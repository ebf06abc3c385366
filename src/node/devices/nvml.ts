import { messageOf } from '../../base/problem.ts';
import type { Hardware, HardwareSources } from '../linux/hardware.ts';
import type { DeviceReport } from '../topology/devices.ts';
import { interpretNvml, nvmlStatus, type NvmlReport } from './nvml-report.ts';
import { libraryIn, ProbeTimeout, runProbe } from './probe.ts';

/** NVML describes this machine, so it is not mixed with another's files unless a site says so. */
export function usesNvml({ xml, sysroot, nvml }: HardwareSources): boolean {
  return nvml?.nvml_library !== undefined || (xml === undefined && sysroot === undefined);
}

/** What NVML says of all GPUs. Never rejects. */
export async function askNvml(
  { topology, sys }: Hardware,
  { nvml }: HardwareSources,
): Promise<DeviceReport> {
  try {
    const report = await runProbe(['describe', libraryIn(nvml)], nvml);
    return interpretNvml(report as NvmlReport, sys, topology);
  } catch (error) {
    return nvmlStatus(error instanceof ProbeTimeout ? 'timeout' : 'failed', messageOf(error));
  }
}
