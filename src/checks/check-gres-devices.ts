import { groupBy, sum } from '../collections.ts';
import type { Finding } from '../findings/finding.ts';
import { placeOf, withSettings } from '../slurm/conf-edit.ts';
import { wordsOf } from '../slurm/conf-syntax.ts';
import { detectDevices } from '../slurm/gpu-detection.ts';
import { gpuWithFiles } from '../slurm/gpu-order.ts';
import type { GpuRecord, GresConf } from '../slurm/gres-conf.ts';
import type { Machine } from '../slurm/machine.ts';
import { formatGpuCounts, gpuCounts } from '../slurm/node-resources.ts';
import { setting } from '../slurm/slurm-conf.ts';
import { count, quote } from '../text.ts';
import { linksOf, proposeConf } from './conf.ts';

type Fault = Pick<Finding, 'message' | 'fix'> & { readonly nodeInvalid: boolean };

/** Checks that the node line, gres.conf and the hardware count the same GPUs, and their links. */
export function checkGresDevices(machine: Machine, gres: GresConf): Finding[] {
  const { nodeLine } = machine.slurm;
  const finding = (code: Finding['code'], line: { where: string }, fault?: Fault): Finding[] => {
    if (!fault) return [];
    const { nodeInvalid, ...words } = fault;
    return [
      {
        code,
        severity: nodeInvalid ? 'error' : 'warning',
        ...placeOf(line),
        ...words,
        details: { nodeInvalid },
      },
    ];
  };
  return [
    ...gres.gpus.flatMap((record) => [
      ...finding('gres-count-mismatch', record.line, filesFault(machine, gres, record)),
      ...finding('gres-links', record.line, linksFault(machine, gres, record)),
    ]),
    ...(nodeLine ? finding('gres-count-mismatch', nodeLine, totalFault(machine, gres)) : []),
  ];
}

function filesFault(machine: Machine, gres: GresConf, record: GpuRecord): Fault | undefined {
  const { line, devices } = record;
  if (devices.length > 0 && (record.count ?? devices.length) !== devices.length) {
    const message = `Count is ${record.count ?? 0}, but the line names ${count(devices.length, 'device')}. slurmd does not start.`;
    return { message, fix: withSettings(line.text, { Count: undefined }), nodeInvalid: true };
  }
  const earlier = new Set(
    gres.gpus.slice(0, gres.gpus.indexOf(record)).flatMap((r) => r.devices.map(String)),
  );
  const repeated = devices.find((files) => earlier.has(String(files)));
  if (repeated && machine.slurm.nodeName !== undefined) {
    return {
      message: `${quote(repeated.join())} is named twice. slurmd does not start.`,
      fix: `# ${line.text}`,
      nodeInvalid: true,
    };
  }
  // Where the source shows no GPU at all, it may just have been made without devices.
  const { gpus } = machine.devices;
  const missing = devices.find((files) => gpuWithFiles(gpus, files)?.pci === undefined);
  if (!missing || gpus.every(({ pci }) => pci === undefined)) return undefined;
  const message = `No GPU of this node is ${quote(missing.join())}. slurmd does not start without that file.`;
  return { message, fix: proposeConf(machine, {}).gresConf.join('\n'), nodeInvalid: true };
}

