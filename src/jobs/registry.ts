import type { SlurmCgroups } from '../linux/slurm-cgroups.ts';
import { CgroupTree, type JobFolder } from './cgroup-tree.ts';

/** Every job on the node, from the cgroup tree alone. */
export class Registry {
  #cgroups: SlurmCgroups | undefined;
  #trees: CgroupTree[] = [];

  constructor(private readonly onChange: () => void) {}

  get isStale(): boolean {
    return this.#trees.some((tree) => tree.isStale);
  }

  get strangers(): string[] {
    return this.#trees.flatMap((tree) => tree.strangers);
  }

  async jobs(cgroups: SlurmCgroups): Promise<JobFolder[]> {
    if (cgroups !== this.#cgroups) {
      this.close();
      this.#cgroups = cgroups;
      // On v1 a job may be in either hierarchy. The later one wins, as it has the cpusets.
      this.#trees = [cgroups.freezer ?? [], cgroups.cpusets]
        .flat()
        .map((hierarchy) => new CgroupTree(hierarchy, cgroups.layout, this.onChange));
    }
    for (const tree of this.#trees) await tree.refresh();
    return [...new Map(this.#trees.flatMap((tree) => [...tree.jobs])).values()];
  }

  rescan(): void {
    for (const tree of this.#trees) tree.rescan();
  }

  close(): void {
    for (const tree of this.#trees) tree.close();
  }
}
