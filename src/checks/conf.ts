import { cyclic, groupBy } from '../collections.ts';
import type { CpuSet } from '../ids/ids.ts';
import { withGeometry, withSettings } from '../slurm/conf-edit.ts';
import { gpuWithFiles, withAssumedFiles } from '../slurm/gpu-order.ts';
import type { Machine } from '../slurm/machine.ts';
import { formatGeometry } from '../slurm/node-line.ts';
import { formatGpuCounts, numberIn } from '../slurm/node-resources.ts';
import type { Gpu } from '../topology/devices.ts';
import {
  checkRegularity,
  intactGeometry,
  safeMemoryMiB,
  totalMemoryMiB,
} from './check-node-line.ts';
import {
  bestMode,
  coresNear,
  modeInUse,
  socketModes,
  widenToSockets,
  type SocketMode,
} from './socket-modes.ts';

export interface ConfWishes {
  /** For a node that slurm.conf does not know yet. */
  readonly name?: string | undefined;
  /** Machine CPUs whose cores jobs shall not get. */
  readonly reserve?: CpuSet | undefined;
}

type GpuLine = Partial<Record<'Type' | 'File' | 'MultipleFiles' | 'Cores' | 'Links', string>>;

export type ProposedConf = ReturnType<typeof proposeConf>;

/** A node line, SlurmdParameters and gres.conf that agree. The site's other keys are kept. */
export function proposeConf(machine: Machine, wishes: ConfWishes) {
  const { slurm, topology } = machine;
  const modes = socketModes(machine);
  const mode = bestMode(modes, modeInUse(slurm.parameters)) ?? cyclic(modes, 0);
  const inMode = { ...machine, numbering: mode.numbering };
  const name = slurm.nodeName ?? wishes.name ?? 'node';
  const records = gpuRecords(machine, mode);

  const old = slurm.nodeLine;
  const oldMemory = old && numberIn(old, 'RealMemory');
  const keepsMemory =
    oldMemory !== undefined && oldMemory <= (totalMemoryMiB(topology) ?? Infinity);
  const types = new Map(
    [...groupBy(records, ({ Type = '' }) => Type)].map(([type, all]) => [type, all.length]),
  );
  const otherGres = (old?.settings.get('gres') ?? '')
    .split(',')
    .filter((entry) => entry && !/^gpu\b/i.test(entry));
  const reserved =
    wishes.reserve && mode.numbering.threadsOf(coresNear(mode.numbering, wishes.reserve));
  const named = old?.settings.has('nodename') ? old.text : `NodeName=${name} ${old?.text ?? ''}`;
  const nodeLine = withSettings(
    withGeometry(named, intactGeometry(inMode) ?? mode.numbering.hardware),
    {
      RealMemory: keepsMemory ? oldMemory : safeMemoryMiB(topology),
      ...(records.length > 0 && { Gres: [formatGpuCounts(types), ...otherGres].join() }),
      ...(reserved && { CoreSpecCount: undefined, CpuSpecList: String(reserved) }),
    },
  );

  const nodes = `NodeName=${old?.settings.get('nodename') ?? name}`;
  const stopsDetection = slurm.gres?.autoDetect && records.length > 0;
  return {
    slurmVersion: String(slurm.version),
    nodeLine,
    slurmdParameters: [...mode.parameters].join(),
    gresConf: [
      ...(stopsDetection ? [`${nodes} AutoDetect=off`] : []),
      ...records.map((record) => withSettings(`${nodes} Name=gpu`, record)),
    ],
    modes: modes.map((other) => ({
      name: other.name,
      counts: formatGeometry(other.numbering.hardware),
      fits: other.objection === undefined,
      chosen: other === mode,
      reason: other.objection,
    })),
    notes: notesOn(machine, mode),
    findings: [checkRegularity(inMode) ?? []].flat(),
  };
}

/** One entry for each GPU, in PCI order. Undefined where no source knows of links. */
export function linksOf(gpu: Gpu, all: readonly Gpu[]): string | undefined {
  if (!gpu.links || all.some(({ parts }) => parts)) return undefined;
  return all.map((other) => (other.id === gpu.id ? -1 : (gpu.links?.[other.id] ?? 0))).join();
}

function gpuRecords({ devices, slurm }: Machine, { numbering }: SocketMode) {
  const real = devices.gpus.filter(({ pci }) => pci !== undefined);
  const gpus = withAssumedFiles(real.length > 0 ? real : devices.gpus);
  const hasLinks = gpus.some(({ links = {} }) => Object.keys(links).length > 0);
  const records = gpus.flatMap((gpu): GpuLine[] => {
    const near = gpu.cpus && coresNear(numbering, gpu.cpus);
    const Cores =
      near?.isEmpty === false
        ? String(widenToSockets(near, numbering.hardware, slurm.version))
        : undefined;
    const known = slurm.gres?.gpus.find(({ devices }) =>
      devices.some((files) => gpuWithFiles([gpu], files)),
    );
    const whole = {
      Type: known?.type,
      File: gpu.file,
      Cores,
      Links: hasLinks ? linksOf(gpu, gpus) : undefined,
    };
    const parts = gpu.parts?.map(({ files, profile }) =>
      gpu.vendor === 'amd'
        ? { Type: known?.type, File: files.join(), Cores }
        : { Type: profile ?? 'mig', MultipleFiles: [gpu.file, ...files].join(), Cores },
    );
    return parts ?? [whole];
  });
  // Slurm wants a type on all of a node's GPUs, or on none.
  const fallback = records.some(({ Type }) => Type) ? 'whole' : undefined;
  return records.map((record) => ({ ...record, Type: record.Type ?? fallback }));
}

function notesOn({ devices, slurm }: Machine, mode: SocketMode): string[] {
  const unplaced = devices.gpus.filter(({ cpus }) => !cpus).map(({ id }) => id);
  return [
    mode.name !== modeInUse(slurm.parameters) &&
      'SlurmdParameters holds for every node, and this changes it: check the other kinds of node too.',
    mode.objection !== undefined &&
      'No mode fits the GPUs exactly, so their cores are widened to whole sockets.',
    devices.gpus.some(({ minor }) => minor === undefined) &&
      'The source has no device numbers, so the files are assumed to follow PCI order.',
    unplaced.length > 0 &&
      `No Cores for ${unplaced.join(', ')}: the place is unknown. gpu.locality in affinityd.toml can tell it.`,
  ].filter((note) => note !== false);
}
