import { areSame } from '../collections.ts';
import type { TaskIntent } from '../enforce/intents.ts';
import type { ThreadGroup } from '../findings/observed.ts';
import type { Kernel } from '../linux/kernel.ts';
import type { SlurmCgroups } from '../linux/slurm-cgroups.ts';
import { parseSample, type Sample } from '../linux/sweep.ts';
import { findOwners, splitByOwner, type Owners } from './ancestry.ts';
import type { Leaf } from './cgroup-tree.ts';
import { NewIds } from './new-ids.ts';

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
  /** Grows whenever a thread comes, goes or changes its mask. */
  revision = 0;
  #listed: { readonly treeRevision: number; readonly lists: readonly string[] } | undefined;
  #samples: readonly Sample[] = [];
  #places = new Map<string, number>();
  readonly #attributions = new Map<string, Attribution>();
  readonly #newIds: NewIds;

  constructor(private readonly kernel: Kernel) {
    this.#newIds = new NewIds(kernel);
  }

  /**
   * Listing a cgroup's threads costs more than reading their masks. The lists hold while no job
   * starts a thread, and no watch reports a move, which would give a new `treeRevision`.
   */
  async sample(
    cgroups: SlurmCgroups,
    treeRevision: number,
    allLeaves: () => readonly Leaf[],
  ): Promise<void> {
    if (this.#mayHaveNewThreads(cgroups) || this.#listed?.treeRevision !== treeRevision) {
      this.#listed = undefined;
      const leaves = allLeaves();
      this.#places = new Map(leaves.map(({ path }, index) => [path, index]));
      for (const path of this.#attributions.keys()) {
        if (!this.#places.has(path)) this.#attributions.delete(path);
      }
      const files = leaves.map((leaf) => leaf.threadsFile);
      this.#listed = { treeRevision, lists: await this.kernel.readInBackground(files) };
    }
    const samples = await this.kernel.groupByMask(this.#listed.lists);
    if (!areSame(samples, this.#samples)) this.revision++;
    this.#samples = samples;
  }

  /** `intents` are those of the leaf's step, and `boundPids` is their pids as one text. */
  async tasksIn(leaf: Leaf, intents: readonly TaskIntent[], boundPids: string) {
    const sample = this.#samples[this.#places.get(leaf.path) ?? -1] ?? '';
    const last = this.#attributions.get(leaf.path);
    const known = last?.boundPids === boundPids ? last : undefined;
    if (known?.sample === sample) return known.tasks;
    const found = await this.#attribute(leaf, parseSample(sample), intents, known?.owners);
    this.#attributions.set(leaf.path, { sample, boundPids, ...found });
    return found.tasks;
  }

  /** The id of a listed thread that has ended may have gone to a stranger. */
  #mayHaveNewThreads(cgroups: SlurmCgroups): boolean {
    const births = this.#newIds.look(cgroups);
    if (!births) return false;
    const isListed = (id: number) => this.#listed?.lists.some((list) => list.includes(String(id)));
    return !births.isComplete || births.underSlurm.length > 0 || births.ids.some(isListed);
  }

  /** A leaf that Slurm made for one task needs no ancestry, unless that task bound others. */
  async #attribute(
    leaf: Leaf,
    groups: ThreadGroup[],
    intents: readonly TaskIntent[],
    known: Owners | undefined,
  ): Promise<Pick<Attribution, 'owners' | 'tasks'>> {
    const [only, ...others] = leaf.isTasks
      ? intents.filter(({ cgroup }) => cgroup === leaf.path)
      : [];
    const isThere = (pid: number) => groups.some((group) => group.tids.includes(pid));
    if (only?.ownsCgroup && others.length === 0 && isThere(only.pid)) {
      return { owners: new Map(), tasks: new Map([[only.pid, groups]]) };
    }
    const isBound = (pid: number) => intents.some((intent) => intent.pid === pid);
    const owners = await findOwners(this.kernel, groups, isBound, known);
    return { owners, tasks: splitByOwner(groups, owners) };
  }
}
