import { sum } from '../../base/collections.ts';
import { allocatedCpus, isRunning, tasksOf, type ObservedJob } from '../../jobs/model/observed.ts';
import type { Counters } from '../../jobs/model/usage.ts';
import type { JobFolder } from '../../jobs/snapshot/cgroup-tree.ts';
import type { MachineCpu } from '../../node/ids/ids.ts';
import { readProcessTimes, secondsOf } from '../../node/linux/cpu-time.ts';
import type { CpuTime, ProcessTime } from '../../node/linux/cpu-time.ts';
import { parseIds, readStartTime, readStatus } from '../../node/linux/procfs.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';

/** Counting by process costs a read for each, so a large job is counted less often. */
const SECONDS_PER_PROCESS = 0.4;
const ALWAYS_COUNTED = 32;

/** The node's CPUs at one moment, which is in seconds since the boot. */
export interface NodeTimes {
  readonly at: number;
  readonly cpus: ReadonlyMap<MachineCpu, CpuTime>;
}

/**
 * Reads one job's counters. Its CPU time is its cgroup's. On cgroup v1 without cpuacct it is the sum
 * of its processes', each with the children that it has waited for.
 */
export class Meter {
  /** The last that were read. */
  latest: Counters | undefined;
  /** Whether processes came or went that no cgroup counted. Whoever books `latest` clears it. */
  mayHaveMissed = false;
  #processes: ReadonlyMap<number, ProcessTime> | undefined;
  /** Of the processes that have ended, and whose time no other of the job has taken over. */
  #endedSeconds = 0;

  /** `counted` is the CPU time that an earlier daemon had found. */
  constructor(private counted = 0) {}

  /** With `isFinal`, it does not make do with an earlier count. */
  async read(
    cgroups: SlurmCgroups,
    job: ObservedJob,
    folder: JobFolder | undefined,
    { at, cpus: times }: NodeTimes,
    isFinal = false,
  ): Promise<void> {
    const cpus = allocatedCpus(job);
    if (!cpus || !folder) return;
    const size = this.#processes?.size ?? 0;
    const isFresh =
      size > ALWAYS_COUNTED && at - (this.latest?.at ?? 0) < size * SECONDS_PER_PROCESS;
    if (isFresh && !isFinal) return;
    const usedCpuSeconds = cgroups.cpuSeconds(job.key) ?? (await this.#addUp(cgroups, folder));
    // A cgroup that is gone, or is already the next run's, has told nothing of this one.
    if (cgroups.inode(job.key) !== job.inode) return;
    const idle = cpus.ids.flatMap((cpu) => times.get(cpu)?.idle ?? []);
    this.latest = {
      at,
      usedCpuSeconds,
      cpus: String(cpus),
      idleCpuSeconds: idle.length === cpus.size ? sum(idle) : undefined,
      ioWaitSeconds: sum(cpus.ids.map((cpu) => times.get(cpu)?.ioWait ?? 0)),
      isSuspended: isSuspended(cgroups, job),
    };
  }

  async #addUp({ kernel }: SlurmCgroups, { steps }: JobFolder): Promise<number> {
    const files = steps.flatMap(({ leaves }) =>
      leaves.map(({ threadsFile }) => threadsFile.replace(/[^/]+$/, 'cgroup.procs')),
    );
    const pids = parseIds((await kernel.readInBackground(files)).join(' '));
    const [before, now] = [this.#processes, await readProcessTimes(kernel, pids)];
    const ended = new Map([...(before ?? [])].filter(([pid]) => !now.has(pid)));
    const isTakenOver = ({ parent }: ProcessTime, depth = 0): boolean => {
      const above = ended.get(parent);
      return now.has(parent) || (!!above && depth < ended.size && isTakenOver(above, depth + 1));
    };
    const orphans = [...ended.values()].filter((process) => !isTakenOver(process));
    const running = sum([...now.values()].map(({ cpuSeconds }) => cpuSeconds));
    this.mayHaveMissed ||= ended.size > 0 || now.size !== before?.size;
    this.#processes = now;
    this.#endedSeconds += sum(orphans.map(({ cpuSeconds }) => cpuSeconds));
    // Where the sum falls, a process has ended that nobody waited for.
    this.#endedSeconds = Math.max(this.#endedSeconds, this.counted - running);
    return (this.counted = this.#endedSeconds + running);
  }
}

/** When the job's oldest task started, in seconds since the boot. It may be older than the daemon. */
export function startOf({ kernel }: SlurmCgroups, job: ObservedJob): number | undefined {
  const firsts = job.steps.flatMap(({ tasks }) => tasks.find(isRunning) ?? []);
  const starts = (firsts.length > 0 ? firsts : tasksOf(job)).flatMap(
    ({ pid }) => readStartTime(kernel, pid) ?? [],
  );
  return starts.length === 0 ? undefined : secondsOf(Math.min(...starts));
}

/** Slurm suspends a job by the freezer, or by a signal. */
function isSuspended(cgroups: SlurmCgroups, job: ObservedJob): boolean {
  const working = job.steps.filter(({ name, tasks }) => name !== 'extern' && tasks.some(isRunning));
  const isStopped = ({ name, tasks }: ObservedJob['steps'][number]) => {
    const step = cgroups.layout.stepOf(`${job.key}/step_${name}`);
    if (step && cgroups.isFrozen(step)) return true;
    return tasks.every((task) => !isRunning(task) || readStatus(cgroups.kernel, task.pid)?.stopped);
  };
  return working.length > 0 && working.every(isStopped);
}
