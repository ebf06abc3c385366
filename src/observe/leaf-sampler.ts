import { areSame } from '../collections.ts';
import type { ThreadGroup } from '../findings/observed.ts';
import { readLastPid } from '../linux/procfs.ts';
import { parseSample, readThreadLists, sampleThreads, type Sample } from '../linux/sweep.ts';
import { findOwners, splitByOwner, type Owners } from './ancestry.ts';
import type { Leaf } from './cgroup-tree.ts';
import type { Intent } from '../enforce/intents.ts';

/** What was worked out about a leaf, which holds while its threads and its step's intents do. */
interface Attribution {
  readonly sample: Sample;
  readonly boundPids: string;
  readonly owners: Owners;
  /** By the task's pid. */
  readonly tasks: ReadonlyMap<number, readonly ThreadGroup[]>;
}

/** Reads the masks of the threads in cgroups, and gives each thread its task. */
export class LeafSampler {
  #listed: { leaves: readonly Leaf[]; lastPid: number; lists: readonly string[] } | undefined;
  readonly #attributions = new Map<string, Attribution>();

  /**
   * Listing a cgroup's threads costs more than reading their masks. The lists hold while the node
   * starts no thread, and no watch reports a move, which would give new leaves.
   */
  async sample(leaves: readonly Leaf[]): Promise<Sample[]> {
    const lastPid = readLastPid();
    if (this.#listed?.lastPid !== lastPid || !areSame(this.#listed.leaves, leaves)) {
      const paths = new Set(leaves.map(({ path }) => path));
      for (const path of this.#attributions.keys()) {
        if (!paths.has(path)) this.#attributions.delete(path);
      }
      const lists = await readThreadLists(leaves.map((leaf) => leaf.threadsFile));
      this.#listed = { leaves, lastPid, lists };
    }
    return sampleThreads(this.#listed.lists);
  }

  /** `intents` are those of the leaf's step, and `boundPids` is their pids as one text. */
  async tasksIn(leaf: Leaf, sample: Sample, intents: readonly Intent[], boundPids: string) {
    const last = this.#attributions.get(leaf.path);
    const known = last?.boundPids === boundPids ? last : undefined;
    if (known?.sample === sample) return known.tasks;
    const found = await attribute(leaf, parseSample(sample), intents, known?.owners);
    this.#attributions.set(leaf.path, { sample, boundPids, ...found });
    return found.tasks;
  }
}

/** A leaf that Slurm made for one task needs no ancestry, unless that task bound others. */
async function attribute(
  leaf: Leaf,
  groups: ThreadGroup[],
  intents: readonly Intent[],
  known: Owners | undefined,
): Promise<Pick<Attribution, 'owners' | 'tasks'>> {
  const [only, ...others] = leaf.isTasks
    ? intents.filter(({ cgroup }) => cgroup === leaf.path)
    : [];
  const isThere = (pid: number) => groups.some((group) => group.tids.includes(pid));
  if (only?.ownsCgroup && others.length === 0 && isThere(only.pid)) {
    return { owners: new Map(), tasks: new Map([[only.pid, groups]]) };
  }
  const owners = await findOwners(groups, (pid) => intents.some((i) => i.pid === pid), known);
  return { owners, tasks: splitByOwner(groups, owners) };
}
