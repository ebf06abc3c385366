import type { Kernel } from '../../node/linux/kernel.ts';
import { parseThreadGroups, type ThreadGroup } from '../../node/linux/sweep.ts';
import type { TaskIntent } from '../state/task-intent.ts';
import { findOwners, splitByOwner, type Owners } from './ancestry.ts';
import type { JobFolder, Leaf } from './cgroup-tree.ts';

/** Reads the masks of the threads in cgroups, and gives each thread its task. */
export class LeafSampler {
  /** As `Kernel.groupByMask` wrote them. */
  #masks = new Map<Leaf, string>();
  /** By the leaf's path. Only these keep an orphan with its task. */
  readonly #owners = new Map<string, { readonly boundPids: string; readonly owners: Owners }>();

  constructor(private readonly kernel: Kernel) {}

  /** Reads the jobs in `due`, and forgets those that are not in `all`. */
  async sample(due: readonly JobFolder[], all: readonly JobFolder[]): Promise<void> {
    if (due.length === 0 && all.length > 0) return;
    const leaves = leavesOf(due);
    const lists = await this.kernel.readInBackground(leaves.map((leaf) => leaf.threadsFile));
    const masks = await this.kernel.groupByMask(lists);
    this.#masks = new Map(leaves.map((leaf, index) => [leaf, masks[index] ?? '']));
    const paths = new Set(leavesOf(all).map(({ path }) => path));
    for (const path of this.#owners.keys()) if (!paths.has(path)) this.#owners.delete(path);
  }

  /** By the task's pid. `intents` are those of the processes that were bound in this leaf. */
  async tasksIn(leaf: Leaf, intents: readonly TaskIntent[]): Promise<Map<number, ThreadGroup[]>> {
    const groups = parseThreadGroups(this.#masks.get(leaf) ?? '');
    const [only] = intents;
    // A leaf that Slurm made for one task needs no ancestry, unless that task bound others.
    const isAlone = leaf.isTasks && intents.length === 1 && only?.ownsCgroup;
    if (isAlone && groups.some(({ tids }) => tids.includes(only.pid))) {
      return new Map([[only.pid, groups]]);
    }
    const bound = new Set(intents.map(({ pid }) => pid));
    const [last, boundPids] = [this.#owners.get(leaf.path), [...bound].join()];
    const known = last?.boundPids === boundPids ? last.owners : undefined;
    const owners = await findOwners(this.kernel, groups, (pid) => bound.has(pid), known);
    this.#owners.set(leaf.path, { boundPids, owners });
    return splitByOwner(groups, owners);
  }
}

function leavesOf(jobs: readonly JobFolder[]): Leaf[] {
  return jobs.flatMap(({ steps }) => steps.flatMap(({ leaves }) => leaves));
}
