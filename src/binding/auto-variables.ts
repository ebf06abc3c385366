import { cyclic } from '../collections.ts';
import type { CpuSet } from '../ids/ids.ts';
import type { Machine } from '../slurm/machine.ts';
import type { Nic } from '../topology/devices.ts';
import { domainsOf } from '../placement/auto.ts';
import { distance } from '../placement/domains.ts';
import { gpuVariables } from './gpu-variables.ts';
import type { Launch } from './launch.ts';
import type { Instructions } from './outcome.ts';
import type { Plan } from './plan.ts';
import { threadVariables } from './thread-variables.ts';

/** What `auto` tells a task of its threads, its GPUs and its NIC. */
export function autoVariables(
  machine: Machine,
  launch: Launch,
  plan: Plan,
): Pick<Instructions, 'export' | 'unset'> {
  const { localId } = launch;
  const { cpus } = cyclic(plan.tasks, localId);
  const variables = threadVariables(machine, launch, plan);
  const nic = nearestNic(machine, cpus, localId);
  if (nic) variables.AFFINITY_NIC = nic.name;

  const gpus = gpuVariables(launch, plan);
  return { export: { ...variables, ...gpus.export }, unset: gpus.unset };
}

/** A node with a fabric does not compute over its Ethernet. Equally near NICs are dealt in turn. */
function nearestNic(machine: Machine, cpus: CpuSet, localId: number): Nic | undefined {
  const { nics } = machine.devices;
  const fabric = nics.filter(({ kind }) => kind === 'infiniband');
  const share = domainsOf(machine).around(cpus);
  const ranked = (fabric.length > 0 ? fabric : nics).flatMap((nic) =>
    nic.cpus ? [{ nic, away: nic.cpus.overlaps(cpus) ? -1 : distance(share, nic.cpus) }] : [],
  );
  const least = Math.min(...ranked.map(({ away }) => away));
  const nearest = ranked.filter(({ away }) => away === least);
  return nearest.length === 0 ? undefined : cyclic(nearest, localId).nic;
}
