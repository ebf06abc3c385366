import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import type { JobPath } from '../../node/slurm/cgroup-layout.ts';
import { TaskEnvironment, type Environment } from '../../node/slurm/task-environment.ts';
import { clip } from '../../base/text.ts';

const MAX_SPEC = 4096;

/** What a batch script has exported, which only its children show. */
export interface ScriptRequest {
  readonly spec?: string | undefined;
  readonly report?: string | undefined;
  /** Whether ranks carried `spec`, and did not ask by themselves. */
  readonly reachedRanks?: boolean;
}

/** By the job's cgroup. */
export class ScriptRequests {
  readonly #jobs = new Map<string, ScriptRequest>();

  of(job: string): ScriptRequest | undefined {
    return this.#jobs.get(job);
  }

  note(job: string, variables: Environment, isUnboundRank = false): void {
    const [known, { request }] = [this.#jobs.get(job), new TaskEnvironment(variables)];
    const spec =
      request === undefined || known?.reachedRanks ? known?.spec : clip(request, MAX_SPEC);
    const report = variables.SLURM_AFFINITY_REPORT?.slice(0, 16) ?? known?.report;
    const reachedRanks = known?.reachedRanks === true || (isUnboundRank && request !== undefined);
    if (spec !== undefined || report !== undefined) {
      this.#jobs.set(job, { spec, report, reachedRanks });
    }
  }

  /** A job may be newer than the last audit's list, so the kernel has the last word. */
  dropEnded(listed: readonly JobPath[], cgroups: SlurmCgroups): void {
    for (const job of this.#jobs.keys()) {
      const exists = listed.some(({ path }) => path === job) || cgroups.inode(job) !== undefined;
      if (!exists) this.#jobs.delete(job);
    }
  }
}
