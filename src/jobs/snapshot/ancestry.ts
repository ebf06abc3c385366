import type { ThreadGroup } from '../../node/linux/sweep.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import { listThreads, readStatus } from '../../node/linux/procfs.ts';

/** The task of each thread, by pid. On cgroup v1 slurmstepd is among them, and belongs to none. */
export type Owners = ReadonlyMap<number, number | undefined>;

/**
 * Finds the task of each thread in a cgroup: its nearest ancestor that was bound, else its
 * furthest one in the cgroup. What is `known` is kept, which also keeps orphans with their task.
 */
export async function findOwners(
  kernel: Kernel,
  groups: readonly ThreadGroup[],
  isBound: (pid: number) => boolean,
  known: Owners = new Map(),
): Promise<Owners> {
  const members = new Set(groups.flatMap((group) => group.tids));
  const owners = new Map([...known].filter(([tid]) => members.has(tid)));
  for (const tid of members) {
    if (owners.has(tid)) continue;
    if (kernel.clock.sliceIsOver()) await kernel.clock.giveWay();
    const { processes, owner } = climb(kernel, tid, members, isBound, owners);
    for (const pid of processes) {
      for (const thread of listThreads(kernel, pid)) owners.set(thread, owner);
    }
  }
  return owners;
}

/** The processes from a thread's own up to its task, and that task. */
function climb(
  kernel: Kernel,
  tid: number,
  members: ReadonlySet<number>,
  isBound: (pid: number) => boolean,
  known: Owners,
): { processes: number[]; owner: number | undefined } {
  const processes: number[] = [];
  for (let status = readStatus(kernel, tid); status; status = readStatus(kernel, status.parent)) {
    const { pid, parent, name, uid } = status;
    const isTop = !members.has(parent);
    if (isTop && uid === 0 && name === 'slurmstepd' && !isBound(pid)) break;
    processes.push(pid);
    const owner = isTop || isBound(pid) ? pid : known.get(parent);
    if (owner !== undefined) return { processes, owner };
  }
  return { processes, owner: processes.at(-1) };
}

export function splitByOwner(
  groups: readonly ThreadGroup[],
  owners: Owners,
): Map<number, ThreadGroup[]> {
  const tasks = new Map<number, { cpus: ThreadGroup['cpus']; tids: number[] }[]>();
  for (const { cpus, tids } of groups) {
    for (const tid of tids) {
      const owner = owners.get(tid);
      if (owner === undefined) continue;
      const own = tasks.get(owner) ?? [];
      const last = own.at(-1);
      if (last?.cpus === cpus) last.tids.push(tid);
      else tasks.set(owner, [...own, { cpus, tids: [tid] }]);
    }
  }
  return tasks;
}
