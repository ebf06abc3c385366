import { IdSet } from '../../node/ids/id-set.ts';
import { change, type Edit } from '../../node/slurm/conf-draft.ts';
import { placeOf, withGeometry } from '../../node/slurm/conf-edit.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import {
  coreCount,
  formatGeometry,
  haveSameShape,
  type NodeLine,
} from '../../node/slurm/node-line.ts';
import { numberIn } from '../../node/slurm/node-resources.ts';
import { setting } from '../../node/slurm/slurm-conf.ts';
import { SLURMD_CONF } from '../../node/slurm/slurmd-arguments.ts';
import { hostMemoryMiB, totalMemoryMiB, type Topology } from '../../node/topology/topology.ts';
import { enableCommand, intactGeometry } from './check-regularity.ts';
import { adviceIfShared, faultAt, INVALID, type ConfFault, type Subject } from './conf-fault.ts';
import { describeMemoryFault } from './memory-fault.ts';
import { editsForMode, socketModes } from './socket-modes.ts';

/** The kernel's total shifts a little from boot to boot, and a node with less than its line is invalid. */
const MEMORY_MARGIN = 0.98;

export function checkNodeLine(subject: Subject): ConfFault[] {
  const line = subject.slurm.nodeLine;
  if (!line) return [];
  const memory = checkMemory(subject, line) ?? checkUnstatedMemory(subject, line);
  return [checkCounts(subject, line), memory].filter((fault) => fault !== undefined);
}

/** The memory to write in a node line. */
export function safeMemoryMiB(topology: Topology): number | undefined {
  return Math.floor(hostMemoryMiB(topology) * MEMORY_MARGIN) || undefined;
}

export function checkCounts(subject: Subject, line: NodeLine): ConfFault | undefined {
  const { topology, numbering, slurm } = subject;
  const { hardware } = numbering;
  if (haveSameShape(line, hardware) || countsOnlyCpus(subject, line)) return undefined;
  const nodeInvalid = line.cpus > hardware.cpus && !slurm.parameters.has('config_overrides');
  const { consequence, harmful } = consequenceOf(subject, line, nodeInvalid);
  return faultAt(line, 'node-line-mismatch', {
    severity: harmful ? 'error' : 'warning',
    message: `The node line amounts to ${formatGeometry(line)}, but slurmd finds ${formatGeometry(hardware)}. ${consequence}`,
    nodeInvalid,
    shortfall: nodeInvalid
      ? { unit: 'CPUs', has: topology.online.size, needs: line.cpus }
      : undefined,
    details: { configured: formatGeometry(line), hardware: formatGeometry(hardware) },
    ...remedyForCounts(subject, line),
  });
}

/**
 * Slurm's manual has such a line for sites that hand out threads one by one. Where cores have one
 * thread, or the line states its sockets, it only hides the real sockets from Slurm.
 */
function countsOnlyCpus({ numbering, slurm }: Machine, line: NodeLine): boolean {
  const unit = setting(slurm.files?.slurm?.lines ?? [], 'SelectTypeParameters') ?? '';
  const wrapsAround = IdSet.of(numbering.abstractToMachine).size < line.cpus;
  const { cpus, sockets, threadsPerCore } = numbering.hardware;
  const statesSockets = ['sockets', 'socketsperboard'].some((key) => line.settings.has(key));
  const isMeant = !statesSockets && (threadsPerCore > 1 || sockets === 1);
  return /cr_cpu/i.test(unit) && isFlat(line, cpus) && isMeant && !wrapsAround;
}

function isFlat(line: NodeLine, cpus: number): boolean {
  return (
    line.sockets === cpus && line.cpus === cpus && coreCount(line) * line.threadsPerCore === cpus
  );
}

function remedyForCounts(
  subject: Subject,
  line: NodeLine,
): { advice?: string | undefined; edits?: Edit[] } {
  const { topology, numbering, slurm } = subject;
  const { hardware } = numbering;
  const intact = intactGeometry(subject);
  if (intact && haveSameShape(line, intact)) return { advice: enableCommand(subject) };
  const lacksOnlyThreads =
    line.sockets === hardware.sockets &&
    coreCount(line) === coreCount(hardware) &&
    coreCount(line) * line.threadsPerCore === hardware.cpus + topology.offline.size;
  if (lacksOnlyThreads && hardware.threadsPerCore === 1 && !topology.offline.isEmpty) {
    return { advice: 'echo on >/sys/devices/system/cpu/smt/control && systemctl restart slurmd' };
  }
  if (!intact && !hardware.regular && hardware.cpus < line.cpus) {
    return { advice: '# Some CPUs are missing or hidden. Mend the node, and keep its line.' };
  }
  const mode = socketModes(subject).find(
    (one) => !one.objection && haveSameShape(line, one.numbering.hardware),
  );
  const forMode = mode && editsForMode(subject, mode);
  if (forMode) return { edits: forMode };
  // A line with just this node's number of CPUs was written for nodes like it.
  const forAll = isFlat(line, hardware.cpus);
  const into = (text: string) => [withGeometry(text, intact ?? hardware, slurm.nodeLine)];
  return { advice: forAll ? undefined : adviceIfShared(subject), edits: [{ line, into, forAll }] };
}

