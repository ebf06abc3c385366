import { Type, type Static } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import { groupBy, withoutGaps } from '../../base/collections.ts';
import { LabelsSchema, type Labels } from '../model/labels.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import { nodeOfBase } from '../../node/slurm/cgroup-layout.ts';
import type { Store } from '../../base/journal.ts';
import { countDropped } from '../../base/dropped.ts';

/** Those whose jobs never came, as when an Epilog was missed, are dropped past this. */
export const MAX_ALLOCATIONS = 8192;

const Stored = Type.Object({
  job: Type.String(),
  /** Absent for the job itself. */
  step: Type.Optional(Type.String()),
  node: Type.Optional(Type.String()),
  uid: Type.Optional(Type.Integer()),
  /** In machine ids. */
  cpus: Type.Optional(Type.String()),
  /** Slurm's indices. */
  gpus: Type.Optional(Type.String()),
  labels: Type.Optional(LabelsSchema),
  stderrIsData: Type.Optional(Type.Boolean()),
  /** Milliseconds since 1970. */
  registeredAt: Type.Optional(Type.Number()),
  /** The job's cgroup and its inode, once that has been seen. */
  cgroup: Type.Optional(Type.String()),
  inode: Type.Optional(Type.Integer()),
});

export type StoredAllocation = Static<typeof Stored>;

export function reviveAllocation(stored: unknown): StoredAllocation {
  Value.Assert(Stored, stored);
  return stored;
}

/** One run of a job, as its cgroup shows it. */
export interface JobRun {
  readonly id: string;
  readonly path: string;
  readonly base: string;
  readonly inode: number | undefined;
}

export interface RegisteredAllocation {
  readonly uid: number | undefined;
  readonly cpus: CpuSet | undefined;
  readonly gpus: string | undefined;
  readonly labels: Labels | undefined;
  readonly stderrIsData: boolean | undefined;
}

/** What root has told us of jobs and steps. Each entry ends with that run of its job. */
export class Allocations {
  #byJob: Map<string, [string, StoredAllocation][]> | undefined;

  constructor(
    private readonly store: Store<StoredAllocation>,
    private readonly onChange?: (entry: { readonly job: string }) => void,
  ) {}

  /** Adds to what is known of the same run: a site's prolog and our hook may each tell a part. */
  register(cgroups: SlurmCgroups, news: StoredAllocation): void {
    const key = `${news.job}.${news.step ?? ''}@${news.node ?? ''}`;
    const known = this.store.entries.get(key);
    const presentInode = news.inode ?? (known?.cgroup ? cgroups.inode(known.cgroup) : known?.inode);
    const sameRun = known?.inode === undefined || known.inode === presentInode;
    if (!known) this.#makeRoom();
    this.#change(key, {
      registeredAt: cgroups.kernel.clock.wallTime(),
      ...(sameRun ? known : {}),
      ...withoutGaps(news),
    });
  }

  /** Gives the job's entry if its cgroup was never seen. */
  forget(job: string, node: string | undefined): StoredAllocation | undefined {
    const ended = this.#entriesOf(job).filter(([, entry]) => isSameNode(entry.node, node));
    for (const [key] of ended) this.#change(key);
    return ended.find(([, { step, cgroup }]) => step === undefined && cgroup === undefined)?.[1];
  }

  of(run: JobRun, step?: string): RegisteredAllocation {
    const entries = this.#entriesOf(run.id)
      .map(([, entry]) => entry)
      .filter((entry) => entry.step === step && describes(entry, run));
    const cpus = entries.findLast((entry) => entry.cpus !== undefined)?.cpus;
    return {
      uid: entries.findLast((entry) => entry.uid !== undefined)?.uid,
      gpus: entries.findLast((entry) => entry.gpus !== undefined)?.gpus,
      labels: entries.findLast((entry) => entry.labels !== undefined)?.labels,
      stderrIsData: entries.findLast((entry) => entry.stderrIsData !== undefined)?.stderrIsData,
      cpus: cpus === undefined ? undefined : IdSet.parse(cpus),
    };
  }

  /** Ties entries to the cgroups that have come, and ends those whose cgroups have gone. */
  reconcile(cgroups: SlurmCgroups, runs: readonly JobRun[]): void {
    const runsById = groupBy(runs, (run) => run.id);
    for (const [key, entry] of [...this.store.entries]) {
      const { cgroup, step } = entry;
      const run = runsById.get(entry.job)?.find((one) => describes(entry, one));
      // The list may be older than the entry, so the kernel has the last word on a change.
      if (cgroup === undefined) {
        const isThere = run && cgroups.inode(run.path) === run.inode;
        const hasStep = !step || cgroups.inode(`${run?.path ?? ''}/step_${step}`) !== undefined;
        if (isThere && hasStep) this.#change(key, { ...entry, cgroup: run.path, inode: run.inode });
      } else if (step === undefined) {
        if (!run && cgroups.inode(cgroup) !== entry.inode) this.#change(key);
      } else if (cgroups.inode(`${cgroup}/step_${step}`) === undefined) this.#change(key);
    }
  }

  /** Never at the cost of a job that runs. */
  #makeRoom(): void {
    if (this.store.entries.size < MAX_ALLOCATIONS) return;
    for (const [key, { inode }] of this.store.entries) {
      if (inode !== undefined) continue;
      countDropped('allocations');
      this.#change(key);
      return;
    }
  }

  #entriesOf(job: string): [string, StoredAllocation][] {
    this.#byJob ??= groupBy(this.store.entries, ([, entry]) => entry.job);
    return this.#byJob.get(job) ?? [];
  }

  #change(key: string, entry?: StoredAllocation): void {
    const changed = entry ?? this.store.entries.get(key);
    this.#byJob = undefined;
    if (entry) this.store.set(key, entry);
    else this.store.delete(key);
    if (changed) this.onChange?.(changed);
  }
}

function describes({ node, inode }: StoredAllocation, run: JobRun): boolean {
  return isSameNode(node, nodeOfBase(run.base)) && (inode === undefined || inode === run.inode);
}

function isSameNode(a: string | undefined, b: string | undefined): boolean {
  return a === undefined || b === undefined || a === b;
}
