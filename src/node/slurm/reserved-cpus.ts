import type { CpuSet } from '../ids/ids.ts';
import type { Machine } from './machine.ts';
import { reservedCores } from './node-resources.ts';
import { setting } from './slurm-conf.ts';

/** Those that Slurm keeps for the system. */
export function reservedCpus({ slurm, numbering }: Machine): CpuSet | undefined {
  const scheduler = setting(slurm.files?.slurm?.lines ?? [], 'SchedulerParameters') ?? '';
  if (slurm.whyUnknown !== undefined) return undefined;
  const cores =
    slurm.nodeLine && reservedCores(slurm.nodeLine, /spec_cores_first/i.test(scheduler));
  return cores && numbering.cpusOfCores(cores);
}
