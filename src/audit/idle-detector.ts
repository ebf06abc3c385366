import type { Suspicion } from './findings/finding-ledger.ts';
import {
  holdingOf,
  idleCoresFinding,
  idleCpus,
  isInteractive,
  isMostlyIdle,
} from './findings/idle-cores.ts';
import type { Holding } from './findings/idle-cores.ts';
import { allocatedCpus, type ObservedJob } from '../jobs/model/observed.ts';
import { PerSnapshot, type Detector, type Evidence, type Round } from './detector.ts';
import { isActive } from './layout-detectors.ts';
import { PerRun } from './per-run.ts';
import type { PileUpDetector } from './pile-up-detector.ts';
import type { Reading } from './usage-meter.ts';

/** Use is judged over spans of this share of `idle_after`, so that a short burst clears nothing. */
const SPAN_SHARE = 1 / 30;

interface Watch {
  /** Where the present span starts. */
  reading: Reading;
  /** What a pile-up has kept the job from using since then. */
  piledCpuSeconds: number;
  seenAt: number;
  peak: number;
  episode: { startedAt: number; lostCpuSeconds: number; usedCpuSeconds: number } | undefined;
  suspicion: Suspicion | undefined;
}

/** Judges by the job's CPU time alone. Cores that idle because of a pile-up are that finding's. */
export class IdleDetector implements Detector {
  readonly #watches = new PerRun<Watch>();
  readonly #holdings = new PerSnapshot<Holding | false>();

  constructor(private readonly pileUps: PileUpDetector) {}

  begin({ jobs }: Round): void {
    this.#watches.keepOnly(jobs);
  }

  detect(round: Round, job: ObservedJob, { reading }: Evidence): Suspicion[] {
    const { node, settings } = round;
    const holding = this.#holdings.derive(round, job.key, () => {
      const cpus = allocatedCpus(job);
      return cpus !== undefined && !isInteractive(job) && holdingOf(node, job, cpus);
    });
    if (!reading || !holding) {
      this.#watches.delete(job.key);
      return [];
    }
    const now = node.cgroups.kernel.clock.now();
    const fresh = {
      reading,
      piledCpuSeconds: 0,
      seenAt: now,
      peak: 0,
      episode: undefined,
      suspicion: undefined,
    };
    const watch = this.#watches.get(job.key) ?? this.#watches.set(job, fresh);
    watch.piledCpuSeconds +=
      ((this.pileUps.latest(job)?.lostCpus ?? 0) * (now - watch.seenAt)) / 1000;
    watch.seenAt = now;
    if (reading.at - watch.reading.at >= settings.idle_after * 1000 * SPAN_SHARE) {
      closeSpan(round, job, holding, watch, reading);
    }
    return watch.suspicion ? [watch.suspicion] : [];
  }
}

function closeSpan(
  { node, settings }: Round,
  job: ObservedJob,
  holding: Holding,
  watch: Watch,
  reading: Reading,
) {
  const from = watch.reading;
  const seconds = (reading.at - from.at) / 1000;
  const used = reading.usedCpuSeconds - from.usedCpuSeconds;
  const wanted = (used + watch.piledCpuSeconds) / seconds;
  Object.assign(watch, {
    reading,
    piledCpuSeconds: 0,
    peak: Math.max(watch.peak, wanted),
    suspicion: undefined,
  });
  if (!isMostlyIdle(holding, wanted, settings.idle_share) || !isActive(node, job)) {
    watch.episode = undefined;
    return;
  }
  const episode = (watch.episode ??= { startedAt: from.at, lostCpuSeconds: 0, usedCpuSeconds: 0 });
  episode.lostCpuSeconds += idleCpus(holding, wanted) * seconds;
  episode.usedCpuSeconds += wanted * seconds;
  const idleSeconds = (reading.at - episode.startedAt) / 1000;
  if (idleSeconds < settings.idle_after) return;
  const finding = idleCoresFinding(job, holding, episode.usedCpuSeconds / idleSeconds, watch.peak);
  watch.suspicion = { ...finding, episode: { ...episode } };
}
