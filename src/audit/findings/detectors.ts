import type { AccountEvidence } from '../sample/evidence.ts';
import { boundTooLate } from './bound-too-late.ts';
import { cpusetMismatch } from './cpuset-mismatch.ts';
import type { Detector } from './detector.ts';
import { drift } from './drift.ts';
import { gpuFar } from './gpu-far.ts';
import { gpuIdle } from './gpu-idle.ts';
import { gpusSplit } from './gpus-split.ts';
import { idleCores } from './idle-cores.ts';
import { jobOverlap } from './job-overlap.ts';
import { memoryRemote } from './memory-remote.ts';
import { numaImbalance } from './numa-imbalance.ts';
import { oversubscribed } from './oversubscribed.ts';
import { pileUp } from './pile-up.ts';
import { interference } from './interference.ts';

/** These judge each sample of a job's threads. */
export const THREAD_DETECTORS: readonly Detector[] = [
  pileUp,
  oversubscribed,
  cpusetMismatch,
  drift,
  numaImbalance,
  gpusSplit,
  gpuFar,
  jobOverlap,
  memoryRemote,
  boundTooLate,
];

/** These judge its account, in every audit and at its end. */
export const ACCOUNT_DETECTORS: readonly Detector<unknown, AccountEvidence>[] = [
  interference,
  idleCores,
  gpuIdle,
];
