import type { ThreadGroup } from '../../node/linux/sweep.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import { isAlive, listChildren, listThreads, type ProcessId } from '../../node/linux/procfs.ts';
import { parseThreadGroups } from '../../node/linux/sweep.ts';

/** The threads of tasks that have no job's cgroup to list them: each with its descendants. */
export async function sampleProcessTrees(
  kernel: Kernel,
  tasks: readonly ProcessId[],
  /** Every bound process. One that is below another is a task of its own. */
  roots: ReadonlySet<number>,
): Promise<ThreadGroup[][]> {
  const { clock } = kernel;
  const lists: string[] = [];
  for (const task of tasks) {
    const tids: number[] = [];
    const processes = isAlive(kernel, task) ? [task.pid] : [];
    for (const pid of processes) {
      for (const tid of listThreads(kernel, pid)) {
        if (clock.sliceIsOver()) await clock.giveWay();
        tids.push(tid);
        processes.push(...listChildren(kernel, pid, tid).filter((child) => !roots.has(child)));
      }
    }
    lists.push(tids.join(' '));
    if (clock.sliceIsOver()) await clock.giveWay();
  }
  return (await kernel.groupByMask(lists)).map(parseThreadGroups);
}
