import { readFileSync } from 'node:fs';
import { CgroupLayout, jobIdInTitle, type StepPath } from '../slurm/cgroup-layout.ts';
import { findHierarchies, type Hierarchies, type Hierarchy } from './cgroups.ts';
import { readCgroups, readCommandLine } from './procfs.ts';

export interface Location {
  /** The process's cgroup in the cpuset hierarchy. */
  readonly cpusetPath: string;
  readonly step: StepPath | undefined;
  /** True without a step where Slurm makes no cgroups for its jobs. */
  readonly underSlurm: boolean;
}

/** Answers where in Slurm's cgroups a process is, from the kernel alone. */
export class SlurmCgroups {
  readonly cpusets: Hierarchy;
  readonly freezer: Hierarchy | undefined;

  constructor(
    hierarchies: Hierarchies,
    readonly layout: CgroupLayout,
  ) {
    this.cpusets = hierarchies.cpuset;
    this.freezer = hierarchies.freezer;
  }

  static discover(site: { base?: string | undefined; slice?: string | undefined }): SlurmCgroups {
    const hierarchies = findHierarchies(readFileSync('/proc/self/mountinfo', 'utf8'));
    // In a container, Slurm starts from the cgroup that holds the container's systemd.
    const prefix = /^(.*)\/init\.scope$/.exec(readCgroups(1)?.get('') ?? '')?.[1] ?? '';
    const slice = `${prefix}/${site.slice ?? 'system.slice'}`;
    const layout = new CgroupLayout(hierarchies.cpuset.version, { base: site.base, slice });
    return new SlurmCgroups(hierarchies, layout);
  }

  locate(pid: number): Location | undefined {
    const paths = readCgroups(pid);
    if (!paths) return undefined;
    const cpusetPath = paths.get(this.cpusets.controller) ?? '/';
    const step = this.layout.stepOf(cpusetPath) ?? this.layout.stepOf(paths.get('freezer') ?? '');
    const underSlurm =
      step !== undefined || [...paths.values()].some((path) => this.layout.isSlurms(path));
    return { cpusetPath, step, underSlurm };
  }

  /** A directory named by SLUID does not hold the job id, but slurmstepd's title does. */
  async jobId(step: StepPath): Promise<number | undefined> {
    if (step.job.id !== undefined) return step.job.id;
    for (const pid of this.cpusets.processes(`${step.path}/slurm`)) {
      const id = jobIdInTitle((await readCommandLine(pid)) ?? '');
      if (id !== undefined) return id;
    }
    return undefined;
  }
}
