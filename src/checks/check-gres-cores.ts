import { groupBy } from '../collections.ts';
import type { Finding } from '../findings/finding.ts';
import { placeOf, withSettings } from '../slurm/conf-edit.ts';
import type { ConfLine } from '../slurm/conf-syntax.ts';
import { detectDevices } from '../slurm/gpu-detection.ts';
import { gpuWithFiles, pastedMachineIds } from '../slurm/gpu-order.ts';
import type { GpuRecord, GresConf } from '../slurm/gres-conf.ts';
import type { Machine } from '../slurm/machine.ts';
import { coreCount, type Geometry } from '../slurm/node-line.ts';
import { SlurmVersion } from '../slurm/version.ts';
import { proposeConf } from './conf.ts';
import { coresNear, keepsToSockets, widenToSockets, type Cores } from './socket-modes.ts';

const INVALID = 'Slurm marks the node invalid.';
const WHOLE_SOCKETS = SlurmVersion.parse('24.11');

/** Checks each GPU's cores, written or detected, against its real place and the release's rule. */
export function checkGresCores(machine: Machine, gres: GresConf): Finding[] {
  const written = gres.gpus.flatMap((record) => checkRecord(machine, gres, record) ?? []);
  const detected =
    written.length === 0 && gres.autoDetect && checkDetected(machine, gres.autoDetect);
  return detected ? [detected] : written;
}

/** The controller judges by the node line, whatever slurmd makes of it. */
function geometryOf({ slurm, numbering }: Machine): Geometry {
  return slurm.nodeLine ?? numbering.geometry;
}

function checkRecord(machine: Machine, gres: GresConf, record: GpuRecord): Finding | undefined {
  const { topology, numbering, slurm, devices } = machine;
  const { cores, line } = record;
  if (!cores) return undefined;
  const geometry = geometryOf(machine);
  const gpus = record.devices.map((files) => {
    const gpu = gpuWithFiles(devices.gpus, files);
    const cpus = gpu?.localitySource === 'gres.conf' ? undefined : gpu?.cpus;
    return { files, cpus, near: cpus && coresNear(numbering, cpus) };
  });
  const misplaced = gpus.find(({ near }) => near && !isRightFor(cores, near, geometry, gres));
  const isKnown = gpus.some(({ near }) => near);
  const pasted =
    isKnown && !misplaced
      ? undefined
      : pastedMachineIds(topology, numbering, cores, misplaced?.cpus);
  const beyond = cores.filter((core) => core >= coreCount(geometry));
  const splits = !keepsToSockets(cores, geometry, slurm.version);
  if (!misplaced && !pasted && beyond.isEmpty && !splits) return undefined;

  const meant = pasted ? coresNear(numbering, pasted) : cores.without(beyond);
  const rightCores = ({ near }: (typeof gpus)[number]) => {
    const right = near ?? meant;
    return right.isEmpty ? '' : String(widenToSockets(right, geometry, slurm.version));
  };
  const groups = [...groupBy(gpus, rightCores)];
  const fix = groups.map(([right, own]) =>
    correctedLine(
      line,
      right,
      groups.length > 1 ? own.map(({ files }) => files.join()) : undefined,
    ),
  );
  // Older releases check the ids only against the number of CPUs.
  const isTooHigh = beyond.ids.some((id) => id >= geometry.cpus || slurm.version.atLeast('24.11'));
  const nodeInvalid = splits || isTooHigh || (gres.autoDetect !== undefined && isKnown);
  const consequence = nodeInvalid
    ? INVALID
    : 'Slurm accepts it, and puts jobs on the wrong socket.';
  const base = {
    severity: 'error',
    ...placeOf(line),
    fix: fix.join('\n'),
    details: { cores: String(cores), nodeInvalid },
  } as const;

  if (pasted) {
    return {
      ...base,
      code: 'gres-machine-ids',
      message: `Cores=${cores} holds the kernel's CPU numbers, as nvidia-smi prints them, but Slurm reads them as its own core numbers. ${consequence}`,
    };
  }
  if (misplaced?.near) {
    return {
      ...base,
      code: 'gres-wrong-cores',
      message: `${misplaced.files[0] ?? 'The GPU'} is near cores ${misplaced.near}, not ${cores}. ${consequence}`,
    };
  }
  if (!beyond.isEmpty) {
    return {
      ...base,
      code: 'gres-wrong-cores',
      message: `There is no core ${beyond}: the node has ${coreCount(geometry)}. ${consequence}`,
    };
  }
  return {
    ...base,
    code: 'gres-socket-boundary',
    message: `Cores=${cores} ${breach(machine)} "affinityctl conf" says whether other sockets would keep the finer list.`,
  };
}

/** Slurm schedules GPUs by socket, so any list between a near core and its socket does the same. */
function isRightFor(cores: Cores, near: Cores, geometry: Geometry, gres: GresConf): boolean {
  if (gres.autoDetect) return cores.equals(near);
  const widest = widenToSockets(near, geometry, SlurmVersion.NEWEST);
  return widenToSockets(near, geometry, WHOLE_SOCKETS).contains(cores) || widest.equals(cores);
}

function checkDetected(
  machine: Machine,
  { mode, line }: { mode: string; line: ConfLine },
): Finding | undefined {
  const { numbering, slurm, devices } = machine;
  const offender = detectDevices(devices.gpus, mode, slurm.version)
    .map(({ gpu }) => gpu)
    .flatMap(({ id, cpus }) => (cpus ? [{ id, cores: coresNear(numbering, cpus) }] : []))
    .find(({ cores }) => !keepsToSockets(cores, geometryOf(machine), slurm.version));
  if (!offender) return undefined;
  const { nodeLine, slurmdParameters, gresConf, modes } = proposeConf(machine, {});
  const keepsDetection = modes.some(({ fits, chosen }) => fits && chosen);
  return {
    code: 'gres-socket-boundary',
    severity: 'error',
    ...placeOf(line),
    message: `AutoDetect finds GPU ${offender.id} near cores ${offender.cores}, which ${breach(machine)}`,
    fix: (keepsDetection ? [`SlurmdParameters=${slurmdParameters}`, nodeLine] : gresConf).join(
      '\n',
    ),
    details: { cores: String(offender.cores), nodeInvalid: true },
  };
}

function breach(machine: Machine): string {
  const { version } = machine.slurm;
  const rule = version.atLeast('25.11') ? 'exactly one socket, or all' : 'whole sockets';
  return `does not match socket boundaries: Slurm ${version} wants ${rule}, of ${geometryOf(machine).coresPerSocket} cores each. ${INVALID}`;
}

function correctedLine(
  { text }: ConfLine,
  cores: string,
  files: readonly string[] | undefined,
): string {
  const split = files && { Files: undefined, Count: undefined, File: files.join() };
  return withSettings(text, { CPUs: undefined, Cores: cores || undefined, ...split });
}
