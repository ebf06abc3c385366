/** Who uses a job's GPUs, and how much. */
import { Type, type Static } from '@sinclair/typebox';
import type { ProcessId } from '../../node/linux/procfs.ts';
import type { Gpu } from '../../node/topology/devices.ts';

/** A process of the job that a driver lists. */
export interface GpuProcess extends ProcessId {
  readonly uid: number;
  readonly threads: number;
  /** The cgroup of its step. */
  readonly step: string;
  /** The one on which it holds by far the most memory, or else several. */
  readonly gpus: readonly Gpu[];
}

export interface HeldGpu {
  readonly gpu: Gpu;
  /** Undefined where that cannot be read. */
  readonly busyPercent: number | undefined;
  /** Whether the driver lists any process, of whatever job. Undefined where it cannot. */
  readonly isOpen: boolean | undefined;
  /** When it was last seen busy, by the daemon's clock. */
  readonly busyAt: number | undefined;
  /** Whether it has been busy lately. Undefined where that is unknown, or its program still loads. */
  readonly isInUse: boolean | undefined;
}

/** What the drivers last said of one job. */
export interface GpuUse {
  readonly gpus: readonly HeldGpu[];
  /** Undefined where any of its GPUs' lists is missing, since a process's own GPU may be that one. */
  readonly processes: readonly GpuProcess[] | undefined;
}

export function heldIn(use: GpuUse | undefined, { id }: Gpu): HeldGpu | undefined {
  return use?.gpus.find(({ gpu }) => gpu.id === id);
}

const Seconds = (description: string) => Type.Number({ description });

/** One GPU's part of a run's account. */
export const GpuAccountSchema = Type.Object({
  gpu: Type.String(),
  busyPercent: Type.Optional(
    Type.Number({ description: 'At the last reading; absent if unknown' }),
  ),
  pids: Type.Optional(
    Type.Array(Type.Integer(), { description: "The job's processes on it at the last reading" }),
  ),
  peakUsers: Type.Integer({ description: "The most of the job's processes that it had at once" }),
  wasOpened: Type.Boolean({ description: 'False only where no process was ever seen on it' }),
  wasBusy: Type.Boolean(),
  measuredSeconds: Seconds('How long its use was known, but for interactive work'),
  idleSeconds: Seconds('How much of that time it ran nothing'),
  startSeconds: Seconds('How much of that time came before its first work'),
  starvedSeconds: Seconds(
    "How much of that time it ran little, while the job's cores were all busy",
  ),
});

export type GpuAccount = Static<typeof GpuAccountSchema>;
