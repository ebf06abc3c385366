import { groupBy } from '../../base/collections.ts';
import {
  LOCALITY_SOURCES,
  type Gpu,
  type GpuFacts,
  type GpuPart,
  type DeviceReport,
} from './devices.ts';
import { numaIdsOf, type Topology } from './topology.ts';

/** One identity for each PCI address. For each fact, the most trusted source that has it wins. */
export function mergeGpus(topology: Topology, reports: readonly DeviceReport[]) {
  const trust = ({ source }: DeviceReport) => LOCALITY_SOURCES.indexOf(source);
  const claims = reports
    .toSorted((a, b) => trust(a) - trust(b))
    .flatMap(({ source, gpus }) =>
      gpus.map((gpu) => {
        const cpus = gpu.cpus?.intersect(topology.online);
        return { ...gpu, source, cpus: cpus?.isEmpty ? undefined : cpus };
      }),
    );

  const gpus: Gpu[] = [];
  const warnings: string[] = [];
  for (const [pci, own] of groupBy(claims, (claim) => claim.pci ?? '')) {
    if (own.every(({ source }) => source === 'config')) {
      warnings.push(`gpu.locality names ${pci}, which is not a GPU of this node`);
      continue;
    }
    const pick = <Key extends keyof GpuFacts>(key: Key) =>
      own.find((claim) => claim[key] !== undefined)?.[key];
    const [best, ...others] = own.filter((claim) => claim.cpus);
    for (const { source, cpus } of others) {
      if (!best?.cpus || !cpus || best.source === 'config') continue;
      if (numaIdsOf(topology, best.cpus).overlaps(numaIdsOf(topology, cpus))) continue;
      warnings.push(
        `GPU ${pci}: ${best.source} puts it near CPU ${best.cpus}, ${source} near ${cpus}; using ${best.source}`,
      );
    }
    const [vendor, minor] = [pick('vendor'), pick('minor')];
    gpus.push({
      id: pci,
      pci,
      vendor,
      model: pick('model'),
      uuid: pick('uuid'),
      minor,
      file: minor === undefined ? undefined : deviceFile(vendor, minor),
      cardFile: pick('cardFile'),
      pciePath: pick('pciePath'),
      nvmlIndex: pick('nvmlIndex'),
      isPersistent: pick('isPersistent'),
      kfdIds: pick('kfdIds'),
      stacks: pick('stacks'),
      slurmIndices: [],
      cpus: best?.cpus,
      localitySource: best?.source,
      links: pick('links'),
      commonAncestors: pick('commonAncestors'),
      parts: mergeParts(own.flatMap((claim) => claim.parts ?? [])),
    });
  }
  return { gpus: gpus.sort((a, b) => (a.id < b.id ? -1 : 1)), warnings };
}

export function deviceFile(vendor: GpuFacts['vendor'], minor: number): string {
  return vendor === 'nvidia' ? `/dev/nvidia${minor}` : `/dev/dri/renderD${minor}`;
}

function mergeParts(parts: readonly GpuPart[]): GpuPart[] | undefined {
  const same = groupBy(parts, (part) => part.files.join() || part.uuid);
  const merged = [...same.values()].map((views) => views.reduce((a, b) => ({ ...a, ...b })));
  return merged.length === 0 ? undefined : merged;
}
