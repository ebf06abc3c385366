import { change } from '../../../node/slurm/conf-draft.ts';
import { gpuWithFiles } from '../../../node/slurm/gpu-slots.ts';
import { linesNaming, type GpuRecord } from '../../../node/slurm/gres-conf.ts';
import { quote } from '../../../base/text.ts';
import { faultAt, INVALID, type ConfFault } from '../conf-fault.ts';
import { isCompared, type Inventory } from './inventory.ts';
import { linksOf } from './lines.ts';

export function checkLinks(inventory: Inventory): ConfFault[] {
  const used = new Set(inventory.slots.flatMap(({ record }) => record ?? []));
  return [...used].flatMap((record) => checkRecord(inventory, record) ?? []);
}

function checkRecord(inventory: Inventory, record: GpuRecord): ConfFault | undefined {
  const { links, devices, line } = record;
  if (links === undefined) return undefined;
  const { gres, gpus, slots, detected } = inventory;
  const mode = gres.autoDetect?.mode;
  const isChecked = mode !== 'nvidia' && slots.some((s) => s.record === record && isCompared(s));
  const peers = isChecked
    ? gpus
    : gpus.filter((gpu) => slots.some(({ files = [] }) => gpuWithFiles([gpu], files)));
  const total = isChecked ? detected.length : slots.length;
  const gpu = devices.length === 1 ? gpuWithFiles(peers, devices[0] ?? []) : undefined;
  // For AMD and Intel, Slurm uses the list only to put the GPUs in order.
  const inOrder = gpu && peers.map((peer) => (peer === gpu ? -1 : 0)).join();
  const real = gpu?.vendor === 'nvidia' ? linksOf(gpu, peers) : isChecked ? inOrder : undefined;

  const entries = links.split(',').map((entry) => entry.trim());
  const malformed = [
    entries.some((entry) => !/^(-1|\d+)$/.test(entry)) &&
      'each entry must be -1, 0 or a number of links',
    entries.filter((entry) => entry === '-1').length !== 1 &&
      'exactly one entry, its own, must be -1',
  ].find((text) => text !== false);
  const untrue = [
    devices.length > 1 && 'a line with Links may name only one file',
    entries.length !== total && `it needs one entry for each of the ${total} GPUs`,
    real !== undefined && real !== entries.join() && `the hardware has ${real}`,
    isChecked &&
      gpu &&
      entries.indexOf('-1') !== peers.indexOf(gpu) &&
      'its -1 is not at its place in PCI order',
  ].find((text) => typeof text === 'string');
  const cause = malformed ?? untrue;
  if (cause === undefined) return undefined;

  // slurmctld reads the list only where it keeps track of each GPU.
  const isRead =
    slots.some((slot) => slot.record?.cores ?? slot.detected) ||
    linesNaming(gres.lines, 'shard').length > 0;
  // AutoDetect=nvidia puts what it finds, which has no links, in the line's place.
  const isDropped = mode === 'nvidia' && slots.some((s) => s.record === record && s.detected);
  const nodeInvalid = !malformed && (isChecked || (isRead && !isDropped && entries.length > total));
  const consequence = malformed
    ? 'Slurm ignores it.'
    : 'Jobs may be given GPUs that are not linked.';
  return faultAt(line, 'gres-links', {
    message: `Links=${quote(links)} is wrong: ${cause}. ${nodeInvalid ? INVALID : consequence}`,
    nodeInvalid,
    edits: [change(line, { Link: undefined, Links: real }, malformed !== undefined && !real)],
  });
}
