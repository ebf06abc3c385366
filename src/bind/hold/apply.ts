import type { Intent } from '../../planner/intent.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Hierarchy, Resource, ResourceSet } from '../../node/linux/cgroups.ts';
import { unlessGone } from '../../base/files.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import { isAlive, type ProcessId } from '../../node/linux/procfs.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import { messageOf, Problem } from '../../base/problem.ts';

export type Undo = () => unknown;

/**
 * Cpuset first, affinity second, and both read back: a cpuset write can reset affinity, and
 * either can be cut down without an error. On any failure the task is left as it was.
 */
export function applyIntent(
  { cpusets, kernel }: SlurmCgroups,
  intent: Intent & ProcessId & { readonly cgroup: string },
  threads: readonly number[],
  /** Throws if the binding is no longer wanted. */
  confirm?: () => void,
): Promise<void> {
  const { cgroup, cpus, memory } = intent;
  return allOrNothing(async (undoCpusets, undoMasks) => {
    const restoreMasks = rememberMasks(kernel, threads);
    undoMasks.push(() => {
      if (isAlive(kernel, intent)) restoreMasks();
    });
    if (intent.hold === 'fence') await setCpuset(cpusets, cgroup, 'cpus', cpus, undoCpusets);
    if (intent.ownsCgroup && memory) await setCpuset(cpusets, cgroup, 'mems', memory, undoCpusets);

    if (undoCpusets.length > 0) confirm?.();
    if (!isAlive(kernel, intent)) throw new Error('the process has exited');
    bindThreads(kernel, threads, cpus);
    // A caller that gives up from here on sees the new mask, and says so.
    confirm?.();
  });
}

/** Runs `work`. If it fails, undoes the cpusets that it wrote and then the masks that it set. */
export async function allOrNothing(work: (cpusets: Undo[], masks: Undo[]) => Promise<void>) {
  const [cpusets, masks]: [Undo[], Undo[]] = [[], []];
  try {
    await work(cpusets, masks);
  } catch (error) {
    for (const undo of [...cpusets.reverse(), ...masks]) {
      // What cannot be undone has mostly exited; the first error is the one to report.
      await Promise.resolve()
        .then(undo)
        .catch(() => undefined);
    }
    if (error instanceof Problem) throw error;
    throw new Problem('kernel-refused', `the kernel refused the binding: ${messageOf(error)}`);
  }
}

/** Gives the function that puts the threads' present masks back, as far as the kernel lets it. */
export function rememberMasks(kernel: Kernel, tids: readonly number[]): () => void {
  const masks = tids.map((tid) => ({ tid, mask: unlessGone(() => kernel.getAffinity(tid)) }));
  return () => {
    for (const { tid, mask } of masks) {
      try {
        if (mask) kernel.setAffinity(tid, mask);
      } catch {
        // One thread that has gone, or refuses, must not keep the others from their masks.
      }
    }
  };
}

/** Throws unless each thread that still exists was granted just these CPUs. */
export function bindThreads(kernel: Kernel, tids: readonly number[], cpus: CpuSet): void {
  for (const tid of tids) {
    const granted = bindThread(kernel, tid, cpus) ?? cpus;
    if (!granted.equals(cpus)) throw new Error(`asked for CPU ${cpus} and got ${granted}`);
  }
}

/** Returns what the kernel granted, or undefined where the thread has exited. */
export function bindThread(kernel: Kernel, tid: number, cpus: CpuSet): CpuSet | undefined {
  return unlessGone(() => {
    kernel.setAffinity(tid, cpus);
    return kernel.getAffinity(tid);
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
