import type { TaskIntent } from '../../bind/hold/intents.ts';
import type { ThreadGroup } from '../model/observed.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import { parseSample, type Sample } from '../../node/linux/sweep.ts';
import { findOwners, splitByOwner, type Owners } from './ancestry.ts';
import type { Leaf } from './cgroup-tree.ts';
import type { JobCgroups } from './job-cgroups.ts';
import { NewIds } from '../../bind/workers/new-ids.ts';

/** What was worked out about a leaf, which holds while its threads and its step's intents do. */
interface Attribution {
  readonly sample: Sample;
  readonly boundPids: string;
  readonly owners: Owners;
  /** By the task's pid. */
  readonly tasks: ReadonlyMap<number, readonly ThreadGroup[]>;
}

/** What was last read of a leaf. */
interface Listing {
  readonly job: string;
  readonly threadsFile: string;
  /** Undefined where it must be read again. */
  threads?: string | undefined;
  sample?: Sample | undefined;
}

/** Reads the masks of the threads in cgroups, and gives each thread its task. */
export class LeafSampler {
  /** Grows whenever a thread is seen to come, go or change its mask. */
  revision = 0;
  #treeRevision: number | undefined;
  /** By the leaf's path. */
  #listings = new Map<string, Listing>();
  #isComplete = false;
  readonly #attributions = new Map<string, Attribution>();
  readonly #newIds: NewIds;

  constructor(private readonly kernel: Kernel) {
    this.#newIds = new NewIds(kernel);
  }

  /**
   * Listing a cgroup's threads costs more than reading their masks. The lists hold while no job
   * starts a thread, and no watch reports a move, which would give the tree a new revision. Until
   * then, the jobs whose paths are in `resting` keep their last samples.
   */
  async sample(
    cgroups: SlurmCgroups,
    tree: Pick<JobCgroups, 'revision' | 'jobs'>,
    resting: ReadonlySet<string>,
  ): Promise<void> {
    if (tree.revision !== this.#treeRevision) this.#follow(tree);
    const spared = this.#isComplete ? resting : new Set();
    if (tree.jobs.every(({ path }) => spared.has(path))) return;
    const all = [...this.#listings.values()];
    if (this.#mayHaveNewThreads(cgroups, all)) for (const one of all) one.threads = undefined;

    const due = all.filter(({ job }) => !spared.has(job));
    const unlisted = due.filter(({ threads }) => threads === undefined);
    const lists = await this.kernel.readInBackground(unlisted.map((one) => one.threadsFile));
    for (const [index, one] of unlisted.entries()) one.threads = lists[index];
    const samples = await this.kernel.groupByMask(due.map(({ threads = '' }) => threads));
    if (due.some((one, index) => one.sample !== samples[index])) this.revision++;
    for (const [index, one] of due.entries()) one.sample = samples[index];
    this.#isComplete = true;
  }

  /** `intents` are those of the leaf's step, and `boundPids` is their pids as one text. */
  async tasksIn(leaf: Leaf, intents: readonly TaskIntent[], boundPids: string) {
    const sample = this.#listings.get(leaf.path)?.sample ?? '';
    const last = this.#attributions.get(leaf.path);
    const known = last?.boundPids === boundPids ? last : undefined;
    if (known?.sample === sample) return known.tasks;
    const found = await this.#attribute(leaf, parseSample(sample), intents, known?.owners);
    this.#attributions.set(leaf.path, { sample, boundPids, ...found });
    return found.tasks;
  }

  #follow({ revision, jobs }: Pick<JobCgroups, 'revision' | 'jobs'>): void {
    this.#treeRevision = revision;
    this.#isComplete = false;
    this.#listings = new Map(
      jobs.flatMap(({ path: job, steps }) =>
        steps.flatMap(({ leaves }) =>
          leaves.map(({ path, threadsFile }) => [path, { job, threadsFile }] as const),
        ),
      ),
    );
    for (const path of this.#attributions.keys()) {
      if (!this.#listings.has(path)) this.#attributions.delete(path);
    }
  }

  /** The id of a listed thread that has ended may have gone to a stranger. */
  #mayHaveNewThreads(cgroups: SlurmCgroups, listings: readonly Listing[]): boolean {
    const births = this.#newIds.look(cgroups);
    if (!births) return false;
    const isListed = (id: number) => listings.some(({ threads }) => threads?.includes(String(id)));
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
