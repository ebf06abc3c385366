import { KFD_NODES } from '../devices/kfd.ts';
import { MIG_MINORS, NVIDIA_CAPABILITIES, NVIDIA_GPUS } from '../devices/nvidia-proc.ts';
import { PCI_DEVICES, PCI_ROOTS, pciePaths } from '../devices/pcie-tree.ts';
import { unlessProblem } from '../../base/problem.ts';
import type { Sysroot } from '../linux/sysroot.ts';
import { captureDeviceSigns } from './device-signs.ts';

const CPUS = 'sys/devices/system/cpu';

/** Nothing else is copied. `*` is any name, and `|` parts names. A pattern says which lines stay. */
const WANTED: readonly (readonly [path: string, lines?: RegExp])[] = [
  [`${CPUS}/online|offline|present|possible`],
  [`${CPUS}/cpu*/online`],
  [`${CPUS}/cpu*/topology/*_id|*_cpus|*_cpus_list|*_siblings|*_siblings_list`],
  [`${CPUS}/cpu*/cache/index*/level|type|size|shared_cpu_map|shared_cpu_list`],
  ['sys/devices/cpu_core|cpu_atom/cpus'],
  ['sys/devices/system/node/node*/cpumap|cpulist|distance'],
  ['sys/devices/system/node/node*/meminfo', /MemTotal/],
  ['proc/cpuinfo', /^(processor|vendor_id|cpu family|model|model name)\s*:|^$/],
  [`${PCI_DEVICES}/*/class|vendor|device|numa_node|local_cpulist|local_cpus`],
  [`${PCI_DEVICES}/*/physfn/class`],
  [`${PCI_DEVICES}/*/drm/renderD*|card*/dev`],
  [`${PCI_DEVICES}/*/cxi/cxi*/uevent`, /^$/],
  [`${PCI_DEVICES}/*/net/*/operstate`],
  [`${PCI_DEVICES}/*/infiniband/*/ports/*/state|link_layer`],
  [`${NVIDIA_GPUS}/*/information`, /^(Model|Bus Location|Device Minor):/],
  [`${NVIDIA_CAPABILITIES}/gpu*/mig/gi*/ci*/access`, /^DeviceFileMinor:/],
  [MIG_MINORS],
  [
    `${KFD_NODES}/*/properties`,
    /^(cpu_cores_count|simd_count|domain|location_id|drm_render_minor) /,
  ],
  [`${KFD_NODES}/*/io_links/*/properties`, /^(type|node_from|node_to|weight) /],
];

/** The files that describe a node, by path, with no serial number, UUID or address in them. */
export function captureFiles(sys: Sysroot): Map<string, string> {
  const files = new Map<string, string>();
  for (const [pattern, keep] of WANTED) {
    for (const path of expand(sys, pattern)) {
      const lines = unlessProblem(() => sys.read(path, (text) => text.split('\n')));
      if (!lines) continue;
      // An interface can be named after its MAC address.
      const anonymous = path.replace(/\/net\/(\w\w)x[0-9a-f]{12}\//, '/net/$10/');
      files.set(anonymous, `${lines.filter((line) => keep?.test(line) ?? true).join('\n')}\n`);
    }
  }
  return new Map([
    ...files,
    ...pcieTree(sys, files),
    ...(files.size > 0 ? captureDeviceSigns(sys) : []),
  ]);
}

/** An archive holds no links, so each device leaves one file where its link leads. */
function pcieTree(sys: Sysroot, files: ReadonlyMap<string, string>): [string, string][] {
  const pathOf = pciePaths(sys);
  return (unlessProblem(() => sys.listIfPresent(PCI_DEVICES)) ?? []).flatMap((pci) => {
    const text = files.get(`${PCI_DEVICES}/${pci}/class`);
    const path = text !== undefined && unlessProblem(() => pathOf(pci));
    return path ? [[[PCI_ROOTS, ...path, pci, 'class'].join('/'), text]] : [];
  });
}

/** The paths that a pattern like those above stands for. It opens only folders. */
export function expand(sys: Sysroot, pattern: string): string[] {
  return pattern.split('/').reduce(
    (folders, part) => {
      const matcher = new RegExp(`^(${part.replaceAll('*', '.*')})$`);
      return folders.flatMap((folder) => {
        const names = part.includes('*')
          ? (unlessProblem(() => sys.list(folder)) ?? [])
          : part.split('|');
        const paths = names
          .filter((name) => matcher.test(name))
          .map((name) => (folder ? `${folder}/${name}` : name));
        return paths.filter((path) => sys.has(path));
      });
    },
    [''],
  );
}
