/** Whether the node line, gres.conf and the hardware come to the same GPUs. */
import { groupBy, range } from '../../../base/collections.ts';
import { change, removal, type Edit } from '../../../node/slurm/conf-draft.ts';
import { withSettings } from '../../../node/slurm/conf-edit.ts';
import { recordKind, wordsOf } from '../../../node/slurm/conf-syntax.ts';
import { DETECTION_MODES, hasMode } from '../../../node/slurm/gpu-detection.ts';
import { gpuWithFiles } from '../../../node/slurm/gpu-slots.ts';
import type { NodeLine } from '../../../node/slurm/node-line.ts';
import { formatGpuCounts, gresCounts } from '../../../node/slurm/node-resources.ts';
import { setting } from '../../../node/slurm/slurm-conf.ts';
import { MAX_GPUS } from '../../../node/topology/devices.ts';
import { count, quote } from '../../../base/text.ts';
import { withWord } from '../check-settings.ts';
import { adviceIfShared, faultAt, INVALID, type ConfFault, type Subject } from '../conf-fault.ts';
import { driverCommand, lackOfGpus, type Inventory } from './inventory.ts';
import { gpuLines, spelling, withFiles, withGpus } from './lines.ts';

interface Shortage extends Pick<ConfFault, 'shortfall' | 'details'> {
  /** Ends the sentence "The node line has gpu:4, but". */
  readonly cause: string;
  readonly edits?: Edit[];
  readonly advice?: string | undefined;
}

const ASK_THE_NODE = 'affinityctl conf   # on the node, or with a capture that has its devices';

export function checkCount(subject: Subject, inventory: Inventory): ConfFault | undefined {
  const line = subject.slurm.nodeLine;
  const fault = line && countFault(subject, inventory, line);
  if (!fault || subject.devices.hasPci) return fault;
  // The two files differ, and only the hardware can tell which is right. A node that is promised no
  // GPU may well have none, beside a gres.conf that it shares with those that do.
  if (inventory.promisedTotal === 0) return undefined;
  const isOfMode = inventory.gres.autoDetect && inventory.slots.length === 0;
  return isOfMode && fault.edits.every((edit) => !('line' in edit) || edit.line !== line)
    ? fault
    : { ...fault, edits: [], advice: ASK_THE_NODE };
}

function countFault(subject: Subject, inventory: Inventory, line: NodeLine): ConfFault | undefined {
  const { promised, promisedTotal, slots } = inventory;
  if (slots.length >= promisedTotal) return checkExcess(subject, inventory, line);
  const shortage = findShortage(subject, inventory, line);
  if (!shortage) return undefined;
  const { cause, ...rest } = shortage;
  return faultAt(line, 'gres-count-mismatch', {
    message: `The node line has ${formatGpuCounts(promised)}, but ${cause}. ${INVALID}`,
    nodeInvalid: true,
    ...rest,
  });
}

export function checkGresTypes({ slurm }: Subject): ConfFault | undefined {
  const { nodeLine, files } = slurm;
  if (!nodeLine || !files?.slurm || files.slurm.isFragment) return undefined;
  const listed = wordsOf(setting(files.slurm.lines, 'GresTypes'));
  const entries = gresCounts(nodeLine.settings.get('gres'));
  const { name } =
    entries.find((one) => one.count > 0 && !listed.has(one.name.toLowerCase())) ?? {};
  if (name === undefined) return undefined;
  return faultAt(nodeLine, 'gres-count-mismatch', {
    message: `The node line has ${quote(name)}, but GresTypes does not list it, so no job can ask for it.`,
    nodeInvalid: false,
    edits: withWord(slurm, 'GresTypes', name),
  });
}

