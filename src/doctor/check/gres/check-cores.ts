import { groupBy } from '../../../base/collections.ts';
import { change, removal, type Edit } from '../../../node/slurm/conf-draft.ts';
import { withSettings } from '../../../node/slurm/conf-edit.ts';
import { pastedMachineIds } from '../../../node/slurm/gpu-order.ts';
import { gpuWithFiles } from '../../../node/slurm/gpu-slots.ts';
import { detectsForNode, type GpuRecord } from '../../../node/slurm/gres-conf.ts';
import type { Machine } from '../../../node/slurm/machine.ts';
import { coreCount, type Geometry } from '../../../node/slurm/node-line.ts';
import { SlurmVersion } from '../../../node/slurm/version.ts';
import { faultAt, INVALID, type ConfFault, type Subject } from '../conf-fault.ts';
import { bestMode, coresNear, editsForMode, keepsToSockets, modeInUse } from '../socket-modes.ts';
import { socketModes, widenToSockets, type Cores } from '../socket-modes.ts';
import { isCompared, type Inventory } from './inventory.ts';
import { gpuLines, spelling, withFiles } from './lines.ts';

const WHOLE_SOCKETS = SlurmVersion.parse('24.11');

/** Checks each GPU's cores, written or detected, against its real place and the release's rule. */
export function checkCores(subject: Subject, inventory: Inventory): ConfFault[] {
  const written = inventory.gres.gpus.flatMap((one) => checkRecord(subject, inventory, one) ?? []);
  return written.length > 0 ? written : [checkDetected(subject, inventory) ?? []].flat();
}

/** The controller judges by the node line, whatever slurmd makes of it. */
function geometryOf({ slurm, numbering }: Machine): Geometry {
  return slurm.nodeLine ?? numbering.geometry;
}

function checkRecord(subject: Subject, inventory: Inventory, record: GpuRecord) {
  const { topology, numbering, slurm } = subject;
  const { cores, line } = record;
  if (!cores) return undefined;
  const geometry = geometryOf(subject);
  const slots = inventory.slots.filter((slot) => slot.record === record);
  const isChecked = slots.some(isCompared);
  const gpus = record.devices.map((files) => {
    const gpu = gpuWithFiles(inventory.gpus, files);
    const cpus = gpu?.localitySource === 'gres.conf' ? undefined : gpu?.cpus;
    return { files, cpus, near: cpus && coresNear(numbering, cpus) };
  });
  const misplaced = gpus.find(
    ({ near }) => near && !(isChecked ? cores.equals(near) : isRightFor(cores, near, geometry)),
  );
  const isKnown = gpus.some(({ near }) => near);
  const pasted =
    isKnown && !misplaced
      ? undefined
      : pastedMachineIds(topology, numbering, cores, misplaced?.cpus);
  const beyond = cores.filter((core) => core >= coreCount(geometry));
  // The cores that AutoDetect finds are judged as such.
  const splits = !(isChecked && isKnown) && !keepsToSockets(cores, geometry, slurm.version);
  if (!misplaced && !pasted && beyond.isEmpty && !splits) return undefined;

  const meant = pasted ? coresNear(numbering, pasted) : cores.without(beyond);
  const rightCores = ({ near = meant }: { near?: Cores | undefined }) =>
    near.isEmpty || isChecked ? '' : String(widenToSockets(near, geometry, slurm.version));
  const placed = gpus.length > 0 ? gpus : [{ files: [], cpus: undefined, near: meant }];
  const groups = [...groupBy<(typeof gpus)[number], string>(placed, rightCores)];
  const into = (text: string) =>
    groups.map(([right, own]) => {
      const split = groups.length > 1 && withFiles(own.flatMap(({ files }) => files));
      return withSettings(text, { CPUs: undefined, Cores: right || undefined, ...split });
    });
  // Before 22.05 the ids were checked against the number of CPUs, and then not at all until 24.11.
  const isTooHigh = slurm.version.atLeast('22.05')
    ? slurm.version.atLeast('24.11') && !beyond.isEmpty
    : beyond.ids.some((id) => id >= geometry.cpus);
  const isUsed = slots.length > 0 || !slurm.nodeLine;
  const nodeInvalid = isUsed && (splits || isTooHigh || (isChecked && isKnown));
  const consequence = nodeInvalid
    ? INVALID
    : 'Slurm accepts it, and puts jobs on the wrong socket.';
  const fault = (code: ConfFault['code'], message: string, forAll: boolean) =>
    faultAt(line, code, {
      severity: 'error',
      message,
      nodeInvalid,
      edits: [{ line, into, forAll }],
      details: { cores: String(cores) },
    });

  if (pasted) {
    const message = `Cores=${cores} holds the kernel's CPU numbers, as nvidia-smi prints them, but Slurm reads them as its own core numbers. ${consequence}`;
    return fault('gres-machine-ids', message, true);
  }
  if (misplaced?.near) {
    const message = `${misplaced.files[0] ?? 'The GPU'} is near cores ${misplaced.near}, not ${cores}. ${consequence}`;
    return fault('gres-wrong-cores', message, false);
  }
  // The same numbers may suit nodes of another line.
  const forAll =
    slurm.nodeLine !== undefined &&
    subject.draft.othersOn(line).join() === subject.draft.othersOn(slurm.nodeLine).join();
  if (!beyond.isEmpty) {
    const message = `There is no core ${beyond}: the node has ${coreCount(geometry)}. ${consequence}`;
    return fault('gres-wrong-cores', message, forAll);
  }
  const message = `Cores=${cores} ${breach(subject)} ${consequence} "affinityctl conf" says whether other sockets would keep the finer list.`;
  return fault('gres-socket-boundary', message, forAll);
}

