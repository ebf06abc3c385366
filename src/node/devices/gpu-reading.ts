/** What a driver says of a GPU's use, whichever vendor's it is. */
import { groupBy } from '../../base/collections.ts';
import type { Gpu } from '../topology/devices.ts';

/** Ranks leave stray contexts of up to a GiB on their neighbours' GPUs. */
const BY_FAR = 4;

export interface GpuUser {
  /** As the driver has it, which need not be a pid of ours. */
  readonly pid: number;
  readonly bytes?: number | undefined;
}

/** What could not be read is undefined. */
export interface GpuReading {
  readonly gpu: Gpu;
  /** The part of the last moment in which it ran anything. */
  readonly busyPercent: number | undefined;
  readonly users: readonly GpuUser[] | undefined;
}

export interface DriverAnswer {
  readonly readings: readonly GpuReading[];
  readonly problems: readonly string[];
}

/** The GPUs of one job. Its processes are listed only where a GPU may be asleep. */
export interface HeldGpus {
  readonly gpus: readonly Gpu[];
  readonly pids: () => Promise<readonly number[]>;
}

export const unread = (gpu: Gpu): GpuReading => ({ gpu, busyPercent: undefined, users: undefined });
export const unused = (gpu: Gpu): GpuReading => ({ gpu, busyPercent: 0, users: [] });

/**
 * Each process's GPUs: the one on which it holds by far the most memory, or else all that come
 * close to that. Where its memory is unknown, any of those that it has opened may be the one.
 */
export function gpusByProcess(readings: readonly GpuReading[]): Map<number, Gpu[]> {
  const contexts = readings.flatMap(({ gpu, users = [] }) =>
    users.map((user) => ({ ...user, gpu })),
  );
  const gpus = new Map<number, Gpu[]>();
  for (const [pid, own] of groupBy(contexts, (context) => context.pid)) {
    const most = Math.max(...own.map(({ bytes = NaN }) => bytes));
    const isStray = ({ bytes = NaN }: GpuUser) => most > 0 && BY_FAR * bytes <= most;
    gpus.set(pid, [...new Set(own.filter((one) => !isStray(one)).map(({ gpu }) => gpu))]);
  }
  return gpus;
}
