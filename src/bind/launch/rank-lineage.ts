import { within } from '../../base/clock.ts';
import { readStartTime, readStatus, runsAs } from '../../node/linux/procfs.ts';
import type { ProcessId, ProcessStatus } from '../../node/linux/procfs.ts';
import type { SlowReads } from '../../node/linux/slow-reads.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import { claimsIn, newClaim, type RankClaim } from '../../node/slurm/rank.ts';
import type { Environment } from '../../node/slurm/task-environment.ts';

/** A launcher's ranks start together, and each asks for its variables. */
const KEEP_MS = 1000;
/** Inside the wrapper's deadline. */
const PATIENCE_MS = 3000;
const MAX_DEPTH = 32;

/** Where a process's rank comes from. */
export interface Lineage {
  readonly claim: RankClaim;
  /** The first process to have the claim: the one that the launcher started. */
  readonly root: number;
  readonly launcher: ProcessId & { readonly name: string };
  /** Undefined where the launcher is another user's or in another step, as slurmstepd is. */
  readonly launcherVariables: Environment | undefined;
}

/** Finds a rank's launcher: the nearest ancestor that did not start with the rank's variables. */
export class RankLineage {
  readonly #variables = new Map<string, Promise<Environment | undefined>>();

  constructor(private readonly slowReads: SlowReads) {}

  /** Undefined for a process with no rank's variables, and where its ancestors' cannot be read. */
  async trace(
    cgroups: SlurmCgroups,
    process: ProcessStatus,
    step: string | undefined,
    variables: Environment,
  ): Promise<Lineage | undefined> {
    const { kernel } = cgroups;
    const [outermost] = claimsIn(variables);
    for (let status = process, depth = 0; outermost && depth < MAX_DEPTH; depth++) {
      const [root, parent] = [status.pid, readStatus(kernel, status.parent)];
      const startTime = parent && readStartTime(kernel, parent.pid);
      if (!parent || startTime === undefined) return undefined;
      const launcher = { pid: parent.pid, startTime, name: parent.name };
      if (!runsAs(parent, status.uid) || cgroups.locate(parent.pid)?.step?.path !== step) {
        return { claim: outermost, root, launcher, launcherVariables: undefined };
      }
      const launcherVariables = await this.#variablesOf(cgroups, parent.uid, launcher);
      if (!launcherVariables) return undefined;
      const claim = newClaim(variables, launcherVariables);
      if (claim) return { claim, root, launcher, launcherVariables };
      status = parent;
    }
    return undefined;
  }

  #variablesOf({ kernel: { clock } }: SlurmCgroups, uid: number, { pid, startTime }: ProcessId) {
    const key = `${pid} ${startTime}`;
    let known = this.#variables.get(key);
    if (!known) {
      known = within(clock, PATIENCE_MS, this.slowReads.variables(uid, pid));
      this.#variables.set(key, known);
      clock.after(KEEP_MS, () => this.#variables.delete(key));
    }
    return known;
  }
}
