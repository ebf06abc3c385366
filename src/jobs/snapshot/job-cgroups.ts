import { basename } from 'node:path';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { NodeView } from '../../node/live/live-node.ts';
import { CgroupTree, type JobFolder, type OnChange } from './cgroup-tree.ts';

/** Named by its SLUID for as long as no slurmstepd tells its id. */
export type NamedJob = JobFolder & { readonly id: string };

/** Every job on the node, from the cgroup tree alone. */
export class JobCgroups {
  jobs: readonly NamedJob[] = [];
  #cgroups: NodeView['cgroups'] | undefined;
  #online: CpuSet | undefined;
  #trees: CgroupTree[] = [];

  constructor(private readonly onChange: OnChange) {}

  /** A new view of the node may have another layout of cgroups, which is not watched yet. */
  mayHaveJobs({ cgroups }: NodeView): boolean {
    return (
      cgroups !== this.#cgroups || this.#isStale || this.#trees.some((tree) => tree.jobs.size > 0)
    );
  }

  get #isStale(): boolean {
    return this.#trees.some((tree) => tree.isStale);
  }

  get unknownSteps(): string[] {
    return this.#trees.flatMap((tree) => tree.unknownSteps);
  }

  /** Why a job could not be read, by its path. */
  get failures(): Map<string, string> {
    return new Map(this.#trees.flatMap((tree) => [...tree.failures]));
  }

  async refresh({ cgroups }: NodeView, online: CpuSet): Promise<void> {
    if (cgroups !== this.#cgroups) {
      this.close();
      this.#cgroups = cgroups;
      // On v1 a job may be in either hierarchy. The later one wins, as it has the cpusets.
      this.#trees = [cgroups.freezer ?? [], cgroups.cpusets]
        .flat()
        .map((hierarchy) => new CgroupTree(cgroups, hierarchy, this.onChange));
    }
    // The kernel rewrites cpusets when a CPU goes, and tells no watch.
    if (this.#online?.equals(online) === false) for (const tree of this.#trees) tree.rescan();
    this.#online = online;
    const lacksAnId = this.jobs.some(({ id, path }) => id === basename(path));
    if (!this.#isStale && !lacksAnId) return;

    for (const tree of this.#trees) await tree.refresh();
    const jobs: NamedJob[] = [];
    for (const folder of new Map(this.#trees.flatMap((tree) => [...tree.jobs])).values()) {
      const id = await cgroups.jobId(folder, folder.steps).catch(() => undefined);
      jobs.push({ ...folder, id: id ?? basename(folder.path) });
    }
    this.jobs = jobs;
  }

  close(): void {
    for (const tree of this.#trees) tree.close();
  }
}
