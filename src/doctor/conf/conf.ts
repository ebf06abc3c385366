/** The site's files with their faults mended, and nothing else changed. */
import { cyclic } from '../../base/collections.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import { change, Draft, type Edit } from '../../node/slurm/conf-draft.ts';
import { withGeometry, withSettings } from '../../node/slurm/conf-edit.ts';
import { parseSettings } from '../../node/slurm/conf-syntax.ts';
import { devicesOf } from '../../node/slurm/gpu-detection.ts';
import { NO_GRES } from '../../node/slurm/gres-conf.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import {
  coreCount,
  formatGeometry,
  haveSameShape,
  resolveNodeLine,
} from '../../node/slurm/node-line.ts';
import { Numbering } from '../../node/slurm/numbering.ts';
import { setting } from '../../node/slurm/slurm-conf.ts';
import { count } from '../../base/text.ts';
import { checkCounts, safeMemoryMiB } from '../check/check-node-line.ts';
import { intactGeometry } from '../check/check-regularity.ts';
import { checkSettings } from '../check/check-settings.ts';
import { checkNode } from '../check/check.ts';
import type { Subject } from '../check/conf-fault.ts';
import { takeInventory } from '../check/gres/inventory.ts';
import { gpuLines, withGpus } from '../check/gres/lines.ts';
import { edited, faultsOfNode, mend, subjectOf, type Step } from '../check/mend.ts';
import { notCheckedOn } from '../check/not-checked.ts';
import {
  bestMode,
  coresNear,
  editsForMode,
  modeInUse,
  socketModes,
} from '../check/socket-modes.ts';

export interface ConfWishes {
  /** For a node that slurm.conf does not know yet. */
  readonly name?: string | undefined;
  /** Machine CPUs whose cores jobs shall not get. */
  readonly reserve?: CpuSet | undefined;
}

interface Proposal {
  readonly reason: string;
  readonly edits: readonly Edit[];
}

export type ProposedConf = ReturnType<typeof proposeConf>;

export function proposeConf(machine: Machine, { name = 'node', reserve }: ConfWishes) {
  const { slurm } = machine;
  const nodeName = slurm.nodeName ?? name;
  const original = new Draft({ ...slurm, nodeName, gres: slurm.gres ?? NO_GRES });
  let subject = withNodeLine({ ...machine, draft: original, slurm: original.slurm }, nodeName);
  const steps: Step[] = slurm.nodeLine
    ? []
    : [{ reason: 'The node has no line.', changes: subject.draft.changesSince(original) }];

  const make = (proposal: Proposal | undefined) => {
    if (!proposal) return;
    const next = edited(subject, proposal.edits);
    steps.push({ reason: proposal.reason, changes: next.draft.changesSince(subject.draft) });
    subject = next;
  };
  const mendAll = () => {
    const mended = mend(subject, (one) => [...checkSettings(one.slurm), ...faultsOfNode(one)]);
    steps.push(...mended.steps);
    subject = mended.subject;
  };
  make(betterMode(subject, !slurm.nodeLine));
  mendAll();
  make(firstGpus(subject));
  make(reserve && reservation(subject, reserve));
  mendAll();

  const { nodeLine, parameters, gres, files } = subject.slurm;
  const text = nodeLine?.text.trim() ?? '';
  return {
    slurmVersion: String(slurm.version),
    nodeLine: nodeLine?.settings.has('nodename') ? text : `NodeName=${nodeName} ${text}`,
    slurmdParameters: [...parameters].join(),
    gresTypes: setting(files?.slurm?.lines ?? [], 'GresTypes') ?? (gres?.lines.length ? 'gpu' : ''),
    gresConf: gres?.lines.map((line) => line.text.trim()) ?? [],
    changes: steps.flatMap(({ reason, changes }) => changes.map((one) => ({ ...one, reason }))),
    edits: subject.draft.changesSince(original),
    modes: socketModes(machine).map(({ name, numbering, objection }) => ({
      name,
      counts: formatGeometry(numbering.hardware),
      fits: objection === undefined,
      chosen: name === modeInUse(parameters),
      reason: objection,
    })),
    notes: notesOn(machine, subject),
    findings: checkNode(subject),
    notChecked: notCheckedOn(machine),
  };
}

