import { sum } from '../collections.ts';
import type { Finding } from '../findings/finding.ts';
import { IdSet } from '../ids/id-set.ts';
import { placeOf, withGeometry, withSettings } from '../slurm/conf-edit.ts';
import type { Machine } from '../slurm/machine.ts';
import { coreCount, formatGeometry, type Geometry, type NodeLine } from '../slurm/node-line.ts';
import { numberIn } from '../slurm/node-resources.ts';
import { setting } from '../slurm/slurm-conf.ts';
import { coresWithin, type Topology } from '../topology/topology.ts';
import { parametersLine, socketModes } from './socket-modes.ts';

/** The kernel's total shifts a little from boot to boot, and a node with less than its line is invalid. */
const MEMORY_MARGIN = 0.98;

export function checkNodeLine(machine: Machine, _nodes?: string): Finding[] {
  const { nodeLine } = machine.slurm;
  const findings = nodeLine ? [checkCounts(machine, nodeLine), checkMemory(machine, nodeLine)] : [];
  return [...findings, checkRegularity(machine)].filter((finding) => finding !== undefined);
}

/** The memory to write in a node line. That of GPUs, in nodes without CPUs, is left out. */
export function safeMemoryMiB({ numaNodes }: Topology): number | undefined {
  const total = sum(numaNodes.map((node) => (node.cpus.isEmpty ? 0 : (node.memoryMiB ?? 0))));
  return total === 0 ? undefined : Math.floor(total * MEMORY_MARGIN);
}

export function totalMemoryMiB({ numaNodes }: Topology): number | undefined {
  return sum(numaNodes.map((node) => node.memoryMiB ?? 0)) || undefined;
}

/** Where a few CPUs have gone offline, the counts that the node has with them back. */
export function intactGeometry({
  topology,
  numbering: { hardware },
}: Machine): Geometry | undefined {
  const { cores, online, offline } = topology;
  const threadsPerCore = Math.max(...cores.map((core) => core.cpus.size));
  const coresPerSocket = Math.max(
    ...hardware.socketCpus.map((cpus) => coresWithin(topology, cpus).length),
  );
  const cpus = hardware.sockets * coresPerSocket * threadsPerCore;
  const isHybrid = new Set(cores.map((core) => core.kind)).size > 1;
  if (isHybrid || cpus === online.size || cpus - online.size !== offline.size) return undefined;
  return { cpus, sockets: hardware.sockets, coresPerSocket, threadsPerCore };
}

function checkCounts(machine: Machine, line: NodeLine): Finding | undefined {
  const { numbering, slurm, topology } = machine;
  const { hardware } = numbering;
  if (haveSameShape(line, hardware)) return undefined;
  const isTooLarge = line.cpus > hardware.cpus;
  const nodeInvalid = isTooLarge && !slurm.parameters.has('config_overrides');
  const { consequence, harmful } = consequenceOf(machine, line, nodeInvalid);

  const intact = intactGeometry(machine);
  const mode = socketModes(machine).find(
    (m) => !m.objection && haveSameShape(line, m.numbering.hardware),
  );
  let fix = withGeometry(line.text, intact ?? hardware);
  if (mode) fix = parametersLine(mode.parameters);
  if (intact && haveSameShape(line, intact)) {
    fix = `chcpu --enable ${topology.offline} && systemctl restart slurmd`;
  }
  return {
    code: 'node-line-mismatch',
    severity: harmful ? 'error' : 'warning',
    ...placeOf(line),
    message: `The node line amounts to ${formatGeometry(line)}, but slurmd finds ${formatGeometry(hardware)}. ${consequence}`,
    fix,
    details: { configured: formatGeometry(line), hardware: formatGeometry(hardware), nodeInvalid },
  };
}

function consequenceOf({ numbering, slurm }: Machine, line: NodeLine, nodeInvalid: boolean) {
  const { hardware, geometry, abstractToMachine } = numbering;
  const harm = (consequence: string) => ({ consequence, harmful: true });
  const nuisance = (consequence: string) => ({ consequence, harmful: false });
  if (nodeInvalid) return harm('Slurm marks the node invalid.');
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

function checkMemory({ topology, slurm }: Machine, line: NodeLine): Finding | undefined {
  const [configured, total] = [numberIn(line, 'RealMemory'), totalMemoryMiB(topology)];
  const parameters = setting(slurm.files?.slurm?.lines ?? [], 'SlurmctldParameters') ?? '';
  const percent = Number(/node_reg_mem_percent=([\d.]+)/i.exec(parameters)?.[1] ?? 100);
  if (!configured || !total || (configured * percent) / 100 <= total) return undefined;
  const nodeInvalid = !slurm.parameters.has('config_overrides');
  return {
    code: 'node-line-mismatch',
    severity: nodeInvalid ? 'error' : 'warning',
    ...placeOf(line),
    message: `RealMemory is ${configured}, but the node has ${total} MiB. ${nodeInvalid ? 'Slurm marks the node invalid.' : 'Jobs can be promised memory that is not there.'}`,
    fix: withSettings(line.text, { RealMemory: safeMemoryMiB(topology) }),
    details: { configured, hardware: total, nodeInvalid },
  };
}

export function checkRegularity(machine: Machine): Finding | undefined {
  const { topology, numbering, slurm } = machine;
  const { hardware } = numbering;
  if (hardware.regular) return undefined;
  const mapped = IdSet.of(hardware.abstractToMachine);
  const [unused, phantom] = [topology.online.without(mapped), mapped.without(topology.online)];
  const efficient = IdSet.union(
    topology.cores.flatMap((c) => (c.kind === 'efficiency' ? c.cpus : [])),
  );
  const base = {
    code: 'irregular-numbering',
    ...(slurm.nodeLine && placeOf(slurm.nodeLine)),
    details: { unused: String(unused), phantom: String(phantom) },
  } as const;
  const advice = "export SLURM_AFFINITY_BIND=auto   # or relative lists: neither uses Slurm's ids";

  if (intactGeometry(machine)) {
    return {
      ...base,
      severity: 'warning',
      message: `CPU ${topology.offline} is offline, so slurmd counts ${formatGeometry(hardware)} and much of the node is lost. Do not write these counts into slurm.conf.`,
      fix: `chcpu --enable ${topology.offline} && systemctl restart slurmd`,
    };
  }
  if (phantom.isEmpty && !unused.isEmpty && unused.equals(efficient)) {
    return {
      ...base,
      severity: 'info',
      message: `Slurm leaves out the efficiency cores, CPU ${efficient}.`,
      fix: advice,
    };
  }
  const faults = [
    phantom.isEmpty ? [] : `names CPU ${phantom}, which is not online`,
    unused.isEmpty ? [] : `never uses CPU ${unused}`,
    coreCount(hardware) * hardware.threadsPerCore === hardware.cpus
      ? []
      : 'has counts that do not divide',
  ].flat();
  return {
    ...base,
    severity: 'warning',
    message: `Slurm's map of this node ${faults.join(', and ') || 'is uneven'}. Jobs may get other CPUs than scontrol shows.`,
    fix: topology.offline.isEmpty
      ? advice
      : `chcpu --enable ${topology.offline} && systemctl restart slurmd`,
  };
}

function haveSameShape(a: Geometry, b: Geometry): boolean {
  return (
    a.sockets === b.sockets &&
    a.coresPerSocket === b.coresPerSocket &&
    a.threadsPerCore === b.threadsPerCore
  );
}