function consequenceOf({ numbering, slurm }: Machine, line: NodeLine, nodeInvalid: boolean) {
  const { hardware, geometry, abstractToMachine } = numbering;
  const harm = (consequence: string) => ({ consequence, harmful: true });
  const nuisance = (consequence: string) => ({ consequence, harmful: false });
  if (nodeInvalid) return harm(INVALID);
  if (IdSet.of(abstractToMachine).size < abstractToMachine.length) {
    return harm('Ids wrap around, so that different jobs share CPUs.');
  }
  if (coreCount(line) > coreCount(hardware)) {
    return nuisance(
      'Slurm takes threads for cores, so different jobs share a core, and it knows no sockets.',
    );
  }
  if (line.threadsPerCore < hardware.threadsPerCore) {
    return slurm.version.atLeast('23.11')
      ? nuisance('Jobs get only the first threads of their cores.')
      : harm(
          `In Slurm ${slurm.version}, jobs then get sibling threads as cores, and part of the node is never used.`,
        );
  }
  if (line.threadsPerCore > hardware.threadsPerCore) {
    return harm('Slurm takes separate cores for threads of one.');
  }
  if (coreCount(line) < coreCount(hardware)) {
    return nuisance("Some cores are never used, and Slurm's sockets are not the real ones.");
  }
  return geometry.sockets === hardware.sockets
    ? nuisance("slurmd overrides the line's sockets; from Slurm 26.05 it no longer does.")
    : nuisance(
        "Slurm's sockets are not the real ones, so it cannot keep jobs near their memory and GPUs.",
      );
}

function checkMemory(subject: Subject, line: NodeLine): ConfFault | undefined {
  const { topology, slurm } = subject;
  const [configured, total] = [numberIn(line, 'RealMemory'), totalMemoryMiB(topology)];
  const parameters = setting(slurm.files?.slurm?.lines ?? [], 'SlurmctldParameters') ?? '';
  const percent = Number(/node_reg_mem_percent=([\d.]+)/i.exec(parameters)?.[1] ?? 100);
  if (!configured || !total || (configured * percent) / 100 <= total) return undefined;
  const nodeInvalid = !slurm.parameters.has('config_overrides');
  const memory = { nodeMiB: total, configuredMiB: configured, nodeInvalid };
  return faultAt(line, 'node-line-mismatch', {
    message: describeMemoryFault(memory),
    nodeInvalid,
    memory,
    shortfall: nodeInvalid ? { unit: 'MiB', has: total, needs: configured } : undefined,
    advice: adviceIfShared(subject),
    edits: [change(line, { RealMemory: safeMemoryMiB(topology) })],
    details: { configured, hardware: total },
  });
}

function checkUnstatedMemory({ topology, slurm }: Subject, line: NodeLine): ConfFault | undefined {
  const isInSite = placeOf(line).file !== undefined && !slurm.files?.slurm?.isFragment;
  const lines = isInSite ? slurm.files?.slurm?.lines : undefined;
  const total = totalMemoryMiB(topology);
  // A dynamic node's slurmd states the memory by itself.
  const isDynamic = line.where === SLURMD_CONF;
  if (line.settings.has('realmemory') || isDynamic || total === undefined) return undefined;
  const isCounted = lines && /memory/i.test(setting(lines, 'SelectTypeParameters') ?? 'memory');
  const memory = { nodeMiB: total, configuredMiB: undefined, nodeInvalid: false };
  return faultAt(line, 'node-line-mismatch', {
    severity: isCounted ? 'warning' : 'info',
    message: describeMemoryFault(memory),
    memory,
    nodeInvalid: false,
    edits: [change(line, { RealMemory: safeMemoryMiB(topology) })],
    details: { configured: 1, hardware: total },
  });
}