function totalFault(machine: Machine, gres: GresConf): Fault | undefined {
  const { nodeLine, files } = machine.slurm;
  const promised = gpuCounts(nodeLine?.settings.get('gres') ?? '');
  const offered = offeredGpus(machine, gres);
  if (!nodeLine || !offered) return undefined;
  const [promisedTotal, offeredTotal] = [sum([...promised.values()]), sum([...offered.values()])];
  if (
    files?.slurm &&
    promisedTotal > 0 &&
    !wordsOf(setting(files.slurm.lines, 'GresTypes')).has('gpu')
  ) {
    return {
      message:
        'The node line has GPUs, but GresTypes does not list gpu, so no job can ask for them.',
      fix: 'GresTypes=gpu',
      nodeInvalid: false,
    };
  }
  const isTyped = !gres.autoDetect && !offered.has('');
  const short = [...promised].some(
    ([type, amount]) => isTyped && type !== '' && (offered.get(type) ?? 0) < amount,
  );
  if (promisedTotal === offeredTotal && !short) return undefined;

  const nodeInvalid =
    short || offeredTotal < promisedTotal || (promisedTotal > 0 && detectsLinks(machine, gres));
  const others = (nodeLine.settings.get('gres') ?? '')
    .split(',')
    .filter((entry) => entry && !/^gpu\b/i.test(entry));
  const Gres = [formatGpuCounts(offered) || [], others].flat().join() || undefined;
  const unlisted = offeredTotal === 0 && machine.devices.gpus.length > 0;
  return {
    message: `The node line has ${formatGpuCounts(promised) || 'no GPU'}, but gres.conf yields ${formatGpuCounts(offered) || 'none'}. ${nodeInvalid ? 'Slurm marks the node invalid.' : 'The rest are never used.'}`,
    fix: unlisted
      ? proposeConf(machine, {}).gresConf.join('\n')
      : withSettings(nodeLine.text, { Gres }),
    nodeInvalid,
  };
}

/** Then each GPU reports an entry for every other, and slurmctld takes no more than it counts. */
function detectsLinks({ devices }: Machine, { autoDetect }: GresConf): boolean {
  const hasMig = devices.gpus.some(({ vendor, parts }) => vendor === 'nvidia' && parts);
  return autoDetect !== undefined && autoDetect.mode !== 'nvidia' && !hasMig;
}

/** By type. Undefined where Slurm detects them and we cannot see what it will find. */
function offeredGpus(
  { devices, slurm }: Machine,
  { autoDetect, gpus }: GresConf,
): Map<string, number> | undefined {
  if (autoDetect) {
    const found = detectDevices(devices.gpus, autoDetect.mode, slurm.version).length;
    return found === 0 ? undefined : new Map([['', found]]);
  }
  const byType = groupBy(
    gpus.filter(({ devices }) => devices.length > 0),
    ({ type = '' }) => type.toLowerCase(),
  );
  return new Map(
    [...byType].map(([type, records]) => [type, sum(records.map((r) => r.devices.length))]),
  );
}

function linksFault(
  machine: Machine,
  gres: GresConf,
  { links, devices, line }: GpuRecord,
): Fault | undefined {
  if (links === undefined) return undefined;
  const { gpus } = machine.devices;
  const gpu = gpuWithFiles(gpus, devices[0] ?? []);
  const real = gpu && devices.length === 1 ? linksOf(gpu, gpus) : undefined;
  const total = sum(gres.gpus.map((record) => record.devices.length));
  const entries = links.split(',').map((entry) => entry.trim());
  const cause = [
    devices.length > 1 && 'a line with Links may name only one file',
    entries.some((entry) => !/^(-1|\d+)$/.test(entry)) &&
      'each entry must be -1, 0 or a number of links',
    entries.filter((entry) => entry === '-1').length !== 1 &&
      'exactly one entry, its own, must be -1',
    !gres.autoDetect &&
      entries.length !== total &&
      `it needs one entry for each of the ${total} GPUs`,
    real !== undefined && real !== entries.join() && `the hardware has ${real}`,
  ].find((text) => text !== false);
  if (cause === undefined) return undefined;
  const nodeInvalid = gres.autoDetect !== undefined;
  const consequence = nodeInvalid
    ? 'Slurm drops the GPU and marks the node invalid'
    : 'Jobs may be given GPUs that are not linked';
  return {
    message: `Links=${quote(links)} is wrong: ${cause}. ${consequence}.`,
    fix: withSettings(line.text, { Link: undefined, Links: real }),
    nodeInvalid,
  };
}
