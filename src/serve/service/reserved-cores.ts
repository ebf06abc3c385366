import type { Kernel } from '../../node/linux/kernel.ts';
import { listThreads } from '../../node/linux/procfs.ts';
import type { Log } from '../../base/log.ts';
import { messageOf } from '../../base/problem.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { reservedCpus } from '../../node/slurm/reserved-cpus.ts';
import { bindThread } from '../../bind/hold/apply.ts';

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
