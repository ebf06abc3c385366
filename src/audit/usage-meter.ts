import { sum } from '../base/collections.ts';
import { isRunning, tasksOf, type ObservedJob } from '../jobs/model/observed.ts';
import { readAgeSeconds, readProcessTimes, type ProcessTime } from '../node/linux/cpu-time.ts';
import { parseIds, readStartTime } from '../node/linux/procfs.ts';
import type { SlurmCgroups } from '../node/linux/slurm-cgroups.ts';
import type { Snapshot } from '../jobs/snapshot/observer.ts';
import { PerRun } from './per-run.ts';

/** Counting by process costs a read for each, so a large job is counted less often. */
const MS_PER_PROCESS = 400;
const ALWAYS_COUNTED = 32;

/** A job's CPU time so far. */
export interface Reading {
  /** On the clock that never jumps. */
  readonly at: number;
  readonly usedCpuSeconds: number;
}

interface Count {
  /** That of the snapshot in which the processes were listed. */
  readonly revision: number;
  readonly reading: Reading;
  readonly processes: ReadonlyMap<number, ProcessTime>;
  /** Of the processes that have ended, and whose time no other of the job has taken over. */
  readonly endedSeconds: number;
}

/**
 * Reads each job's CPU time from its cgroup. On cgroup v1 without cpuacct it adds up the job's
 * processes instead, each with the children that it has waited for.
 */
export class UsageMeter {
  readonly #counts = new PerRun<Count>();

  keepOnly({ jobs }: Snapshot): void {
    this.#counts.keepOnly(jobs);
  }

  /** With `isFinal`, it does not make do with an earlier count. */
  async read(snapshot: Snapshot, job: ObservedJob, isFinal: boolean): Promise<Reading | undefined> {
    const { cgroups } = snapshot.node;
    const { kernel } = cgroups;
    const at = kernel.clock.now();
    if (job.base === undefined) return undefined;
    const usedCpuSeconds = cgroups.cpuSeconds(job.key);
    if (usedCpuSeconds !== undefined) return { at, usedCpuSeconds };

    const last = this.#counts.get(job.key);
    const size = last?.processes.size ?? 0;
    const isFresh = last && size > ALWAYS_COUNTED && at - last.reading.at < size * MS_PER_PROCESS;
    if (isFresh && !isFinal) return last.reading;

    const { revision } = snapshot;
    const hasSameProcesses = last?.revision === revision && !isFinal;
    const pids = hasSameProcesses ? [...last.processes.keys()] : await listProcesses(snapshot, job);
    const processes = await readProcessTimes(kernel, pids);
    const ended = [...(last?.processes ?? [])].filter(
      ([pid, { parent }]) => !processes.has(pid) && !last?.processes.has(parent),
    );
    const endedSeconds =
      (last?.endedSeconds ?? 0) + sum(ended.map(([pid]) => treeSeconds(last?.processes, pid)));
    const total = endedSeconds + sum([...processes.values()].map((one) => one.cpuSeconds));
    const reading = { at, usedCpuSeconds: Math.max(total, last?.reading.usedCpuSeconds ?? 0) };
    this.#counts.set(job, { revision, reading, processes, endedSeconds });
    return reading;
  }
}

async function listProcesses({ cgroups, node }: Snapshot, { key }: ObservedJob): Promise<number[]> {
  const steps = cgroups.find(({ path }) => path === key)?.steps ?? [];
  const files = steps.flatMap(({ leaves }) =>
    leaves.map(({ threadsFile }) => threadsFile.replace(/[^/]+$/, 'cgroup.procs')),
  );
  return parseIds((await node.cgroups.kernel.readInBackground(files)).join(' '));
}

/** How long a job has run: as long as its oldest task, since it may be older than the daemon. */
export function ageOfJob({ kernel }: SlurmCgroups, job: ObservedJob): number {
  const firsts = job.steps.flatMap(({ tasks }) => tasks.find(isRunning) ?? []);
  const starts = (firsts.length > 0 ? firsts : tasksOf(job)).flatMap(
    ({ pid }) => readStartTime(kernel, pid) ?? [],
  );
  return starts.length === 0 ? 0 : readAgeSeconds(kernel, Math.min(...starts));
}

function treeSeconds(processes: Count['processes'] = new Map(), root: number): number {
  const tree = new Set([root]);
  for (const [pid, { parent }] of [...processes].sort(([a], [b]) => a - b)) {
    if (tree.has(parent)) tree.add(pid);
  }
  return sum([...tree].map((pid) => processes.get(pid)?.cpuSeconds ?? 0));
}
