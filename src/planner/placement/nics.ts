/** Which NIC each task should use, and how communication libraries are told of it. */
import { groupBy } from '../../base/collections.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { Environment } from '../../node/slurm/task-environment.ts';
import type { Devices, Gpu, Nic } from '../../node/topology/devices.ts';
import type { Topology } from '../../node/topology/topology.ts';

export interface PlacedTask {
  readonly cpus: CpuSet;
  /** Its own GPUs. The first one decides. */
  readonly gpus: readonly Gpu[];
}

/** The variables that `nicVariables` reads. A user who has set one has chosen for that library. */
export const NIC_VARIABLES = [
  'UCX_NET_DEVICES',
  'FI_VERBS_DEVICE_NAME',
  'FI_VERBS_IFACE',
  'FI_CXI_DEVICE_NAME',
  'FI_TCP_IFACE',
] as const;

/** Where nothing else decides, the first of these is the one that jobs compute over. */
const NETWORKS = ['slingshot', 'infiniband', 'roce', 'ethernet'] as const;

/**
 * For each task, the NIC nearest its GPU in the PCIe tree, or with no GPU the one nearest its CPUs.
 * Equally near NICs get equal numbers of tasks. Undefined where no NIC has a known place.
 */
export function assignNics(machine: Machine, tasks: readonly PlacedTask[]): (Nic | undefined)[] {
  const nics = computeNics(machine.devices);
  const known = new Map<Gpu | string, Nic[]>();
  const choices = tasks.map(({ cpus, gpus: [gpu] }) => {
    const key = gpu?.cpus ? gpu : `${gpu?.id ?? ''} ${cpus}`;
    const nearest = known.get(key) ?? nearestNics(machine.topology, nics, gpu, gpu?.cpus ?? cpus);
    known.set(key, nearest);
    return nearest;
  });

  const load = new Map<Nic, number>();
  const loadOf = (nic: Nic) => load.get(nic) ?? 0;
  const assigned = tasks.map((): Nic | undefined => undefined);
  // Tasks with the least choice go first, and the others fill the gaps.
  for (const [task, nearest] of [...choices.entries()].sort(
    ([, a], [, b]) => a.length - b.length,
  )) {
    const [nic] = nearest.toSorted((a, b) => loadOf(a) - loadOf(b));
    if (nic) load.set(nic, loadOf(nic) + 1);
    assigned[task] = nic;
  }
  return assigned;
}

/** What UCX and libfabric have to be told to use this NIC, less what the user has told them. */
export function nicVariables(nic: Nic, variables: Environment): Record<string, string> {
  const { name, kind, port = 1, cxiDevice } = nic;
  const isSet = (prefix: string) =>
    NIC_VARIABLES.some((key) => key.startsWith(prefix) && Boolean(variables[key]));
  const ucx = { UCX_NET_DEVICES: kind === 'infiniband' ? `${name}:${port}` : name };
  const libfabric: Record<Nic['kind'], Record<string, string>> = {
    infiniband: { FI_VERBS_DEVICE_NAME: name },
    slingshot: cxiDevice === undefined ? {} : { FI_CXI_DEVICE_NAME: cxiDevice },
    ethernet: { FI_TCP_IFACE: name },
  };
  return { ...(isSet('UCX_') ? {} : ucx), ...(isSet('FI_') ? {} : libfabric[kind]) };
}

/**
 * Tasks must all be on one network to reach each other. That is never plain Ethernet beside a
 * fabric, and of several fabrics it is the one that was built next to the GPUs.
 */
function computeNics({ nics, gpus }: Devices): readonly Nic[] {
  const byNetwork = groupBy(nics, ({ kind, isRoce }) => (isRoce ? 'roce' : kind));
  const present = NETWORKS.flatMap((network) => {
    const own = byNetwork.get(network) ?? [];
    const served = gpus.filter((gpu) => own.some((nic) => sharedBridges(gpu, nic) > 1)).length;
    return own.length === 0 ? [] : { own, served: network === 'ethernet' ? 0 : served };
  });
  return present.sort((a, b) => b.served - a.served)[0]?.own ?? [];
}

function nearestNics(topology: Topology, nics: readonly Nic[], gpu: Gpu | undefined, cpus: CpuSet) {
  const sharing = (domains: readonly CpuSet[]) => {
    const own = domains.filter((domain) => domain.overlaps(cpus));
    return (nic: Nic) => Number(own.some((domain) => nic.cpus?.overlaps(domain)));
  };
  const measures: ((nic: Nic) => number)[] = [
    (nic) => sharedBridges(gpu, nic),
    (nic) => nic.cpus?.intersect(cpus).size ?? 0,
    sharing(topology.numaNodes.map((node) => node.cpus)),
    sharing(topology.packages),
  ];
  return measures.reduce(
    (left, nearness) => {
      const scores = left.map(nearness);
      const best = Math.max(...scores);
      return left.filter((_, index) => scores[index] === best);
    },
    nics.filter((nic) => nic.cpus !== undefined || sharedBridges(gpu, nic) > 1),
  );
}

/** 1 is only the host bridge. More means a PCIe switch, and the more, the nearer. */
function sharedBridges(gpu: Gpu | undefined, { pciePath = [] }: Nic): number {
  const parting = pciePath.findIndex((bridge, depth) => bridge !== gpu?.pciePath?.[depth]);
  return parting < 0 ? pciePath.length : parting;
}
