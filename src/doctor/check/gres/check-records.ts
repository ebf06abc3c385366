/** The ways in which the lines of gres.conf stop slurmd or lose a GPU, whatever the hardware is. */
import { groupBy, sum } from '../../../base/collections.ts';
import { change, removal, type Edit } from '../../../node/slurm/conf-draft.ts';
import { withSettings } from '../../../node/slurm/conf-edit.ts';
import { recordKind, wordsOf, type ConfLine } from '../../../node/slurm/conf-syntax.ts';
import { detectsForNode, linesNaming, type GpuRecord } from '../../../node/slurm/gres-conf.ts';
import { count, quote } from '../../../base/text.ts';
import { MAX_GPUS } from '../../../node/topology/devices.ts';
import { FATAL, faultAt, INVALID, type ConfFault, type Subject } from '../conf-fault.ts';
import type { Inventory } from './inventory.ts';
import { spelling, withFiles, withGpus } from './lines.ts';

export function checkRecords(subject: Subject, inventory: Inventory): ConfFault[] {
  const { gres } = inventory;
  return [
    ...gres.lines.flatMap((line) => misordered(line) ?? []),
    ...gres.gpus.flatMap((record) => miscounted(record) ?? []),
    misspelledName(inventory),
    mixedFiles(gres.gpus) ?? mixedTypes(subject, inventory),
    mixedPromises(subject, inventory) ?? repeatedFile(subject, inventory),
    differingFlags(linesNaming(gres.lines, 'gpu')),
    differingModes(gres.lines.filter(detectsForNode)),
  ].filter((fault) => fault !== undefined);
}

function fatal(line: ConfLine, cause: string, edits: Edit[], isCount = false): ConfFault {
  const code = isCount ? 'gres-count-mismatch' : 'gres-invalid';
  return faultAt(line, code, { message: `${cause}. ${FATAL}`, nodeInvalid: true, edits });
}

/** A clash of two lines that hold for the same nodes is a mistake for all of them. */
function haveSameNodes(lines: readonly ConfLine[]): boolean {
  return new Set(lines.map(({ settings }) => settings.get('nodename'))).size === 1;
}

function misordered(line: ConfLine): ConfFault | undefined {
  const first = ['nodename', 'name'].find((key) => line.settings.has(key));
  if (first === undefined || [first, 'autodetect'].includes(recordKind(line) ?? '')) {
    return undefined;
  }
  const key = first === 'name' ? 'Name' : 'NodeName';
  const into = (text: string) => [withSettings(`${key}= ${text}`, {})];
  return fatal(line, `The line must start with ${key}`, [{ line, into, forAll: true }]);
}

/** Slurm reads `Name=GPU` without complaint, and then leaves the line out. */
function misspelledName({ gres, promisedTotal }: Inventory): ConfFault | undefined {
  const groups = groupBy(gres.gpus, ({ line }) => line.settings.get('name') === 'gpu');
  const [odd, sound] = [groups.get(false) ?? [], groups.get(true) ?? []];
  const [first] = odd;
  if (!first) return undefined;
  const isShort = !gres.autoDetect && sum(sound.map((one) => one.devices.length)) < promisedTotal;
  return faultAt(first.line, 'gres-invalid', {
    message: `The Name must be gpu, in lower case, or the line does not count.${isShort ? ` ${INVALID}` : ''}`,
    nodeInvalid: isShort,
    edits: odd.map(({ line }) => change(line, { Name: 'gpu' }, true)),
  });
}

function miscounted({ line, devices, count: stated }: GpuRecord): ConfFault | undefined {
  const [files = []] = devices;
  if (line.settings.has('multiplefiles') && files.length < 2) {
    return fatal(line, 'MultipleFiles needs two files or more', [
      change(line, withFiles(files), true),
    ]);
  }
  if (devices.length === 0 || (stated ?? devices.length) === devices.length) return undefined;
  const cause = `Count is ${stated ?? 0}, but the line names ${count(devices.length, 'device')}`;
  return fatal(line, cause, [change(line, { Count: undefined }, true)], true);
}