function withNodeLine(subject: Subject, name: string): Subject {
  const { topology, numbering, slurm, draft } = subject;
  if (slurm.nodeLine) return subject;
  const mode =
    subject.draft.othersOn().length === 0 &&
    bestMode(socketModes(subject), modeInUse(slurm.parameters));
  const { hardware } = mode ? mode.numbering : numbering;
  const counts = withGeometry(`NodeName=${name}`, intactGeometry(subject) ?? hardware);
  const text = withSettings(counts, { RealMemory: safeMemoryMiB(topology) });
  const added = draft.with([{ file: 'slurm', add: [text] }]).slurm;
  const where = added.files?.slurm?.path ?? '';
  const nodeLine = resolveNodeLine({ where, text, settings: parseSettings(text) });
  const view = { ...added, nodeLine };
  return subjectOf({ ...subject, slurm: view, numbering: new Numbering(topology, view) });
}

/** Where the counts or the GPUs' cores must change anyway, the sockets may as well suit the GPUs. */
function betterMode(subject: Subject, isNew: boolean): Proposal | undefined {
  const { nodeLine, parameters } = subject.slurm;
  const modes = socketModes(subject);
  const best = bestMode(modes, modeInUse(parameters));
  if (!nodeLine || !best || best.name === modeInUse(parameters)) return undefined;
  const faults = faultsOfNode(subject).filter(({ edits }) => edits.length > 0);
  const hasNoMode =
    !!checkCounts(subject, nodeLine)?.edits.length &&
    !modes.some(
      ({ numbering, objection }) => !objection && haveSameShape(nodeLine, numbering.hardware),
    );
  const splitsSockets = faults.some(({ code }) => code === 'gres-socket-boundary');
  const edits = (isNew || hasNoMode || splitsSockets) && editsForMode(subject, best);
  if (!edits) return undefined;
  return { reason: `The sockets of the mode ${best.name} suit the GPUs best.`, edits };
}

/** For a node of which neither file names a GPU. `Gres=gpu:0` keeps them out. */
function firstGpus(subject: Subject): Proposal | undefined {
  const { nodeLine, gres = NO_GRES, version } = subject.slurm;
  const { gpus, promised } = takeInventory(subject, gres);
  if (!nodeLine || promised.size + gres.gpus.length > 0 || gpus.length === 0) return undefined;
  // Slurm wants a type on all of a node's GPUs, or on none.
  const hasMig = gpus.some(({ vendor, parts }) => vendor === 'nvidia' && parts);
  const devices = gpus.flatMap((gpu) =>
    devicesOf([gpu], version).map((device) => {
      const part = gpu.parts?.find(({ files }) => files.at(-1) === device.files.at(-1));
      return { device, type: hasMig ? (part?.profile ?? (gpu.parts ? 'mig' : 'whole')) : '' };
    }),
  );
  return {
    reason: `The node has ${count(gpus.length, 'GPU')}, and Slurm hands out none.`,
    edits: [
      withGpus(
        nodeLine,
        devices.map(({ type }) => type),
      ),
      { file: 'gres', add: gpuLines(subject, devices, gpus) },
    ],
  };
}

function reservation({ slurm: { nodeLine }, numbering }: Subject, cpus: CpuSet) {
  if (!nodeLine) return undefined;
  const cores = coresNear(numbering, cpus);
  const ids = nodeLine.cpus === coreCount(nodeLine) ? cores : numbering.threadsOf(cores);
  const edits = [change(nodeLine, { CoreSpecCount: undefined, CpuSpecList: String(ids) })];
  return { reason: `The cores of CPU ${cpus} are to be reserved.`, edits };
}

function notesOn({ devices, slurm }: Machine, mended: Subject): string[] {
  const unplaced = devices.gpus.filter(({ cpus }) => !cpus).map(({ id }) => id);
  const inUse = modeInUse(mended.slurm.parameters);
  const mode = cyclic(
    socketModes(mended).filter(({ name }) => name === inUse),
    0,
  );
  const isOwn = mended.slurm.nodeLine?.settings.has('parameters');
  return [
    inUse !== modeInUse(slurm.parameters) &&
      !isOwn &&
      'SlurmdParameters holds for every node, and this changes it: check the other kinds of node too.',
    mode.objection !== undefined &&
      'These sockets do not fit the GPUs exactly, so gres.conf must give each GPU whole sockets.',
    devices.gpus.some(({ minor }) => minor === undefined) &&
      'The source has no device numbers, so the files are assumed to follow PCI order.',
    unplaced.length > 0 &&
      `No Cores for ${unplaced.join(', ')}: the place is unknown. gpu.locality in affinityd.toml can tell it.`,
  ].filter((note) => note !== false);
}
