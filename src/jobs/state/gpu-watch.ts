import { groupBy } from '../../base/collections.ts';
import type { AskDrivers } from '../../node/devices/gpu-drivers.ts';
import { gpusByProcess, unread, type GpuReading } from '../../node/devices/gpu-reading.ts';
import { readStartTime, readStatus } from '../../node/linux/procfs.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import { heldIn, type GpuProcess, type GpuUse, type HeldGpu } from '../model/gpu-use.ts';

/** Under MPS it holds memory for its clients, which are listed too. */
const MPS_SERVER = 'nvidia-cuda-mps';
/** Of one job. A GPU's memory ends long before. */
const MAX_PROCESSES = 1024;
/** A reading covers a second at most, so a GPU that works in bursts often reads as idle. */
const IN_USE_MS = 120_000;

export interface GpuHolder {
  /** The job's cgroup, and its inode. */
  readonly key: string;
  readonly inode: number | undefined;
  readonly gpus: readonly Gpu[];
  readonly pids: () => Promise<readonly number[]>;
}

/** Keeps what the drivers last said of each job's GPUs. */
export class GpuWatch {
  /** Why some GPU's use cannot be read. */
  problem: string | undefined;
  #uses = new Map<string, GpuUse>();

  constructor(
    private readonly askDrivers: AskDrivers,
    /** With the key of a job whose processes have come to a GPU, left one or changed it. */
    private readonly onChange: (job: string) => void,
  ) {}

  of(job: { readonly key: string; readonly inode?: number | undefined }): GpuUse | undefined {
    return this.#uses.get(`${job.key} ${job.inode ?? ''}`);
  }

  /** Forgets all other jobs. With none, no driver is asked. */
  async read(cgroups: SlurmCgroups, jobs: readonly GpuHolder[]): Promise<void> {
    const { readings = [], problems = [] } = jobs.length > 0 ? await this.askDrivers(jobs) : {};
    this.problem = problems.length > 0 ? problems.join('; ') : undefined;
    const byGpu = new Map(readings.map((reading) => [reading.gpu.id, reading]));
    const byJob = groupBy(processesIn(cgroups, readings), ({ job }) => job);
    const uses = new Map<string, GpuUse>();
    for (const job of jobs) {
      const before = this.of(job);
      const now = cgroups.kernel.clock.now();
      const gpus = job.gpus.map((gpu) =>
        asHeld(byGpu.get(gpu.id) ?? unread(gpu), heldIn(before, gpu), now),
      );
      const own = (byJob.get(job.key) ?? []).slice(0, MAX_PROCESSES).map(({ process }) => process);
      const processes = gpus.every(({ isOpen }) => isOpen !== undefined) ? own : undefined;
      uses.set(`${job.key} ${job.inode ?? ''}`, { gpus, processes });
      if (summary(processes) !== summary(before?.processes)) this.onChange(job.key);
    }
    this.#uses = uses;
  }
}

function asHeld(
  { gpu, busyPercent, users }: GpuReading,
  before: HeldGpu | undefined,
  now: number,
): HeldGpu {
  const [isOpen, busyAt] = [users && users.length > 0, busyPercent ? now : before?.busyAt];
  const isLoading = isOpen !== false && busyAt === undefined;
  const isInUse =
    busyPercent === undefined || isLoading ? undefined : now - (busyAt ?? -Infinity) < IN_USE_MS;
  return { gpu, busyPercent, isOpen, busyAt, isInUse };
}

/** A driver may give the pids of another namespace, so each counts only for the job that has it. */
function processesIn(cgroups: SlurmCgroups, readings: readonly GpuReading[]) {
  const { kernel } = cgroups;
  const listed = [...gpusByProcess(readings)].sort(([a], [b]) => a - b);
  return listed.flatMap(([pid, gpus]) => {
    const startTime = readStartTime(kernel, pid);
    const step = cgroups.locate(pid)?.step;
    const status = step && readStatus(kernel, pid);
    if (startTime === undefined || !step || status?.pid !== pid || status.name === MPS_SERVER) {
      return [];
    }
    const { uid, threads } = status;
    const process: GpuProcess = { pid, startTime, uid, threads, step: step.path, gpus };
    return { job: step.job.path, process };
  });
}

function summary(processes: readonly GpuProcess[] | undefined): string | undefined {
  return processes?.map(({ pid, gpus }) => `${pid} ${gpus.map(({ id }) => id).join()}`).join(';');
}