/** Slurm schedules GPUs by socket, so any list between a near core and its socket does the same. */
function isRightFor(cores: Cores, near: Cores, geometry: Geometry): boolean {
  const widest = widenToSockets(near, geometry, SlurmVersion.NEWEST);
  return widenToSockets(near, geometry, WHOLE_SOCKETS).contains(cores) || widest.equals(cores);
}

function checkDetected(subject: Subject, inventory: Inventory): ConfFault | undefined {
  const { numbering, slurm } = subject;
  const { gres, slots } = inventory;
  const offender = slots
    .flatMap((slot) => (slot.files && !isCompared(slot) ? [] : (slot.detected?.gpu ?? [])))
    .flatMap(({ id, cpus }) => (cpus ? [{ id, cores: coresNear(numbering, cpus) }] : []))
    .find(({ cores }) => !keepsToSockets(cores, geometryOf(subject), slurm.version));
  if (!offender || !gres.autoDetect) return undefined;
  const inUse = modeInUse(slurm.parameters);
  const mode = bestMode(socketModes(subject), inUse);
  const forMode = mode && editsForMode(subject, mode);
  const elsewise = mode && !forMode && mode.name !== inUse;
  return faultAt(gres.autoDetect.line, 'gres-socket-boundary', {
    message: `AutoDetect finds GPU ${offender.id} near cores ${offender.cores}, which ${breach(subject)} ${INVALID}`,
    nodeInvalid: true,
    advice: elsewise
      ? `# SlurmdParameters=${mode.name} would do too, but it changes every node.`
      : undefined,
    edits: forMode ?? writtenOut(subject, inventory),
    details: { cores: String(offender.cores) },
  });
}

/** The edits that turn AutoDetect off for our nodes, and name what it found. */
function writtenOut(subject: Subject, { gres, slots, gpus }: Inventory): Edit[] {
  const { draft, slurm } = subject;
  const records = gres.gpus.map(({ line }) => line);
  const detecting = gres.lines.filter((line) => detectsForNode(line) && !records.includes(line));
  const devices = slots.flatMap(({ detected: device, type }) =>
    device ? { device, type: spelling(slurm.nodeLine, type) } : [],
  );
  const Flags = records.map(({ settings }) => settings.get('flags')).find(Boolean);
  const lines = gpuLines(subject, devices, devices.length === gpus.length ? gpus : []);
  const off = detecting.length > 0 ? [] : [draft.ownLine('AutoDetect=off')];
  return [
    ...detecting.map((line) => change(line, { AutoDetect: 'off' })),
    ...records.map((line) => removal(line)),
    { file: 'gres', add: [...off, ...lines.map((text) => withSettings(text, { Flags }))] },
  ];
}

function breach(machine: Machine): string {
  const { version } = machine.slurm;
  const rule = version.atLeast('25.11') ? 'exactly one socket, or all' : 'whole sockets';
  return `does not match socket boundaries: Slurm ${version} wants ${rule}, of ${geometryOf(machine).coresPerSocket} cores each.`;
}
