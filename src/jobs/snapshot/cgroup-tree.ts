import { join } from 'node:path';
import type { CpuSet, NumaSet } from '../../node/ids/ids.ts';
import type { Hierarchy } from '../../node/linux/cgroups.ts';
import type { Watches } from '../../node/linux/kernel.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import { messageOf } from '../../base/problem.ts';
import type { JobPath, StepPath } from '../../node/slurm/cgroup-layout.ts';

/** Some releases let a user make cgroups, and each that we follow takes one of root's watches. */
const MAX_FOLDERS = 4096;

/** A cgroup in which a step's processes can be. */
export interface Leaf {
  readonly path: string;
  readonly threadsFile: string;
  /** Whether Slurm made it for one task alone. */
  readonly isTasks: boolean;
  readonly cpus: CpuSet | undefined;
  readonly mems: NumaSet | undefined;
}

export interface StepFolder extends StepPath {
  /** Undefined where none was written. */
  readonly cpuset: CpuSet | undefined;
  readonly leaves: readonly Leaf[];
}

export interface JobFolder extends JobPath {
  /** Tells this run of the job from an earlier one at the same path. */
  readonly inode: number;
  readonly cpuset: CpuSet | undefined;
  readonly steps: readonly StepFolder[];
  readonly folders: readonly string[];
}

/** Gets the path of a job, and whether the job itself has come or gone. */
export type OnChange = (path: string, isWholeJob: boolean) => void;

/** Slurm's jobs in one cgroup hierarchy. Only what the watches report as changed is read again. */
export class CgroupTree {
  readonly jobs = new Map<string, JobFolder>();
  /** Folders beside the jobs that hold steps, but whose names we cannot read. */
  unknownSteps: readonly string[] = [];
  /** Why a job could not be read, by its path. It keeps what was read before, and is tried again. */
  readonly failures = new Map<string, string>();
  readonly #watches: Watches;
  #upperFolders: string[] = [];
  #upperChanged = true;
  readonly #changedJobs = new Set<string>();

  constructor(
    private readonly cgroups: SlurmCgroups,
    private readonly hierarchy: Hierarchy,
    private readonly onChange: OnChange,
  ) {
    this.#watches = cgroups.kernel.watchFolders(() => {
      this.rescan();
    });
  }

  get isStale(): boolean {
    return this.#upperChanged || this.#changedJobs.size > 0;
  }

  rescan(): void {
    this.#upperChanged = true;
    for (const path of this.jobs.keys()) this.#markChanged(path);
    this.onChange(this.hierarchy.mountRoot, true);
  }

  async refresh(): Promise<void> {
    if (!this.isStale) return;
    if (this.#upperChanged) this.#findJobs();
    for (const path of [...this.#changedJobs]) {
      this.#changedJobs.delete(path);
      this.failures.delete(path);
      try {
        const job = await this.#readJob(path);
        if (job) this.jobs.set(path, job);
        else this.jobs.delete(path);
      } catch (error) {
        this.failures.set(path, messageOf(error));
        this.#changedJobs.add(path);
      }
    }
    const inUse = [...this.#upperFolders, ...[...this.jobs.values()].flatMap((job) => job.folders)];
    this.#watches.keepOnly(new Set(inUse.map((path) => this.hierarchy.folder(path))));
  }

  close(): void {
    this.#watches.keepOnly(new Set());
  }

  #findJobs(): void {
    const [{ hierarchy }, { layout }] = [this, this.cgroups];
    this.#upperChanged = false;
    this.#upperFolders = [];
    const found = new Set<string>();
    const unknownSteps: string[] = [];
    const visit = (folder: string) => {
      this.#watchUpper(folder);
      for (const path of hierarchy.children(folder)) {
        if (layout.jobOf(path)) found.add(path);
        else if (layout.holdsJobs(path) || `${layout.parent}/`.startsWith(`${path}/`)) visit(path);
        else if (layout.baseOf(path)) unknownSteps.push(...hierarchy.children(path).filter(isStep));
      }
    };
    visit(hierarchy.mountRoot);
    this.unknownSteps = unknownSteps;
    for (const path of found) if (!this.jobs.has(path)) this.#changedJobs.add(path);
    for (const path of this.jobs.keys()) if (!found.has(path)) this.jobs.delete(path);
  }

  #watchUpper(folder: string): void {
    const { layout } = this.cgroups;
    this.#upperFolders.push(folder);
    const watched = this.#watches.add(this.hierarchy.folder(folder), (isEntry, name) => {
      const path = join(folder, name);
      const matters = layout.baseOf(path) !== undefined || layout.parent.startsWith(path);
      if (!isEntry || !matters) return;
      this.#upperChanged = true;
      if (this.jobs.has(path)) this.#changedJobs.add(path);
      this.onChange(path, true);
    });
    if (!watched) this.#upperChanged = true;
  }

  /** Each folder is watched before it is listed, so that nothing falls in between. */
  async #readJob(path: string): Promise<JobFolder | undefined> {
    const [{ hierarchy }, { layout, kernel }] = [this, this.cgroups];
    const [job, inode] = [layout.jobOf(path), hierarchy.inode(path)];
    if (!job || inode === undefined) return undefined;
    const written = (folder: string) => {
      const cpus = hierarchy.requested(folder, 'cpus');
      return cpus?.isEmpty ? undefined : cpus;
    };
    const folders = [path];
    const steps = new Map<string, StepFolder & { leaves: Leaf[] }>();
    for (const folder of folders) {
      if (kernel.clock.sliceIsOver()) await kernel.clock.giveWay();
      this.#watchJob(path, folder);
      folders.push(...hierarchy.children(folder).slice(0, MAX_FOLDERS - folders.length));
      const step = layout.stepOf(folder);
      if (!step || !`${folder}/`.startsWith(`${step.userPath}/`)) continue;
      if (folder === step.userPath) {
        steps.set(step.path, { ...step, cpuset: written(folder), leaves: [] });
      }
      steps.get(step.path)?.leaves.push({
        path: folder,
        threadsFile: hierarchy.threadsFile(folder),
        isTasks: step.taskPath === folder,
        cpus: hierarchy.requested(folder, 'cpus'),
        mems: hierarchy.requested(folder, 'mems'),
      });
    }
    // The kernel lists a cgroup's folders by their names' hashes.
    const inOrder = [...steps.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
    return { ...job, inode, cpuset: written(path), steps: inOrder, folders };
  }

  #watchJob(job: string, folder: string): void {
    const watched = this.#watches.add(this.hierarchy.folder(folder), (isEntry, name) => {
      if (!isEntry && !/^(cpuset\.|tasks|cgroup\.(procs|threads))/.test(name)) return;
      this.#markChanged(job);
    });
    if (!watched) this.#markChanged(job);
  }

  #markChanged(job: string): void {
    this.#changedJobs.add(job);
    this.onChange(job, false);
  }
}

function isStep(path: string): boolean {
  return /\/step_[^/]+$/.test(path);
}
