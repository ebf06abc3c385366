/** What only a node itself can show of its GPUs. A capture keeps it, to get the same verdict. */
import { unlessProblem } from '../../base/problem.ts';
import { PCI_DEVICES } from '../devices/pcie-tree.ts';
import type { Sysroot } from '../linux/sysroot.ts';
import type { DeviceReport } from '../topology/devices.ts';

/** The device files whose presence is kept. Every /dev has null, which tells an empty list from none. */
const KEPT_FILES = /^\/dev\/(null|nvidia\d+|nvidia-caps\/nvidia-cap\d+|dri\/(card|renderD)\d+)$/;
const FOLDERS = ['dev', 'dev/dri', 'dev/nvidia-caps'];
/** A device that does not answer reads as bytes of all ones, none of which is text. */
const NO_ANSWER = '\uFFFD'.repeat(16);

export function readDeviceSigns(sys: Sysroot): DeviceReport {
  return { source: 'sysfs', gpus: [], offTheBus: offTheBus(sys), deviceFiles: deviceFiles(sys) };
}

/** Undefined where the list does not cover such a file. */
export function isAmong(files: ReadonlySet<string> | undefined, file: string): boolean | undefined {
  return KEPT_FILES.test(file) ? files?.has(file) : undefined;
}

/** The files from which `readDeviceSigns` reads the same again. */
export function captureDeviceSigns(sys: Sysroot): (readonly [path: string, text: string])[] {
  return [
    ...[...(deviceFiles(sys) ?? [])].map((file) => [file.slice(1), ''] as const),
    ...offTheBus(sys).map((pci) => [`${PCI_DEVICES}/${pci}/config`, NO_ANSWER] as const),
  ];
}

function deviceFiles(sys: Sysroot): Set<string> | undefined {
  const files = unlessProblem(() =>
    FOLDERS.flatMap((folder) => sys.listIfPresent(folder).map((name) => `/${folder}/${name}`)),
  );
  return files?.includes('/dev/null')
    ? new Set(files.filter((file) => KEPT_FILES.test(file)))
    : undefined;
}

/** The kernel keeps such a device's folder and its ids. Only `config` is read from the device itself. */
function offTheBus(sys: Sysroot): string[] {
  const read = (pci: string, name: string) =>
    unlessProblem(() => sys.readIfPresent(`${PCI_DEVICES}/${pci}/${name}`, String)) ?? '';
  return (unlessProblem(() => sys.listIfPresent(PCI_DEVICES)) ?? []).filter(
    (pci) => /^0x(03|12)/.test(read(pci, 'class')) && read(pci, 'config').startsWith(NO_ANSWER),
  );
}
