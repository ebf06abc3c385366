import { Type, type Static } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import { groupBy } from '../collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import { nodeOfBase } from '../slurm/cgroup-layout.ts';
import type { Store } from '../state/journal.ts';

/** Registrations whose jobs never came, as when an Epilog was missed, are dropped past this. */
const MAX_REGISTRATIONS = 8192;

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
  /** Of the job's cgroup, once that has been seen. */
  inode: Type.Optional(Type.Integer()),
});

export type Registration = Static<typeof Stored>;

export function reviveRegistration(stored: unknown): Registration {
  Value.Assert(Stored, stored);
  return stored;
}

/** One run of a job, as its cgroup shows it. */
export interface JobRun {
  readonly id: string;
  readonly base: string;
  readonly inode: number | undefined;
}

export interface Registered {
  readonly uid: number | undefined;
  readonly cpus: CpuSet | undefined;
  readonly gpus: string | undefined;
}

/** What root has told us of jobs and steps. A registration ends with that run of its job. */
export class Allocations {
  /** Grows with every change. */
  version = 0;
  #byJob: Map<string, [string, Registration][]> | undefined;

  constructor(private readonly store: Store<Registration>) {}

  /** Adds to what is known: a site's prolog and our hook may each tell a part. */
  register(news: Registration): void {
    const key = `${news.job}.${news.step ?? ''}@${news.node ?? ''}`;
    const known = this.store.entries.get(key);
    const sameRun = known?.inode === undefined || known.inode === news.inode;
    const given = Object.entries<unknown>(news).filter(([, value]) => value !== undefined);
    const [oldest] = this.store.entries.keys();
    if (oldest && this.store.entries.size >= MAX_REGISTRATIONS) this.#change(oldest);
    this.#change(key, {
      ...(sameRun ? known : {}),
      ...Object.fromEntries(given),
      job: news.job,
    });
  }

  forget(job: string, node: string | undefined): void {
    const ended = this.#entriesOf(job).filter(([, entry]) => isSameNode(entry.node, node));
    for (const [key] of ended) this.#change(key);
  }

  of(run: JobRun, step?: string): Registered {
    const entries = this.#entriesOf(run.id)
      .map(([, entry]) => entry)
      .filter((entry) => entry.step === step && describes(entry, run));
    const cpus = entries.findLast((entry) => entry.cpus !== undefined)?.cpus;
    return {
      uid: entries.findLast((entry) => entry.uid !== undefined)?.uid,
      gpus: entries.findLast((entry) => entry.gpus !== undefined)?.gpus,
      cpus: cpus === undefined ? undefined : IdSet.parse(cpus),
    };
  }

  /** A list to hand to `reconcile` after the scan, so that later news is not judged by it. */
  snapshot(): [string, Registration][] {
    return [...this.store.entries];
  }

  /** Ties registrations to the cgroups that have come, and ends those whose cgroups have gone. */
  reconcile(
    before: readonly [string, Registration][],
    runs: readonly (JobRun & { readonly steps: readonly { readonly name: string }[] })[],
  ): void {
    const runsById = groupBy(runs, (run) => run.id);
    for (const [key, entry] of before) {
      if (this.store.entries.get(key) !== entry) continue;
      const run = runsById
        .get(entry.job)
        ?.find(
          (r) => describes(entry, r) && (!entry.step || r.steps.some((s) => s.name === entry.step)),
        );
      if (entry.inode !== undefined && !run) this.#change(key);
      else if (entry.inode === undefined && run) this.#change(key, { ...entry, inode: run.inode });
    }
  }

  #entriesOf(job: string): [string, Registration][] {
    this.#byJob ??= groupBy(this.store.entries, ([, entry]) => entry.job);
    return this.#byJob.get(job) ?? [];
  }

  #change(key: string, entry?: Registration): void {
    this.version++;
    this.#byJob = undefined;
    if (entry) this.store.set(key, entry);
    else this.store.delete(key);
  }
}

function describes({ node, inode }: Registration, run: JobRun): boolean {
  return isSameNode(node, nodeOfBase(run.base)) && (inode === undefined || inode === run.inode);
}

function isSameNode(a: string | undefined, b: string | undefined): boolean {
  return a === undefined || b === undefined || a === b;
}
