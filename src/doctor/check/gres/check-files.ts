/** Whether the device files that gres.conf names exist. slurmd waits 20 s for one, and gives up. */
import { isAmong } from '../../../node/live/device-signs.ts';
import { change, removal, type Edit } from '../../../node/slurm/conf-draft.ts';
import type { ConfLine } from '../../../node/slurm/conf-syntax.ts';
import { gpuWithFiles } from '../../../node/slurm/gpu-slots.ts';
import { filesOf, linesNaming, parseCount } from '../../../node/slurm/gres-conf.ts';
import { compressHosts } from '../../../node/slurm/hostlist.ts';
import type { Machine } from '../../../node/slurm/machine.ts';
import { count, quote } from '../../../base/text.ts';
import { adviceIfShared, faultAt, type ConfFault, type Subject } from '../conf-fault.ts';
import { driverCommand, lackOfGpus, type Inventory } from './inventory.ts';
import { withFiles } from './lines.ts';

const GPU_FILE = /^\/dev\/(nvidia\d+|dri\/renderD\d+)$/;
const CARD_FILE = /^\/dev\/dri\/card\d+$/;
const MIG_FILE = /^\/dev\/nvidia-caps\//;

/** Undefined where the source cannot tell. */
export function exists(machine: Machine, inventory: Inventory, file: string): boolean | undefined {
  const { slurm, devices } = machine;
  const { gres, gpus, withoutDriver, usable } = inventory;
  if (slurm.absentFiles) return !slurm.absentFiles.has(file);
  const isCaptured = isAmong(machine.deviceFiles, file);
  if (isCaptured !== undefined || !devices.hasPci) return isCaptured;
  const owner = gpuWithFiles(gpus, [file]);
  if (owner) return !withoutDriver.includes(owner);
  if (GPU_FILE.test(file)) return false;
  if (MIG_FILE.test(file)) {
    const isUnclear = gpus.some(
      ({ parts, minor }) => minor === undefined || parts?.some(({ files }) => files.length === 0),
    );
    return isUnclear ? undefined : false;
  }
  // The console's adapter has such a file too, so only their number can show that one is missing.
  const cards = gres.gpus
    .flatMap((record) => record.devices.flat())
    .filter((f) => CARD_FILE.test(f));
  return CARD_FILE.test(file) &&
    cards.length > usable.length &&
    (usable.length === 0 || gpus.some(({ cardFile }) => cardFile) || file === cards.at(-1))
    ? false
    : undefined;
}

export function checkFiles(subject: Subject, inventory: Inventory): ConfFault | undefined {
  const { gres, gpus, withoutDriver, usable, promisedTotal } = inventory;
  const isAbsent = (file: string) => exists(subject, inventory, file) === false;
  const lines = gres.lines.filter((line) => filesOf(line).some(isAbsent));
  const [first] = lines;
  if (!first) return undefined;
  const absent = [...new Set(lines.flatMap(filesOf).filter(isAbsent))];
  const isGpus = linesNaming(lines, 'gpu').length > 0;
  const lacksGpus = isGpus && subject.devices.hasPci && usable.length < promisedTotal;
  const report = (cause: string, remedy: Pick<ConfFault, 'advice'> & { edits?: Edit[] }) =>
    faultAt(first, 'gres-count-mismatch', {
      message: `${cause}There is no ${quote(compressHosts(absent))}, and slurmd does not start without it.`,
      nodeInvalid: true,
      ...(lacksGpus && lackOfGpus(inventory)),
      ...remedy,
    });

  if (isGpus && withoutDriver.length > 0) {
    const cause = `No driver is loaded for ${count(withoutDriver.length, 'GPU')}. `;
    return report(cause, { advice: driverCommand(withoutDriver) });
  }
  if (absent.every((file) => gpuWithFiles(gpus, [file]))) {
    return report('The driver has not made its files. ', { advice: driverCommand(gpus) });
  }
  return report(
    lacksGpus
      ? `The node has ${usable.length === 0 ? 'no GPU' : count(usable.length, 'GPU')}. `
      : '',
    {
      advice: lacksGpus ? adviceIfShared(subject) : undefined,
      edits: lines.map((line) => without(line, isAbsent)),
    },
  );
}

function without(line: ConfLine, isAbsent: (file: string) => boolean): Edit {
  const files = filesOf(line);
  const kept = files.filter((file) => !isAbsent(file));
  if (kept.length === 0 || line.settings.has('multiplefiles')) return removal(line);
  // Shards are spread evenly over their line's GPUs.
  const stated = line.settings.get('count');
  const Count = stated && Math.floor((parseCount(stated) * kept.length) / files.length);
  return change(line, { ...withFiles(kept), Count });
}
