import { IdSet } from '../ids/id-set.ts';
import type { MachineCpu } from '../ids/ids.ts';
import type { Hardware, HardwareSources } from '../linux/hardware.ts';
import { messageOf } from '../../base/problem.ts';
import { normalisePci, type LocalitySource, type DeviceReport } from '../topology/devices.ts';
import { readKfd } from './kfd.ts';
import { readNvidiaDriver } from './nvidia-proc.ts';
import { readPciDevices } from './pci.ts';

/** What every source but NVML says. One that fails costs only its own facts. */
export function readDevices(
  { topology, sys, inXml }: Hardware,
  sources: HardwareSources,
): DeviceReport[] {
  const overrides = Object.entries(sources.gpuLocality ?? {}).map(([pci, cpus]) => ({
    pci: normalisePci(pci),
    cpus: IdSet.parse<MachineCpu>(cpus),
  }));
  const found = inXml
    ? [inXml]
    : [
        attempt('pci', 'sysfs', () => readPciDevices(sys, topology)),
        attempt('nvidia-proc', 'sysfs', () => readNvidiaDriver(sys)),
        attempt('kfd', 'kfd', () => readKfd(sys, topology)),
      ];
  return [{ source: 'config', gpus: overrides }, ...found];
}

function attempt(name: string, source: LocalitySource, read: () => DeviceReport): DeviceReport {
  try {
    return { ...read(), status: { source: name, status: 'ok' } };
  } catch (error) {
    return {
      source,
      gpus: [],
      status: { source: name, status: 'failed', detail: messageOf(error) },
    };
  }
}
