import { CgroupLayout, jobIdInTitle, type JobPath, type StepPath } from '../slurm/cgroup-layout.ts';
import { mountedHierarchies, type Hierarchies, type Hierarchy } from './cgroups.ts';
import type { Kernel } from './kernel.ts';
import { parseCgroups, readRootsArguments } from './procfs.ts';

const KEPT_IDS = 4096;

export interface Location {
  /** The process's cgroup in the cpuset hierarchy. */
  readonly cpusetPath: string;
  readonly step: StepPath | undefined;
  /** Its cgroup among Slurm's. It has one but no step where Slurm makes no cgroups for jobs. */
  readonly slurmPath: string | undefined;
  readonly underSlurm: boolean;
}

/** Answers where in Slurm's cgroups a process is, from the kernel alone. */
export class SlurmCgroups {
  readonly cpusets: Hierarchy;
  readonly freezer: Hierarchy | undefined;
  readonly #accounts: Hierarchy;
  readonly #idsBySluid = new Map<string, string>();

  constructor(
    readonly kernel: Kernel,
    hierarchies: Hierarchies,
    readonly layout: CgroupLayout,
  ) {
    this.cpusets = hierarchies.cpuset;
    this.freezer = hierarchies.freezer;
    this.#accounts = hierarchies.cpuacct ?? hierarchies.cpuset;
  }

  static discover(
    kernel: Kernel,
    site: { base?: string | undefined; slice?: string | undefined },
  ): SlurmCgroups {
    const hierarchies = mountedHierarchies(kernel);
    // In a container, Slurm starts from the cgroup that holds the container's systemd.
    const ofInit = parseCgroups(kernel.read('/proc/1/cgroup') ?? '').get('');
    const prefix = /^(.*)\/init\.scope$/.exec(ofInit ?? '')?.[1] ?? '';
    const slice = `${prefix}/${site.slice ?? 'system.slice'}`;
    const layout = new CgroupLayout(hierarchies.cpuset.version, { base: site.base, slice });
    return new SlurmCgroups(kernel, hierarchies, layout);
  }

  locate(pid: number): Location | undefined {
    const text = this.kernel.read(`/proc/${pid}/cgroup`);
    if (text === undefined) return undefined;
    const paths = parseCgroups(text);
    const cpusetPath = paths.get(this.cpusets.controller) ?? '/';
    const step = this.layout.stepOf(cpusetPath) ?? this.layout.stepOf(paths.get('freezer') ?? '');
    const slurmPath = step?.path ?? [...paths.values()].find((path) => this.layout.isSlurms(path));
    return { cpusetPath, step, slurmPath, underSlurm: slurmPath !== undefined };
  }

  inode(path: string): number | undefined {
    return this.cpusets.inode(path) ?? this.freezer?.inode(path);
  }

  /** Undefined where no cgroup counts it. */
  cpuSeconds(path: string): number | undefined {
    return this.#accounts.cpuSeconds(path);
  }

  /** Whether Slurm has suspended the step. */
  isFrozen({ userPath }: StepPath): boolean {
    return (this.freezer ?? this.cpusets).isFrozen(userPath);
  }

  /** A directory named by SLUID does not hold the job id, but slurmstepd's title does. */
  async jobId(job: JobPath, steps: readonly StepPath[]): Promise<string | undefined> {
    const known = job.id ?? this.#idsBySluid.get(job.path);
    if (known !== undefined) return known;
    for (const { path } of steps) {
      for (const pid of this.cpusets.processes(`${path}/slurm`)) {
        const id = jobIdInTitle((await readRootsArguments(this.kernel, pid)).join(' '));
        if (id === undefined) continue;
        if (this.#idsBySluid.size >= KEPT_IDS) this.#idsBySluid.clear();
        this.#idsBySluid.set(job.path, id);
        return id;
      }
    }
    return undefined;
  }
}
