/** How much CPU time the kernel has counted. */
import type { Kernel } from './kernel.ts';

/** USER_HZ, on every architecture that Linux runs clusters on. */
const TICKS_PER_SECOND = 100;

export interface ProcessTime {
  readonly parent: number;
  readonly isRunnable: boolean;
  /** Its own, and that of the children which it has waited for. */
  readonly cpuSeconds: number;
}

/** Of a thread, `cpuSeconds` is its whole process's. Those that are gone are left out. */
export async function readProcessTimes(kernel: Kernel, tids: readonly number[]) {
  const texts = await kernel.readInBackground(tids.map((tid) => `/proc/${tid}/stat`));
  const times = new Map<number, ProcessTime>();
  tids.forEach((tid, index) => {
    const text = texts[index] ?? '';
    const [, state, parent, ...fields] = text.slice(text.lastIndexOf(')')).split(' ');
    const ticks = fields.slice(9, 13).reduce((total, field) => total + Number(field), 0);
    if (text === '') return;
    times.set(tid, {
      parent: Number(parent),
      isRunnable: state === 'R',
      cpuSeconds: ticks / TICKS_PER_SECOND,
    });
  });
  return times;
}

/** How long ago a process with this start time started. */
export function readAgeSeconds(kernel: Kernel, startTime: number): number {
  const uptime = parseFloat(kernel.read('/proc/uptime') ?? '0');
  return Math.max(0, uptime - startTime / TICKS_PER_SECOND);
}
