import type { CpuSet } from '../ids/ids.ts';
import type { Kernel } from '../linux/kernel.ts';
import { listThreads } from '../linux/procfs.ts';
import type { Log } from '../log.ts';
import { messageOf } from '../problem.ts';
import type { Machine } from '../slurm/machine.ts';
import { reservedCores } from '../slurm/node-resources.ts';
import { setting } from '../slurm/slurm-conf.ts';
import { bindThread } from '../enforce/apply.ts';

/** Keeps the daemon on the cores that Slurm reserves for the system, where there are any. */
export function keepToReservedCores(
  kernel: Kernel,
  pid: number,
  log: Log,
): (machine: Machine) => void {
  const original = kernel.getAffinity(pid);
  let present = original;
  return (machine) => {
    try {
      const reserved = reservedCpus(machine)?.intersect(original);
      const cpus = reserved && !reserved.isEmpty ? reserved : original;
      if (cpus.equals(present)) return;
      for (const tid of listThreads(kernel, pid)) bindThread(kernel, tid, cpus);
      present = cpus;
      log.info({ cpus }, 'the daemon has moved');
    } catch (error) {
      log.warn({ cause: messageOf(error) }, 'cannot move to the reserved cores');
    }
  };
}

function reservedCpus({ slurm, numbering }: Machine): CpuSet | undefined {
  const scheduler = setting(slurm.files?.slurm?.lines ?? [], 'SchedulerParameters') ?? '';
  if (slurm.whyUnknown !== undefined) return undefined;
  const cores =
    slurm.nodeLine && reservedCores(slurm.nodeLine, /spec_cores_first/i.test(scheduler));
  return cores && numbering.cpusOfCores(cores);
}
