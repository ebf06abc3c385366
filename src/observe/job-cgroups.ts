import { basename } from 'node:path';
import type { SlurmCgroups } from '../linux/slurm-cgroups.ts';
import { CgroupTree, type JobFolder } from './cgroup-tree.ts';

/** Named by its SLUID for as long as no slurmstepd tells its id. */
export type RegisteredJob = JobFolder & { readonly id: string };

/** Every job on the node, from the cgroup tree alone. An unchanged job is the same object. */
export class Registry {
  #cgroups: SlurmCgroups | undefined;
  #trees: CgroupTree[] = [];
  readonly #named = new WeakMap<JobFolder, RegisteredJob>();

  constructor(private readonly onChange: () => void) {}

  get isStale(): boolean {
    return this.#trees.some((tree) => tree.isStale);
  }

  get strangers(): string[] {
    return this.#trees.flatMap((tree) => tree.strangers);
  }

  async jobs(cgroups: SlurmCgroups): Promise<RegisteredJob[]> {
    if (cgroups !== this.#cgroups) {
      this.close();
      this.#cgroups = cgroups;
      // On v1 a job may be in either hierarchy. The later one wins, as it has the cpusets.
      this.#trees = [cgroups.freezer ?? [], cgroups.cpusets]
        .flat()
        .map((hierarchy) => new CgroupTree(hierarchy, cgroups.layout, this.onChange));
    }
    for (const tree of this.#trees) await tree.refresh();
    const jobs: RegisteredJob[] = [];
    for (const folder of new Map(this.#trees.flatMap((tree) => [...tree.jobs])).values()) {
      jobs.push(this.#named.get(folder) ?? (await this.#name(cgroups, folder)));
    }
    return jobs;
  }

  rescan(): void {
    for (const tree of this.#trees) tree.rescan();
  }

  close(): void {
    for (const tree of this.#trees) tree.close();
  }

  async #name(cgroups: SlurmCgroups, folder: JobFolder): Promise<RegisteredJob> {
    const id = await cgroups.jobId(folder, folder.steps);
    const job = { ...folder, id: id ?? basename(folder.path) };
    if (id !== undefined) this.#named.set(folder, job);
    return job;
  }
}