/** Undefined where it depends on devices that the source does not show. */
function findShortage(
  subject: Subject,
  inventory: Inventory,
  line: NodeLine,
): Shortage | undefined {
  const { gres, usable, withoutDriver, slots, promisedTotal } = inventory;
  const { devices, slurm } = subject;
  const { autoDetect } = gres;
  const isBlind = autoDetect && hasMode(slurm.version, autoDetect.mode) && !devices.hasPci;
  if (isBlind || autoDetect?.mode === 'nrt') return undefined;
  if (withoutDriver.length > 0 && usable.length < promisedTotal) {
    const cause = `no driver is loaded for ${count(withoutDriver.length, 'GPU')}`;
    return { cause, advice: driverCommand(withoutDriver), ...lackOfGpus(inventory) };
  }
  const mendable = autoDetect
    ? (wrongMode(subject, inventory) ?? undetectedTypes(subject, inventory, line))
    : (unlistedTypes(inventory, line) ?? unlistedGpus(subject, inventory, line));
  if (mendable) return mendable;

  const edits = [
    withGpus(
      line,
      slots.map(({ type }) => type),
    ),
  ];
  if (devices.hasPci && usable.length < promisedTotal && usable.length >= slots.length) {
    const cause = `the node has ${usable.length === 0 ? 'no GPU' : count(usable.length, 'GPU')}`;
    return { cause, advice: adviceIfShared(subject), edits, ...lackOfGpus(inventory) };
  }
  const cause = `gres.conf yields ${slots.length || 'none'}`;
  if (slots.length > 0) return { cause, edits };
  return { cause, advice: ASK_THE_NODE };
}

function wrongMode({ slurm, draft, devices }: Subject, inventory: Inventory): Shortage | undefined {
  const { gres, usable, detected } = inventory;
  if (!gres.autoDetect || (devices.hasPci && detected.length >= usable.length)) return undefined;
  const { mode, line } = gres.autoDetect;
  const vendor = usable[0]?.gpu.vendor ?? DETECTION_MODES[mode]?.vendor ?? 'nvidia';
  const [right] = Object.entries(DETECTION_MODES).find(([, m]) => m?.vendor === vendor) ?? [];
  if (right === undefined || right === mode || !hasMode(slurm.version, right)) return undefined;
  const isKnown = hasMode(slurm.version, mode);
  const forAll = !isKnown || draft.othersOn(line).length === 0;
  const edit: Edit =
    forAll || recordKind(line) === 'nodename'
      ? change(line, { AutoDetect: right }, forAll)
      : { file: 'gres', add: [draft.ownLine(`AutoDetect=${right}`)] };
  const cause = isKnown
    ? `AutoDetect=${mode} finds ${detected.length || 'none'} of its ${count(usable.length, 'device')}`
    : `Slurm ${slurm.version} has no AutoDetect=${quote(mode)}, and finds no GPU`;
  return { cause, edits: [edit] };
}

function undetectedTypes(subject: Subject, inventory: Inventory, line: NodeLine) {
  const { detected, slots, promisedTotal } = inventory;
  const spare = detected.filter((device) => !slots.some((slot) => slot.detected === device));
  const names = spare.slice(0, promisedTotal - slots.length).map(({ name = '' }) => name);
  if (names.length === 0) return undefined;
  return {
    cause: `a type must be part of the name that AutoDetect finds, here ${quote([...new Set(names)].join())}`,
    advice: adviceIfShared(subject),
    edits: [withGpus(line, [...slots.map(({ type }) => type), ...names])],
  };
}

/** A type for each GPU that the node line promises and nothing supplies. */
function missingTypes({ promised, slots }: Inventory): string[] {
  return [...promised].flatMap(([type, amount]) => {
    const missing = amount - slots.filter((slot) => slot.type === type).length;
    return range(Math.min(missing, MAX_GPUS)).map(() => type);
  });
}

/** Takes from `types` the longest that is part of the name. */
function takeType(types: string[], name = '', orAny = false): string | undefined {
  const [named] = types.filter((type) => name.includes(type)).sort((a, b) => b.length - a.length);
  const type = named ?? (orAny ? types[0] : undefined);
  return type === undefined ? undefined : types.splice(types.indexOf(type), 1)[0];
}

