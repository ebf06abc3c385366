import { isLauncher } from '../findings/pile-up.ts';
import type { CpuSet } from '../ids/ids.ts';
import { readStatus } from '../linux/procfs.ts';
import type { SlowReads } from '../linux/slow-reads.ts';
import { TaskEnvironment, type Environment } from '../slurm/task-environment.ts';
import { GPU_VARIABLES } from '../slurm/task-gpus.ts';

/** A task is read again this long after each reading, as a wrapper script execs its program. */
const REREAD_AFTER_MS = [0, 1000, 10_000, 60_000];

/** What a task's name and variables say. The user controls all of it but the uid. */
export interface Profile {
  readonly name: string;
  readonly uid: number;
  readonly localId?: number | undefined;
  readonly cpusPerTask?: number | undefined;
  /** Where we or Slurm bound it at its launch. */
  readonly exportedCpus?: CpuSet | undefined;
  readonly slurmCpus?: CpuSet | undefined;
  /** Undefined where it has none. */
  readonly gpuVariables?: Environment | undefined;
}

interface Entry {
  profile: Profile;
  readings: number;
  dueAt: number;
}

/** The profiles of running tasks. Variables are read in the background, a few times each. */
export class TaskProfiles {
  /** Grows whenever a profile changes. */
  version = 0;
  readonly #entries = new Map<number, Entry>();

  constructor(private readonly slowReads: SlowReads) {}

  of(pid: number): Profile | undefined {
    let entry = this.#entries.get(pid);
    if (!entry) {
      const status = readStatus(pid);
      if (!status) return undefined;
      entry = { profile: { name: status.name, uid: status.uid }, readings: 0, dueAt: 0 };
      this.#entries.set(pid, entry);
    }
    return entry.profile;
  }

  keepOnly(pids: ReadonlySet<number>): void {
    for (const pid of this.#entries.keys()) if (!pids.has(pid)) this.#entries.delete(pid);
  }

  /** Reads those that are due, and says if any were. A process can make it wait for ever. */
  async update(): Promise<boolean> {
    const now = performance.now();
    const { version } = this;
    for (const [pid, entry] of this.#entries) {
      if (entry.dueAt > now || !this.slowReads.isFree(entry.profile.uid)) continue;
      entry.dueAt = Infinity;
      const environ = await this.slowReads.read(entry.profile.uid, pid, 'environ');
      const { name, uid } = readStatus(pid) ?? entry.profile;
      // Programs that set their title wipe their variables; what we read before still holds.
      entry.profile = { ...entry.profile, ...factsIn(environ, name), name, uid };
      entry.dueAt = performance.now() + (REREAD_AFTER_MS[++entry.readings] ?? Infinity);
      this.version++;
    }
    return this.version !== version;
  }
}

function factsIn(environ: string, name: string): Partial<Profile> {
  const pairs = environ.matchAll(/(?:^|\0)((?:SLURMD?|AFFINITY|OMPI|CUDA|ROCR)_\w+)=([^\0]*)/g);
  const variables = Object.fromEntries([...pairs].map(([, key = '', value]) => [key, value]));
  const environment = new TaskEnvironment(variables);
  const { localId, cpusPerTask, exportedCpus } = environment;
  // Copies: a slice of a string would keep the whole environment in memory.
  const ofGpus = GPU_VARIABLES.filter((key) => key in variables).map((key) => [
    key,
    variables[key],
  ]);
  const gpuVariables =
    ofGpus.length === 0 ? undefined : (structuredClone(Object.fromEntries(ofGpus)) as Environment);
  if (localId === undefined) return gpuVariables ? { gpuVariables } : {};
  // A launcher is expected to place its ranks anywhere in the step.
  const launches = environment.isLauncherStep || isLauncher(name);
  const slurmCpus = launches ? undefined : environment.slurmBinding(localId);
  return { localId, cpusPerTask, exportedCpus, slurmCpus, gpuVariables };
}
