/** Whether Slurm's ids match the online CPUs one to one. */
import type { Finding } from '../../base/finding.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import { placeOf } from '../../node/slurm/conf-edit.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { coreCount, formatGeometry, type Geometry } from '../../node/slurm/node-line.ts';
import { coresWithin } from '../../node/topology/topology.ts';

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

export function enableCommand({ topology }: Machine): string {
  return `chcpu --enable ${topology.offline} && systemctl restart slurmd`;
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
      fix: enableCommand(machine),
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
    fix: topology.offline.isEmpty ? advice : enableCommand(machine),
  };
}
