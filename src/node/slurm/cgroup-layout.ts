/** Where Slurm keeps its cgroups, for every release from 22.05 and both cgroup versions. */

export type CgroupVersion = 1 | 2;

/** One run of a job on one slurmd. */
export interface JobPath {
  readonly path: string;
  /** The directory that holds all jobs of this slurmd. */
  readonly base: string;
  /** Undefined where the directory is named by SLUID, which does not hold the job id. */
  readonly id: string | undefined;
}

export interface StepPath {
  readonly job: JobPath;
  /** A number, `batch`, `extern` or `interactive`. */
  readonly name: string;
  readonly path: string;
  /** The directory whose cpuset Slurm sets to the step's CPUs. */
  readonly userPath: string;
  /** The directory that Slurm made for one task alone, if the process is in one. */
  readonly taskPath: string | undefined;
}

const JOB = String.raw`job_(?<id>\d+)|s[0-9A-HJKMNP-TV-Z]{13}`;

export class CgroupLayout {
  /** The directory in which Slurm's bases appear. */
  readonly parent: string;
  readonly #base: RegExp;
  readonly #job: RegExp;
  readonly #step: RegExp;

  /** `base` names the one base outright; otherwise Slurm's usual names in `slice` match. */
  constructor(
    readonly version: CgroupVersion,
    {
      base,
      slice = '/system.slice',
    }: { base?: string | undefined; slice?: string | undefined } = {},
  ) {
    const usualName = version === 1 ? 'slurm(?:_[^/]+)?' : String.raw`(?:[^/]+_)?slurmstepd\.scope`;
    const usualParent = version === 1 ? '' : slice;
    this.parent = base === undefined ? usualParent : base.slice(0, base.lastIndexOf('/'));
    const pattern = base === undefined ? `${escape(usualParent)}/${usualName}` : escape(base);
    // Anchored at the root: users can make cgroups with any name further down.
    this.#base = new RegExp(`^${pattern}(?=/|$)`);
    this.#job = new RegExp(
      String.raw`^${version === 1 ? String.raw`/uid_\d+` : ''}/(?:${JOB})(?=/|$)`,
    );
    const user = version === 1 ? '' : '/user';
    this.#step = new RegExp(String.raw`^/step_([^/]+)(${user}/task_\d+(?=/|$))?`);
  }

  baseOf(path: string): string | undefined {
    return this.#base.exec(path)?.[0];
  }

  jobOf(path: string): JobPath | undefined {
    const base = this.baseOf(path);
    const match = base === undefined ? null : this.#job.exec(path.slice(base.length));
    if (base === undefined || !match) return undefined;
    return { path: base + match[0], base, id: match.groups?.id };
  }

  stepOf(path: string): StepPath | undefined {
    const job = this.jobOf(path);
    const [, name, task] = (job && this.#step.exec(path.slice(job.path.length))) ?? [];
    if (!job || name === undefined) return undefined;
    const stepPath = `${job.path}/step_${name}`;
    return {
      job,
      name,
      path: stepPath,
      userPath: this.version === 1 ? stepPath : `${stepPath}/user`,
      taskPath: task === undefined ? undefined : stepPath + task,
    };
  }

  /** Whether a folder above the jobs may hold some: a base, or a user's folder on v1. */
  holdsJobs(path: string): boolean {
    const base = this.baseOf(path);
    const rest = base === undefined ? undefined : path.slice(base.length);
    return rest === '' || (this.version === 1 && /^\/uid_\d+$/.test(rest ?? ''));
  }

  /** True also where Slurm makes no job cgroups and leaves tasks beside its own daemons. */
  isSlurms(path: string): boolean {
    return (
      this.baseOf(path) !== undefined || /^(\/[^/]+\.slice)+\/slurmd[^/]*\.service(\/|$)/.test(path)
    );
  }
}

/** These steps run a script or a shell, which only passes a request on to its sruns. */
export function isScriptStep(name: string): boolean {
  return ['batch', 'extern', 'interactive'].includes(name);
}

/** The node that a base is named for, as in builds that allow several slurmds on a host. */
export function nodeOfBase(base: string): string | undefined {
  const [, v1, v2] = /\/(?:slurm_([^/]+)|([^/]+)_slurmstepd\.scope)$/.exec(base) ?? [];
  return v1 ?? v2;
}

/** The job id in a title such as `slurmstepd: [42.batch]`. */
export function jobIdInTitle(title: string): string | undefined {
  return /^slurmstepd: .*?\[(\d+)\./.exec(title)?.[1];
}

function escape(text: string): string {
  return text.replace(/[^\w/]/g, '\\$&');
}
