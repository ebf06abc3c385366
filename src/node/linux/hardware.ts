import { stat } from 'node:fs/promises';
import { blaming } from '../../base/problem.ts';
import type { DeviceReport } from '../topology/devices.ts';
import type { Topology } from '../topology/topology.ts';
import { readText } from '../../base/files.ts';
import { readSysfsTopology } from './sysfs-topology.ts';
import { Sysroot } from './sysroot.ts';

/** Where the hardware's description comes from. What is left out is found on this machine. */
export interface HardwareSources {
  readonly sysroot?: string | undefined;
  readonly xml?: string | undefined;
  /** Machine CPUs by PCI address, from the site's configuration. */
  readonly gpuLocality?: Readonly<Record<string, string>> | undefined;
  readonly nvml?: { readonly nvml_library?: string; readonly nvml_timeout?: number } | undefined;
}

export interface Hardware {
  readonly topology: Topology;
  readonly sys: Sysroot;
  /** The devices, where the source is an XML file and so lists them too. */
  readonly inXml?: DeviceReport;
}

export async function discoverHardware({ sysroot, xml }: HardwareSources): Promise<Hardware> {
  const sys = await openSysroot(sysroot);
  if (xml === undefined) return { topology: readSysfsTopology(sys), sys };
  const [text, { parseHwlocXml }] = await Promise.all([
    readText(xml),
    import('../topology/hwloc-xml.ts'),
  ]);
  return { ...blaming(xml, () => parseHwlocXml(text)), sys };
}

/** A folder, or an archive from `affinityctl capture`. */
export async function openSysroot(path: string | undefined): Promise<Sysroot> {
  const file = path === undefined ? undefined : await stat(path).catch(() => undefined);
  if (path === undefined || !file?.isFile()) return new Sysroot(path);
  return (await import('./archive.ts')).openArchive(path);
}
