/** How much CPU time the kernel has counted. */
import type { Kernel } from './kernel.ts';
import type { MachineCpu } from '../ids/ids.ts';

/** USER_HZ, on every architecture that Linux runs clusters on. */
const TICKS_PER_SECOND = 100;

/** Handing over the answers for more would hold up a launch. */
const FILES_AT_ONCE = 512;

export interface ProcessTime {
  readonly parent: number;
  readonly isRunnable: boolean;
  readonly hasTerminal: boolean;
  readonly startTime: number;
  /** Where it last ran. */
  readonly cpu: MachineCpu;
  readonly ownCpuSeconds: number;
  /** Its own, and that of the children which it has waited for. */
  readonly cpuSeconds: number;
}

/** Of a thread, `cpuSeconds` is its whole process's. */
export function readProcessTimes(kernel: Kernel, tids: readonly number[]) {
  return readEach(kernel, tids, 'stat', parseStat);
}

export function parseStat(text: string): ProcessTime {
  // The name may hold spaces and parentheses. The field after the last one is the third.
  const fields = text.slice(text.lastIndexOf(')')).split(' ');
  const field = (number: number) => Number(fields[number - 2]);
  return {
    parent: field(4),
    isRunnable: fields[1] === 'R',
    hasTerminal: field(7) !== 0,
    startTime: field(22),
    cpu: field(39) as MachineCpu,
    ownCpuSeconds: (field(14) + field(15)) / TICKS_PER_SECOND,
    cpuSeconds: (field(14) + field(15) + field(16) + field(17)) / TICKS_PER_SECOND,
  };
}

/** The seconds that a thread has run, and has waited for a CPU. */
export interface ThreadTime {
  readonly ran: number;
  readonly waited: number;
}

export function readThreadTimes(kernel: Kernel, tids: readonly number[]) {
  return readEach(kernel, tids, 'schedstat', (text): ThreadTime => {
    const [ran, waited] = text.split(' ');
    return { ran: Number(ran) / 1e9, waited: Number(waited) / 1e9 };
  });
}

/** Seconds since the boot. `stolen` is what a hypervisor gave to others. */
export interface CpuTime {
  readonly idle: number;
  /** The part of `idle` in which a thread that last ran there waited for I/O. */
  readonly ioWait: number;
  readonly interrupts: number;
  readonly stolen: number;
}

export async function readCpuTimes(kernel: Kernel): Promise<Map<MachineCpu, CpuTime>> {
  const [text = ''] = await kernel.readInBackground(['/proc/stat']);
  return new Map(
    [...text.matchAll(/^cpu(\d+) \d+ \d+ \d+ (.*)/gm)].map(([, cpu, rest = '']) => {
      const seconds = rest.split(' ').map((ticks) => Number(ticks) / TICKS_PER_SECOND);
      const [idle = 0, iowait = 0, irq = 0, softirq = 0, stolen = 0] = seconds;
      return [
        Number(cpu) as MachineCpu,
        { idle: idle + iowait, ioWait: iowait, interrupts: irq + softirq, stolen },
      ];
    }),
  );
}

export function readUptime(kernel: Kernel): number {
  return parseFloat(kernel.read('/proc/uptime') ?? '0');
}

/** The seconds from the boot to a process's start. */
export function secondsOf(startTime: number): number {
  return startTime / TICKS_PER_SECOND;
}

/** Those that are gone are left out. */
async function readEach<T>(
  kernel: Kernel,
  tids: readonly number[],
  file: string,
  parse: (text: string) => T,
): Promise<Map<number, T>> {
  const found = new Map<number, T>();
  for (let at = 0; at < tids.length; at += FILES_AT_ONCE) {
    const some = tids.slice(at, at + FILES_AT_ONCE);
    const texts = await kernel.readInBackground(some.map((tid) => `/proc/${tid}/${file}`));
    for (const [index, tid] of some.entries()) {
      if (texts[index]) found.set(tid, parse(texts[index]));
    }
  }
  return found;
}
