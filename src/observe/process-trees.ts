import type { ObservedTask, ThreadGroup } from '../findings/observed.ts';
import { isAlive, listChildren, listThreads } from '../linux/procfs.ts';
import { parseSample, sampleThreads } from '../linux/sweep.ts';
import type { Gpu } from '../topology/devices.ts';
import type { Intent } from '../enforce/intents.ts';
import { giveWay, sliceIsOver } from '../linux/pacer.ts';
import type { Profile } from './task-details.ts';

/** The threads of tasks that have no job's cgroup to list them: each with its descendants. */
export async function sampleProcessTrees(
  intents: readonly Intent[],
  isBound: (pid: number) => boolean,
): Promise<ThreadGroup[][]> {
  const lists: string[] = [];
  for (const intent of intents) {
    const tids: number[] = [];
    const processes = isAlive(intent) ? [intent.pid] : [];
    for (const pid of processes) {
      for (const tid of listThreads(pid)) {
        if (sliceIsOver()) await giveWay();
        tids.push(tid);
        processes.push(...listChildren(pid, tid).filter((child) => !isBound(child)));
      }
    }
    lists.push(tids.join(' '));
    if (sliceIsOver()) await giveWay();
  }
  return (await sampleThreads(lists)).map(parseSample);
}

export function boundTask(
  { pid, uid, localId, cpus, hold, whyNotFenced }: Intent,
  groups: readonly ThreadGroup[],
  profile?: Profile,
  gpus: readonly Gpu[] = [],
): ObservedTask {
  return {
    pid,
    uid,
    localId,
    name: profile?.name ?? '',
    cpusPerTask: profile?.cpusPerTask,
    intended: { cpus, hold, whyNotFenced, source: 'affinityd' },
    groups,
    gpus,
  };
}
