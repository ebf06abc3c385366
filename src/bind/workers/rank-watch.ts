import type { Lineage, RankLineage } from '../launch/rank-lineage.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import { isAlive, readStartTime, readStatus, type ProcessId } from '../../node/linux/procfs.ts';
import type { SlowReads } from '../../node/linux/slow-reads.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import { claimsIn, isPythonsChild, numberOf } from '../../node/slurm/rank.ts';
import { TaskEnvironment, type Environment } from '../../node/slurm/task-environment.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';
import { NewIds } from './new-ids.ts';
import type { ScriptRequests } from '../../jobs/state/script-requests.ts';
import { unlessProblem } from '../../base/problem.ts';
import type { FoundRanks } from '../../jobs/state/found-ranks.ts';

/**
 * A process may be seen between its fork and its exec, or be a script that sets the variables. The
 * waits double, so that a rank which is a little late is found only a little later.
 */
const LOOK_AGAIN_MS = [400, 800, 1600, 3200];

/** A process in a job that its launcher started as a rank. Its number has not been checked. */
export interface FoundRank extends ProcessId {
  readonly uid: number;
  readonly step: string;
  readonly lineage: Lineage;
  readonly variables: Environment;
}

interface Parts {
  readonly kernel: Kernel;
  readonly slowReads: SlowReads;
  readonly lineage: RankLineage;
  readonly ranks: FoundRanks;
  readonly requests: ScriptRequests;
  readonly log: ThrottledLog;
  /** With the path of a job that has a new process or thread. */
  readonly onBirth: (job: string) => void;
  /** With the path of a job, and the spec of one of its new processes. */
  readonly onRequest: (job: string, spec: string) => void;
  /** Says whether anyone has asked for the rank to be bound. */
  readonly onFound: (rank: FoundRank) => Promise<boolean>;
}

/**
 * Finds the ranks among new processes. It costs one read while the node starts none, and otherwise
 * grows with how many it starts, not with how many run.
 */
export class RankWatch {
  readonly #newIds: NewIds;
  #isClosed = false;

  constructor(private readonly parts: Parts) {
    this.#newIds = new NewIds(parts.kernel);
  }

  /** The variables are read in the background, so that no user can hold up the search. */
  async scan(cgroups: SlurmCgroups): Promise<undefined> {
    const { kernel } = this.parts;
    const births = this.#newIds.look(cgroups);
    if (!births) return;
    const listed = births.isComplete ? [] : kernel.subfolders('/proc').map(Number);
    const others = listed.filter((pid) => pid > 0 && births.isNew(pid));
    for (const pid of new Set([...others, ...births.underSlurm])) {
      if (kernel.clock.sliceIsOver()) await kernel.clock.giveWay();
      const step = cgroups.locate(pid)?.step;
      if (step) this.parts.onBirth(step.job.path);
      const status = step && readStatus(kernel, pid);
      // A task's parent is slurmstepd, which is no launcher of ours.
      if (
        !step ||
        status?.pid !== pid ||
        readStatus(kernel, status.parent)?.name === 'slurmstepd'
      ) {
        continue;
      }
      const startTime = readStartTime(kernel, pid);
      if (startTime !== undefined) this.#look(cgroups, { pid, startTime }, step.path, 0);
    }
  }

  close(): void {
    this.#isClosed = true;
  }

  #look(cgroups: SlurmCgroups, process: ProcessId, step: string, looks: number): void {
    const { kernel, log } = this.parts;
    const delayMs = LOOK_AGAIN_MS[looks];
    this.#examine(cgroups, process, step).then(
      (isSettled) => {
        if (isSettled || delayMs === undefined) return;
        kernel.clock.after(delayMs, () => {
          this.#look(cgroups, process, step, looks + 1);
        });
      },
      (err: unknown) => {
        log.write('error', { step }, { err }, 'cannot look for ranks');
      },
    );
  }

  /** True where it is a rank, or has ended. */
  async #examine(cgroups: SlurmCgroups, process: ProcessId, step: string): Promise<boolean> {
    const { kernel, slowReads, onFound } = this.parts;
    const { pid } = process;
    const status = !this.#isClosed && isAlive(kernel, process) && readStatus(kernel, pid);
    if (!status) return true;
    const { uid } = status;
    const variables = await slowReads.variables(uid, pid);
    const { job, name } = cgroups.layout.stepOf(step) ?? {};
    if (variables && job && name === 'batch') this.parts.requests.note(job.path, variables);
    const { request } = new TaskEnvironment(variables ?? {});
    if (job && request !== undefined) this.parts.onRequest(job.path, request);
    if (!variables || claimsIn(variables).length === 0) return false;
    const lineage = await this.parts.lineage.trace(cgroups, status, step, variables);
    if (lineage?.root !== pid || !lineage.launcherVariables || this.#isClosed) return false;
    if (await this.#isHelper(uid, pid, lineage)) return true;
    const rank = { ...process, uid, step, lineage, variables };
    const number = unlessProblem(() => numberOf(lineage.claim, Infinity));
    this.parts.ranks.add({ ...process, step, rank: number });
    if (job) this.parts.onBirth(job.path);
    const isTakenUp = await onFound(rank);
    if (job && !isTakenUp) this.parts.requests.note(job.path, variables, true);
    return true;
  }

  /** Whether it has only inherited the number that a worker gave itself. */
  async #isHelper(uid: number, pid: number, { claim, launcher }: Lineage): Promise<boolean> {
    for (const one of claim.launcher.kind === 'torch' ? [pid, launcher.pid] : []) {
      const words = await this.parts.slowReads.read(uid, one, 'cmdline');
      if (isPythonsChild(words.split('\0', 16))) return true;
    }
    return false;
  }
}
