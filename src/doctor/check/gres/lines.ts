/** Spells gres.conf lines, and the GPUs of a node line, from the hardware. */
import { groupBy } from '../../../base/collections.ts';
import { change, type LineEdit } from '../../../node/slurm/conf-draft.ts';
import { withSettings, type Changes } from '../../../node/slurm/conf-edit.ts';
import type { DetectedDevice } from '../../../node/slurm/gpu-detection.ts';
import { compressHosts, Hostlist } from '../../../node/slurm/hostlist.ts';
import type { NodeLine } from '../../../node/slurm/node-line.ts';
import { formatGpuCounts, gresCounts } from '../../../node/slurm/node-resources.ts';
import type { Gpu } from '../../../node/topology/devices.ts';
import type { Subject } from '../conf-fault.ts';
import { coresNear, widenToSockets } from '../socket-modes.ts';

export interface TypedDevice {
  readonly device: DetectedDevice;
  /** '' for none. */
  readonly type: string;
}

/** `peers` are all the GPUs that Slurm will hand out, where the lines are to have Links. */
export function gpuLines(
  { draft, numbering, slurm }: Subject,
  devices: readonly TypedDevice[],
  peers: readonly Gpu[] = [],
): string[] {
  const hasLinks = peers.some(({ links = {} }) => Object.keys(links).length > 0);
  const geometry = slurm.nodeLine ?? numbering.geometry;
  return devices.map(({ device: { gpu, files }, type }) => {
    const near = gpu.cpus && coresNear(numbering, gpu.cpus);
    const cores = near?.isEmpty === false ? widenToSockets(near, geometry, slurm.version) : '';
    return withSettings(draft.ownLine('Name=gpu'), {
      Type: type || undefined,
      [files.length > 1 ? 'MultipleFiles' : 'File']: files.join(),
      Cores: String(cores) || undefined,
      Links: hasLinks ? linksOf(gpu, peers) : undefined,
    });
  });
}

/** One entry for each GPU, in PCI order. Undefined where no source knows of links. */
export function linksOf(gpu: Gpu, all: readonly Gpu[]): string | undefined {
  if (!gpu.links || all.some(({ parts }) => parts)) return undefined;
  return all.map((other) => (other.id === gpu.id ? -1 : (gpu.links?.[other.id] ?? 0))).join();
}

/** Makes a line name these files and no others, in this order. */
export function withFiles(files: readonly string[]): Changes {
  const short = compressHosts(files);
  const File = new Hostlist(short).names().join() === files.join() ? short : files.join();
  return { Files: undefined, MultipleFiles: undefined, Count: undefined, File };
}

/** A type as the node line spells it. */
export function spelling(line: NodeLine | undefined, type: string): string {
  const entries = gresCounts(line?.settings.get('gres'));
  return entries.find((entry) => entry.type.toLowerCase() === type)?.type ?? type;
}

/** The edit that gives the node line one GPU for each of these types. */
export function withGpus(line: NodeLine, types: readonly string[]): LineEdit {
  const groups = [...groupBy(types, (type) => spelling(line, type))];
  return withGres(line, 'gpu', formatGpuCounts(new Map(groups.map(([t, all]) => [t, all.length]))));
}

/** The edit that replaces the entries for one resource, and keeps the others. */
export function withGres(line: NodeLine, name: string, entries: string): LineEdit {
  const old = line.settings.get('gres')?.match(/(?:\([^)]*\)|[^,])+/g) ?? [];
  const others = old.filter((entry) => entry.split(':')[0]?.toLowerCase() !== name);
  const all = name === 'gpu' ? [entries, ...others] : [...others, entries];
  // Without the key, a DEFAULT line might speak for the node.
  return change(line, { Gres: all.filter((entry) => entry !== '').join() || `${name}:0` });
}
