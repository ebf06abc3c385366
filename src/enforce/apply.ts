import type { CpuSet } from '../ids/ids.ts';
import { getAffinity, setAffinity } from '../linux/affinity.ts';
import type { Hierarchy, Resource, ResourceSet } from '../linux/cgroups.ts';
import { unlessGone } from '../linux/files.ts';
import { isAlive, listThreads } from '../linux/procfs.ts';
import { messageOf, Problem } from '../problem.ts';
import type { Intent } from './intents.ts';

type Undo = () => unknown;

/**
 * Cpuset first, affinity second, and both read back: a cpuset write can reset affinity, and
 * either can be cut down without an error. On any failure the task is left as it was.
 */
export async function applyIntent(
  cpusets: Hierarchy,
  intent: Intent,
  hasThreads: boolean,
  /** Throws if the binding is no longer wanted, once the slow writes are done. */
  confirm?: () => void,
): Promise<void> {
  const { cgroup, cpus, memory } = intent;
  const undoCpusets: Undo[] = [];
  const undoMasks: Undo[] = [];
  try {
    const threads = hasThreads ? listThreads(intent.pid) : [intent.pid];
    for (const tid of threads) {
      const before = unlessGone(() => getAffinity(tid));
      if (before) undoMasks.push(() => isAlive(intent) && bindThread(tid, before));
    }
    if (intent.hold === 'fence') await setCpuset(cpusets, cgroup, 'cpus', cpus, undoCpusets);
    if (intent.ownsCgroup && memory) await setCpuset(cpusets, cgroup, 'mems', memory, undoCpusets);

    if (undoCpusets.length > 0) confirm?.();
    if (!isAlive(intent)) throw new Error('the process has exited');
    for (const tid of threads) {
      const granted = bindThread(tid, cpus) ?? cpus;
      if (!granted.equals(cpus)) throw new Error(`asked for CPU ${cpus} and got ${granted}`);
    }
  } catch (error) {
    for (const undo of [...undoCpusets, ...undoMasks]) {
      // What cannot be undone has mostly exited; the first error is the one to report.
      await Promise.resolve()
        .then(undo)
        .catch(() => undefined);
    }
    if (error instanceof Problem) throw error;
    throw new Problem('kernel-refused', `the kernel refused the binding: ${messageOf(error)}`);
  }
}

/** Returns what the kernel granted, or undefined where the thread has exited. */
export function bindThread(tid: number, cpus: CpuSet): CpuSet | undefined {
  return unlessGone(() => {
    setAffinity(tid, cpus);
    return getAffinity(tid);
  });
}

/** Writes one half of a cpuset and reads it back. An unchanged one is left, and gives false. */
export async function setCpuset<R extends Resource>(
  cpusets: Hierarchy,
  cgroup: string,
  resource: R,
  wanted: ResourceSet<R>,
  undo: Undo[] = [],
): Promise<boolean> {
  const differs = !cpusets.requested(cgroup, resource)?.equals(wanted);
  if (differs) {
    // A cpuset with tasks cannot be emptied again, so undoing writes what it used to inherit.
    const before = cpusets.effective(cgroup, resource);
    await cpusets.write(cgroup, resource, wanted);
    if (before) undo.push(() => cpusets.write(cgroup, resource, before));
  }
  const granted = cpusets.effective(cgroup, resource);
  if (!granted?.equals(wanted)) {
    throw new Error(`wrote cpuset.${resource}=${wanted} and got ${granted ?? 'nothing'}`);
  }
  return differs;
}
