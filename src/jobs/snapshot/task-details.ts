import { countDropped } from '../../base/dropped.ts';
import { groupBy, withoutGaps } from '../../base/collections.ts';
import { labelsClaimedIn } from '../model/labels.ts';
import type { ObservedTask } from '../model/observed.ts';
import { isLauncher } from '../../node/slurm/launchers.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import { readStatus } from '../../node/linux/procfs.ts';
import type { SlowReads } from '../../node/linux/slow-reads.ts';
import { requestIn } from '../../node/slurm/job-request.ts';
import { TaskEnvironment, type Environment } from '../../node/slurm/task-environment.ts';
import { GPU_VARIABLES } from '../../node/slurm/task-gpus.ts';
import { asksForRanks } from '../../planner/spec.ts';
import { parseStat } from '../../node/linux/cpu-time.ts';

/** A task is read again this long after each reading, as a wrapper script execs its program. */
const REREAD_AFTER_MS = [0, 1000, 10_000, 60_000];
const MAX_GPU_VARIABLES_LENGTH = 4096;

/** What a task's name and variables say. The user controls all of it but the uid. */
export interface Details {
  readonly name: string;
  readonly uid: number;
  readonly localId?: number | undefined;
  readonly cpusPerTask?: number | undefined;
  /** How often its job has been requeued. */
  readonly restarts?: number | undefined;
  /** Where we or Slurm bound it at its launch. */
  readonly exportedCpus?: CpuSet | undefined;
  readonly slurmCpus?: CpuSet | undefined;
  readonly traits?: Pick<
    ObservedTask,
    'labels' | 'hasTerminal' | 'request' | 'reportVariables' | 'awaitsWorkers'
  >;
  /** Undefined where it has none. */
  readonly gpuVariables?: Environment | undefined;
}

interface Entry {
  details: Details;
  readings: number;
  dueAt: number;
}

/** The details of running tasks. Variables are read in the background, a few times each. */
export class TaskDetails {
  readonly #entries = new Map<number, Entry>();

  constructor(
    private readonly kernel: Kernel,
    private readonly slowReads: SlowReads,
    private readonly online: () => CpuSet,
  ) {}

  of(pid: number): Details | undefined {
    let entry = this.#entries.get(pid);
    if (!entry) {
      const status = readStatus(this.kernel, pid);
      if (!status) return undefined;
      entry = { details: { name: status.name, uid: status.uid }, readings: 0, dueAt: 0 };
      this.#entries.set(pid, entry);
    }
    return entry.details;
  }

  keepOnly(pids: ReadonlySet<number>): void {
    for (const pid of this.#entries.keys()) if (!pids.has(pid)) this.#entries.delete(pid);
  }

  /** Reads those that are due, and says if any changed. A process can make it wait for ever. */
  async update(): Promise<boolean> {
    const now = this.kernel.clock.now();
    const due = [...this.#entries].filter(([, entry]) => entry.dueAt <= now);
    const before = due.map(([, { details }]) => JSON.stringify(details));
    await Promise.all(
      [...groupBy(due, ([, entry]) => entry.details.uid)].map(async ([uid, entries]) => {
        for (const [pid, entry] of entries) {
          if (entry.dueAt > now || this.slowReads.isStuck(uid)) continue;
          // It is tried again at its next turn, and the others go on.
          await this.#read(uid, pid, entry).catch(() => undefined);
        }
      }),
    );
    return due.some(([, { details }], index) => JSON.stringify(details) !== before[index]);
  }

  async #read(user: number, pid: number, entry: Entry): Promise<void> {
    entry.dueAt = Infinity;
    const variables = await this.slowReads.variables(user, pid).finally(() => {
      entry.dueAt = this.kernel.clock.now() + (REREAD_AFTER_MS[++entry.readings] ?? Infinity);
    });
    const { name, uid } = readStatus(this.kernel, pid) ?? entry.details;
    const stat = variables?.SLURM_PTY_PORT && this.kernel.read(`/proc/${pid}/stat`);
    // A job that was submitted from a shell under srun inherits that variable, but not the terminal.
    const hasTerminal = !!stat && parseStat(stat).hasTerminal;
    // Programs that set their title wipe their variables; what we read before still holds.
    const facts = factsIn(variables ?? {}, { name, hasTerminal, online: this.online() });
    entry.details = { ...entry.details, ...facts, name, uid };
  }
}

/** What is kept is small, whatever the variables hold. */
function factsIn(
  variables: Environment,
  { name, hasTerminal, online }: { name: string; hasTerminal: boolean; online: CpuSet },
): Partial<Details> {
  const environment = new TaskEnvironment(variables);
  const { localId, cpusPerTask } = environment;
  const onNode = (cpus: CpuSet | undefined) =>
    cpus?.overlaps(online) ? cpus.intersect(online) : undefined;
  const exportedCpus = onNode(environment.exportedCpus);
  const gpuVariables = gpuVariablesIn(variables);
  if (localId === undefined) return gpuVariables ? { gpuVariables } : {};
  // A launcher is expected to place its ranks anywhere in the step.
  const launches = environment.isLauncherStep || isLauncher(name);
  const slurmCpus = launches ? undefined : onNode(environment.slurmBinding(localId));
  const restarts =
    Number(/^[1-9]\d{0,5}$/.exec(variables.SLURM_RESTART_COUNT ?? '')?.[0]) || undefined;
  const { SLURM_AFFINITY_REPORT, SLURM_JOB_QOS } = variables;
  const traits = {
    labels: labelsClaimedIn(variables),
    hasTerminal,
    request: requestIn(variables),
    awaitsWorkers: asksForRanks(environment.request),
    reportVariables: withoutGaps({ SLURM_AFFINITY_REPORT, SLURM_JOB_QOS }),
  };
  return { localId, cpusPerTask, restarts, traits, exportedCpus, slurmCpus, gpuVariables };
}

function gpuVariablesIn(variables: Environment): Environment | undefined {
  const entries = GPU_VARIABLES.filter((key) => key in variables).map((key) => [
    key,
    variables[key],
  ]);
  const fits = entries.join().length <= MAX_GPU_VARIABLES_LENGTH;
  if (!fits) countDropped('gpu_variables');
  return fits && entries.length > 0 ? (Object.fromEntries(entries) as Environment) : undefined;
}
