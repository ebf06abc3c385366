/** Where a job's CPU time went between two readings of the kernel's counters. */
import type { Counters, Usage } from '../../jobs/model/usage.ts';
import { coresNeeded, type Holding } from './holding.ts';

/** The kernel counts idle time in hundredths of a second, for each CPU. */
const ROUNDING_SECONDS = 0.03;
/** A job that needs less than this share of its cores is nearly idle. */
const NEARLY_IDLE = 0.1;

/** How the job's threads waited for a CPU. */
export interface Waiting {
  /** Summed over the threads. */
  readonly seconds: number;
  /** That of the thread which waited longest. */
  readonly longestSeconds: number;
  /** How many threads ran at all. */
  readonly workers: number;
}

export interface Reading {
  readonly from: Counters;
  readonly to: Counters;
  readonly holding: Holding;
  /** Undefined where the kernel does not count it. */
  readonly waiting: Waiting | undefined;
  /**
   * Given where the job's own count may have missed processes: how much of its CPUs' other work
   * was seen to be outsiders'. The rest was its own.
   */
  readonly outsidersSeconds?: number | 'unknown' | undefined;
  /** Then its threads wait for each other, and no outsider excuses that. */
  readonly isPiled?: boolean | undefined;
  /** Whether it waits for its user, and so is not judged by its idle time. */
  readonly isInteractive: boolean;
  /** `audit.idle_share` */
  readonly idleShare: number;
}

export interface Booking {
  /** How long the job held its CPUs. */
  readonly seconds: number;
  /** To be added to its account. */
  readonly usage: Usage;
  /** The part of the lost time in which its threads waited. */
  readonly lostStranded: number;
  /** The part of its CPUs' idle time in which a thread waited for I/O. */
  readonly ioWaitSeconds?: number | undefined;
  /** Where the next reading starts. */
  readonly counters: Counters;
}

export function book(reading: Reading): Booking {
  const { from, to, holding } = reading;
  const seconds = Math.max(0, to.at - from.at);
  const counted = growth(from.usedCpuSeconds, to.usedCpuSeconds);
  if (from.isSuspended === true || to.isSuspended === true) {
    // When it stopped or went on is not known, only that it held what it used.
    const held = Math.min(seconds * holding.cpus, counted ?? 0);
    const usage = { allocatedCpuSeconds: held, usedCpuSeconds: held, lostCpuSeconds: 0 };
    const suspendedSeconds = seconds - held / holding.cpus;
    return {
      seconds: seconds - suspendedSeconds,
      usage: { ...usage, suspendedSeconds },
      lostStranded: 0,
      counters: to,
    };
  }
  const held = seconds * holding.cpus;
  const used = counted === undefined ? undefined : Math.min(held, counted);
  // What the two counts round off or see late is not dropped, but carried over.
  const late = Math.min(holding.cpus, (counted ?? 0) - (used ?? 0));
  const counters = { ...to, usedCpuSeconds: less(to.usedCpuSeconds, late) };
  const base = { allocatedCpuSeconds: held, waitedSeconds: reading.waiting?.seconds };
  const others = othersTime(from, to, holding.cpus);
  if (used === undefined || others === undefined) {
    const usage = { ...base, usedCpuSeconds: used, unknownCpuSeconds: held - (used ?? 0) };
    return { seconds, usage: { ...usage, lostCpuSeconds: 0 }, lostStranded: 0, counters };
  }
  const parts = splitBusyTime(used, Math.max(0, others), reading.outsidersSeconds);
  const idled = Math.max(0, held - used - Math.max(0, others));
  const { usage, lostStranded } = priceIdleTime(reading, seconds, parts, idled);
  const carry = Math.min(Math.max(0, -others - late), ROUNDING_SECONDS * holding.cpus);
  return {
    seconds,
    usage: { ...base, ...parts, ...usage },
    lostStranded,
    ioWaitSeconds: growth(from.ioWaitSeconds, to.ioWaitSeconds),
    counters: { ...counters, idleCpuSeconds: less(to.idleCpuSeconds, carry) },
  };
}

/** The time in which the job's CPUs were busy, and its own count did not grow. */
export function othersTime(from: Counters, to: Counters, cpus: number): number | undefined {
  const used = growth(from.usedCpuSeconds, to.usedCpuSeconds);
  const idle = from.cpus === to.cpus ? growth(from.idleCpuSeconds, to.idleCpuSeconds) : undefined;
  return used === undefined || idle === undefined
    ? undefined
    : (to.at - from.at) * cpus - idle - used;
}

function splitBusyTime(used: number, others: number, seen: Reading['outsidersSeconds'] = others) {
  const unknownCpuSeconds = seen === 'unknown' ? others : 0;
  const takenCpuSeconds = seen === 'unknown' ? 0 : Math.min(others, seen);
  const usedCpuSeconds = used + others - takenCpuSeconds - unknownCpuSeconds;
  return { usedCpuSeconds, takenCpuSeconds, unknownCpuSeconds };
}

function priceIdleTime(
  { holding, waiting, isPiled, isInteractive, idleShare }: Reading,
  seconds: number,
  parts: ReturnType<typeof splitBusyTime>,
  idled: number,
) {
  const { cores, cpus, coresOfGpus } = holding;
  const { usedCpuSeconds: used, takenCpuSeconds: taken, unknownCpuSeconds: unknown } = parts;
  const { seconds: waited = 0, longestSeconds = 0, workers = 0 } = waiting ?? {};
  const stranded = Math.min(idled, waited);
  // While an outsider holds one worker up, all the others may be waiting for that one.
  const heldUp = isPiled ? 0 : Math.min(taken, longestSeconds) * workers;
  const excused = Math.min(idled, heldUp);
  // One busy thread makes a core busy.
  const busyCores = Math.min(cores, (used + unknown + Math.max(waited, heldUp)) / seconds);
  const neededCores = Math.min(cores, Math.max(busyCores, coresOfGpus));
  const lostStranded = Math.max(0, stranded - excused);
  const lostIdle = Math.min(
    idled - Math.max(stranded, excused),
    (1 - neededCores / cores) * cpus * seconds,
  );
  const judged = {
    measuredSeconds: seconds,
    neededCoreSeconds: neededCores * seconds,
    halfIdleSeconds: cores - coresNeeded(holding, busyCores) > idleShare * cores ? seconds : 0,
    nearlyIdleSeconds: neededCores < NEARLY_IDLE * cores ? seconds : 0,
    peakCores: busyCores,
  };
  const usage = {
    strandedCpuSeconds: waiting && stranded,
    idleCpuSeconds: idled - stranded,
    lostCpuSeconds: lostStranded + lostIdle,
    ...(isInteractive ? {} : judged),
  };
  return { usage, lostStranded };
}

function growth(from: number | undefined, to: number | undefined): number | undefined {
  return from === undefined || to === undefined ? undefined : Math.max(0, to - from);
}

function less(count: number | undefined, amount: number): number | undefined {
  return count === undefined ? undefined : count - amount;
}