/** The GPUs' own names settle which of the two files is right. */
function unlistedTypes(inventory: Inventory, line: NodeLine): Shortage | undefined {
  const { gres, slots, usable } = inventory;
  const missing = missingTypes(inventory);
  const listed = gres.gpus.flatMap((record) =>
    record.devices.map((files) => {
      const isUsed = slots.some((slot) => slot.files === files);
      const { name } = usable.find((device) => device.files.at(-1) === files.at(-1)) ?? {};
      const right = isUsed ? undefined : takeType(missing, name, record.type === undefined);
      return { record, files, isUsed, right };
    }),
  );
  if (listed.every(({ isUsed }) => isUsed)) return undefined;
  const types = listed.map(({ record }) => record.type ?? '');
  const counts = new Map([...groupBy(types, String)].map(([type, all]) => [type, all.length]));
  const cause = `gres.conf yields ${formatGpuCounts(counts)}`;
  if (!listed.some(({ right }) => right)) return { cause, edits: [withGpus(line, types)] };

  const edits = [...groupBy(listed, ({ record }) => record)].flatMap(([record, own]): Edit[] => {
    if (!own.some(({ right }) => right)) return [];
    const groups = [...groupBy(own, ({ right }) => (right ? spelling(line, right) : record.type))];
    const into = (text: string) =>
      groups.map(([Type, some]) => {
        const files = groups.length > 1 && withFiles(some.flatMap((device) => device.files));
        return withSettings(text, { Type, ...files });
      });
    return [{ line: record.line, into }];
  });
  return { cause, edits };
}

function unlistedGpus(
  subject: Subject,
  inventory: Inventory,
  line: NodeLine,
): Shortage | undefined {
  const { gres, usable, slots } = inventory;
  const listed = gres.gpus.flatMap(({ devices }) => devices);
  const unlisted = usable.filter(({ gpu, files }) =>
    listed.every((named) =>
      gpu.parts ? named.at(-1) !== files.at(-1) : !gpuWithFiles([gpu], named),
    ),
  );
  const missing = missingTypes(inventory);
  const byName = unlisted.map(({ name }) => takeType(missing, name));
  const added = unlisted.flatMap((device, index) => {
    const type = byName[index] ?? missing.shift();
    return type === undefined ? [] : { device, type: spelling(line, type) };
  });
  if (added.length === 0) return undefined;
  const bare = gres.gpus.filter(({ devices }) => devices.length === 0);
  const isAll = slots.length === 0 && added.length === usable.length;
  const lines = gpuLines(subject, added, isAll ? inventory.gpus : []);
  return {
    cause: `gres.conf yields ${slots.length || 'none'}${bare.length > 0 ? ': a GPU needs a File' : ''}`,
    edits: [...bare.map((record) => removal(record.line)), { file: 'gres', add: lines }],
  };
}

function checkExcess(
  subject: Subject,
  inventory: Inventory,
  line: NodeLine,
): ConfFault | undefined {
  const { gres, detected, promised, promisedTotal, slots } = inventory;
  const listed = gres.gpus.flatMap(({ type = '', devices }) => devices.map(() => type));
  const offered = Math.max(listed.length, detected.length);
  if (offered <= promisedTotal) return undefined;

  const isTyped = promisedTotal > 0 && !promised.has('');
  const types = slots.map(({ type }) => type);
  const spare = detected.filter((device) => !slots.some((slot) => slot.detected === device));
  const typeOf = (name = '') => types.find((type) => name.includes(type)) ?? name;
  const all =
    detected.length > listed.length
      ? [...types, ...spare.map(({ name }) => (isTyped ? typeOf(name) : ''))]
      : listed.map((type) => (promised.has('') ? '' : type));
  // Each GPU then reports a link to every other, and slurmctld takes no more than it counts.
  const hasMig = detected.some(({ files }) => files.length > 1);
  const detectsLinks = slots.some((slot) => slot.detected) && gres.autoDetect?.mode !== 'nvidia';
  const nodeInvalid = detectsLinks && !hasMig;
  return faultAt(line, 'gres-count-mismatch', {
    message: `The node line has ${promisedTotal > 0 ? formatGpuCounts(promised) : 'no GPU'}, but gres.conf yields ${offered}. ${nodeInvalid ? INVALID : 'The rest are never used.'}`,
    nodeInvalid,
    mayBeMeant: !nodeInvalid && promised.size > 0,
    edits: [withGpus(line, all)],
  });
}
