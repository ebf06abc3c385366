import type { Sysroot } from '../linux/sysroot.ts';

export const PCI_DEVICES = 'sys/bus/pci/devices';
export const PCI_ROOTS = 'sys/devices';

const HOST_BRIDGE = /^pci[0-9a-f]{4,}:[0-9a-f]{2}$/;
const ADDRESS = /^[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$/;
/** A domain has 256 buses, and each bridge takes one. */
const MAX_DEPTH = 256;

export type PciePaths = (pci: string) => string[] | undefined;

/**
 * Tells the bridges above a device. In /sys, its entry is a link into a tree of folders that
 * mirrors them. A capture has no links, so there that tree is searched.
 */
export function pciePaths(sys: Sysroot): PciePaths {
  let found: Map<string, string[]> | undefined;
  return (pci) => {
    const target = sys.linkTarget(`${PCI_DEVICES}/${pci}`);
    if (target === undefined) return (found ??= searchTree(sys)).get(pci);
    const above = target.split('/').slice(0, -1);
    const path = above.filter((name) => HOST_BRIDGE.test(name) || ADDRESS.test(name));
    return path.length > 0 ? path : undefined;
  };
}

function searchTree(sys: Sysroot): Map<string, string[]> {
  const paths = new Map<string, string[]>();
  const visit = (above: string[]) => {
    for (const name of sys.listIfPresent([PCI_ROOTS, ...above].join('/'))) {
      const isDevice = above.length > 0 && ADDRESS.test(name);
      if (isDevice && paths.has(name)) continue;
      if (isDevice) paths.set(name, above);
      if ((isDevice || HOST_BRIDGE.test(name)) && above.length < MAX_DEPTH) visit([...above, name]);
    }
  };
  visit([]);
  return paths;
}