/** Only among the devices that the node line has room for. */
function repeatedFile({ slurm }: Subject, { slots }: Inventory): ConfFault | undefined {
  if (slurm.nodeName === undefined) return undefined;
  const firsts = new Map<string, GpuRecord>();
  for (const { record, files: [file, other] = [] } of slots) {
    if (!record || file === undefined || other !== undefined) continue;
    const first = firsts.get(file);
    firsts.set(file, record);
    if (!first) continue;
    const { line } = record;
    const kept = [...new Set(record.devices.flat())].filter((f) => f !== file || first === record);
    const forAll = haveSameNodes([first.line, line]);
    const edit = kept.length > 0 ? change(line, withFiles(kept), forAll) : removal(line, forAll);
    return fatal(line, `${quote(file)} is named twice`, [edit], true);
  }
  return undefined;
}

function mixedFiles(records: readonly GpuRecord[]): ConfFault | undefined {
  const bare = records.filter(({ devices }) => devices.length === 0).map(({ line }) => line);
  const forAll = haveSameNodes(records.map(({ line }) => line));
  const isMixed = bare.length < records.length;
  const [first, ...rest] = isMixed ? bare : records.some(({ type }) => type) ? [] : bare.slice(1);
  if (!first) return undefined;
  return fatal(
    first,
    isMixed
      ? "Some of the node's GPU lines have File, and this one has none"
      : 'The node has two GPU lines with neither File nor Type',
    [first, ...rest].map((line) => removal(line, forAll)),
  );
}

function mixedTypes({ slurm }: Subject, { gres, promised }: Inventory): ConfFault | undefined {
  const untyped = gres.gpus.filter(({ type }) => type === undefined);
  const [first, sibling] = [untyped[0], gres.gpus.find(({ type }) => type)?.type];
  if (!first || sibling === undefined) return undefined;
  const listed = (type: string) =>
    sum(gres.gpus.filter((r) => r.type?.toLowerCase() === type).map((r) => r.devices.length));
  const [short] = [...promised].find(([type, amount]) => type && listed(type) < amount) ?? [];
  const Type = short === undefined ? sibling : spelling(slurm.nodeLine, short);
  const forAll = haveSameNodes(gres.gpus.map(({ line }) => line));
  const cause = "Some of the node's GPU lines have a Type, and this one has none";
  return fatal(first.line, cause, [change(first.line, { Type }, forAll)]);
}

function mixedPromises({ slurm }: Subject, { promised, promisedTotal }: Inventory) {
  const line = slurm.nodeLine;
  if (!line || !promised.get('') || promised.size < 2) return undefined;
  const edit = withGpus(line, Array<string>(Math.min(promisedTotal, MAX_GPUS)).fill(''));
  return fatal(line, 'Gres has GPUs with a type and GPUs without one', [{ ...edit, forAll: true }]);
}

/** A line without Flags has those of the line before it, and the first has a default of its own. */
function differingFlags(lines: readonly ConfLine[]): ConfFault | undefined {
  const flagsOf = (line?: ConfLine) => line?.settings.get('flags');
  const sorted = (line?: ConfLine) => [...wordsOf(flagsOf(line))].sort().join();
  const flagged = lines.filter((line) => flagsOf(line) !== undefined);
  for (const line of flagged) {
    const others =
      flagsOf(line)
        ?.split(',')
        .filter((word) => !/no_gpu_env/i.test(word)) ?? [];
    if (!wordsOf(flagsOf(line)).has('no_gpu_env') || !/_env\b/i.test(others.join())) continue;
    const edit = change(line, { Flags: others.join() }, true);
    return fatal(line, 'no_gpu_env excludes the flags that set a variable', [edit]);
  }
  const [model] = flagged;
  const odd = lines.filter(
    (line, index) => (index === 0 || flagged.includes(line)) && sorted(line) !== sorted(model),
  );
  const [first] = odd;
  if (!first) return undefined;
  const edits = odd.map((line) => change(line, { Flags: flagsOf(model) }, haveSameNodes(lines)));
  return fatal(first, "The node's GPU lines must all have the Flags of the first", edits);
}

function differingModes(lines: readonly ConfLine[]): ConfFault | undefined {
  const modeOf = (line?: ConfLine) => line?.settings.get('autodetect')?.toLowerCase();
  const line = lines.find((other) => modeOf(other) !== modeOf(lines[0]));
  if (!line) return undefined;
  const edit = change(line, { AutoDetect: modeOf(lines[0]) }, haveSameNodes(lines));
  return fatal(line, 'An earlier line gives the node another AutoDetect', [edit]);
}
