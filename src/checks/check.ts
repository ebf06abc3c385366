import { gravestFirst, type Finding } from '../findings/finding.ts';
import type { Machine } from '../slurm/machine.ts';
import { checkGresCores } from './check-gres-cores.ts';
import { checkGresDevices } from './check-gres-devices.ts';
import { checkNodeLine } from './check-node-line.ts';
import { checkTaskPlugin } from './check-task-plugin.ts';
import { checkWiring } from './check-wiring.ts';
import type { Wiring } from './wiring.ts';

export interface Scope {
  /** All the nodes that have this node's faults, as a host list. Fixes are written for them. */
  readonly nodes?: string | undefined;
}

/** Slurm's configuration against the hardware. `details.nodeInvalid` predicts what Slurm does. */
export function check(machine: Machine, wiring: Wiring, { nodes }: Scope = {}): Finding[] {
  const { slurm } = machine;
  // Beside a slurm.conf, a missing gres.conf is an empty one. Beside a bare node line it is unknown.
  const gres = slurm.gres ?? (slurm.files?.slurm && { autoDetect: undefined, gpus: [] });
  return gravestFirst([
    ...checkNodeLine(machine, nodes),
    ...(gres ? [...checkGresCores(machine, gres), ...checkGresDevices(machine, gres)] : []),
    ...checkTaskPlugin(slurm, wiring),
    ...(slurm.files?.slurm ? checkWiring(slurm.files.slurm, slurm.version, wiring) : []),
  ]);
}
