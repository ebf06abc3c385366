/** Where a job's GPU time went. Each reading of the driver stands for the time until the next. */
import { heldIn, type GpuAccount, type GpuUse } from '../../jobs/model/gpu-use.ts';
import type { ObservedJob } from '../../jobs/model/observed.ts';
import type { Run } from '../../jobs/model/run.ts';
import { addUsage, NO_USAGE } from '../../jobs/model/usage.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import type { Booking } from './account.ts';
import { isInteractive, type Holding } from './holding.ts';

/** At or under this load, a GPU mostly waits. */
const LITTLE_PERCENT = 15;
/** The share of its cores that a job keeps busy where they hold it back. */
const ALL_BUSY = 0.9;
/** Of each GPU. */
const SHOWN_PIDS = 32;

interface GpuSpan {
  readonly seconds: number;
  readonly gpus: readonly Gpu[];
  readonly use: GpuUse | undefined;
  /** Whether the job kept all of its cores busy. */
  readonly isCpuBound: boolean;
  readonly isInteractive: boolean;
}

/** Adds the span of a booking of CPU time to the run's account of its GPUs. */
export function bookGpus(
  run: Run,
  { seconds, usage }: Booking,
  holding: Holding,
  job: ObservedJob,
  use: GpuUse | undefined,
): Run {
  const { gpus, cores } = holding;
  if (gpus.length === 0) return run;
  const loads = gpus.flatMap((gpu) => heldIn(use, gpu)?.busyPercent ?? []);
  const added = {
    ...NO_USAGE,
    allocatedGpuSeconds: seconds * gpus.length,
    idleGpuSeconds:
      loads.length > 0 ? seconds * loads.filter((load) => load === 0).length : undefined,
    unknownGpuSeconds: seconds * (gpus.length - loads.length),
  };
  const isCpuBound = (usage.usedCpuSeconds ?? 0) >= ALL_BUSY * cores * seconds;
  const span = { seconds, gpus, use, isCpuBound, isInteractive: isInteractive(job) };
  return {
    ...run,
    usage: addUsage(run.usage ?? NO_USAGE, added),
    gpuUse: addToGpuAccounts(run.gpuUse ?? [], span),
  };
}

function addToGpuAccounts(before: readonly GpuAccount[], span: GpuSpan): GpuAccount[] {
  const others = before.filter((account) => !span.gpus.some(({ id }) => id === account.gpu));
  const own = span.gpus.map((gpu) =>
    add(before.find((one) => one.gpu === gpu.id) ?? opening(gpu), gpu, span),
  );
  return [...others, ...own].sort((a, b) => (a.gpu < b.gpu ? -1 : 1));
}

function opening({ id: gpu }: Gpu): GpuAccount {
  return {
    gpu,
    peakUsers: 0,
    wasOpened: false,
    wasBusy: false,
    measuredSeconds: 0,
    idleSeconds: 0,
    startSeconds: 0,
    starvedSeconds: 0,
  };
}

function add(account: GpuAccount, gpu: Gpu, span: GpuSpan): GpuAccount {
  const { busyPercent, isOpen } = heldIn(span.use, gpu) ?? {};
  const users = span.use?.processes?.filter(({ gpus }) => gpus.some(({ id }) => id === gpu.id));
  const seconds = busyPercent === undefined || span.isInteractive ? 0 : span.seconds;
  const wasBusy = account.wasBusy || (busyPercent ?? 0) > 0;
  const isStarved =
    span.isCpuBound && (users?.length ?? 0) > 0 && (busyPercent ?? 0) <= LITTLE_PERCENT;
  return {
    gpu: gpu.id,
    busyPercent,
    pids: users?.slice(0, SHOWN_PIDS).map(({ pid }) => pid),
    peakUsers: Math.max(account.peakUsers, users?.length ?? 0),
    wasOpened: account.wasOpened || wasBusy || (busyPercent !== undefined && isOpen !== false),
    wasBusy,
    measuredSeconds: account.measuredSeconds + seconds,
    idleSeconds: account.idleSeconds + (busyPercent === 0 ? seconds : 0),
    startSeconds: account.startSeconds + (wasBusy ? 0 : seconds),
    starvedSeconds: account.starvedSeconds + (isStarved ? seconds : 0),
  };
}
