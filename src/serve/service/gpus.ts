import { dirname, join } from 'node:path';
import { hasPassedBeat, within } from '../../base/clock.ts';
import { SLOW_BEAT_SECONDS, type Scheduler } from '../../base/scheduler.ts';
import { WorkerPlacer, type PlacerParts } from '../../bind/workers/worker-placer.ts';
import { gpusOfJob, tasksOf, type ObservedJob } from '../../jobs/model/observed.ts';
import type { LiveRun, Runs } from '../../jobs/runs/runs.ts';
import type { Observer } from '../../jobs/snapshot/observer.ts';
import type { GpuHolder, GpuWatch } from '../../jobs/state/gpu-watch.ts';
import { parseIds } from '../../node/linux/procfs.ts';
import type { LiveNode } from '../../node/live/live-node.ts';
import { asksForRanks } from '../../planner/spec.ts';
import type { Config } from '../../settings/config.ts';

/** The quick beat leaves time to place a worker within 5 s. Each divides the slow beat of all. */
const [QUICK_SECONDS, SLOW_SECONDS] = [3, SLOW_BEAT_SECONDS / 2];
/** A program starts threads as it opens a GPU. The beat is quick for this long after a new thread. */
const AFTER_BIRTH_MS = 20_000;
/** It is quick for longer while one of the job's GPUs has no worker of its own. */
const AWAITING_WORKER_MS = 600_000;
/** A reading that takes longer goes on by itself, so that the daemon can stop beside a stuck driver. */
const PATIENCE_MS = 1000;

interface Parts extends PlacerParts {
  readonly node: LiveNode;
  readonly observer: Observer;
  readonly runs: Runs;
  readonly gpuWatch: GpuWatch;
  readonly scheduler: Scheduler;
  readonly config: () => Config;
}

/** What the beat knows of a run. */
interface Stirring {
  readonly placer: WorkerPlacer;
  readonly firstSeenAt: number;
  lastBirthAt: number;
  hasRequest: boolean;
}

/** Schedules the reading of the GPUs that jobs hold, and has the binder place their workers by it. */
export function scheduleGpuReadings(parts: Parts) {
  const { kernel, node, observer, runs, gpuWatch, scheduler, config } = parts;
  const { clock } = kernel;
  const stirrings = new WeakMap<LiveRun, Stirring>();
  let reading: Promise<undefined> | undefined;
  let lastReadAt = -Infinity;
  let isClosed = false;
  const holders = () =>
    runs.live.filter(
      ({ job }) => job.base !== undefined && job.present && gpusOfJob(job).length > 0,
    );

  function stirringOf(live: LiveRun): Stirring {
    const now = clock.now();
    const known = stirrings.get(live) ?? {
      placer: new WorkerPlacer(parts),
      firstSeenAt: now,
      lastBirthAt: now,
      hasRequest: false,
    };
    stirrings.set(live, known);
    return known;
  }

  function needsQuickBeat(live: LiveRun): boolean {
    const { firstSeenAt, lastBirthAt, hasRequest } = stirringOf(live);
    const { gpus = [], processes } = gpuWatch.of(live.job) ?? {};
    if (clock.now() - firstSeenAt < AFTER_BIRTH_MS) return true;
    if (!processes || !(hasRequest || isAsked(live.job))) return false;
    const awaitsWorker = gpus.some(
      ({ gpu }) => !processes.some((one) => one.gpus.length === 1 && one.gpus[0]?.id === gpu.id),
    );
    return clock.now() - lastBirthAt < (awaitsWorker ? AWAITING_WORKER_MS : AFTER_BIRTH_MS);
  }

  function isAsked(job: ObservedJob): boolean {
    const { default: spec, rules } = config().binding;
    const ofSite = [spec, ...rules.map((rule) => rule.default)].some(asksForRanks);
    return ofSite || tasksOf(job).some((task) => task.awaitsWorkers);
  }

  function holderOf({ job }: LiveRun): GpuHolder {
    const pids = async () => {
      const steps = observer.cgroups.jobs.find(({ path }) => path === job.key)?.steps ?? [];
      const lists = steps.flatMap(({ leaves }) =>
        leaves.map(({ threadsFile }) => join(dirname(threadsFile), 'cgroup.procs')),
      );
      return parseIds((await kernel.readInBackground(lists)).join('\n'));
    };
    // The snapshot of a settled job may be older than what we know of its GPUs.
    const gpus = node.view.devices.gpus.filter(({ id }) =>
      gpusOfJob(job).some((own) => own.id === id),
    );
    return { key: job.key, inode: job.inode, gpus, pids };
  }

  async function readAndPlace(): Promise<undefined> {
    const [all, { view }] = [holders(), node];
    await gpuWatch.read(view.cgroups, all.map(holderOf));
    const placings = all.flatMap((live) => {
      const processes = isClosed ? undefined : gpuWatch.of(live.job)?.processes;
      return processes ? stirringOf(live).placer.place(view, live.job, processes) : [];
    });
    await Promise.all(placings);
  }

  function period(): number {
    const { idle_after, interval } = config().audit;
    const usual = Math.min(SLOW_SECONDS, Math.max(interval, idle_after / 4));
    return holders().some(needsQuickBeat) ? Math.min(QUICK_SECONDS, usual) : usual;
  }

  scheduler.every('reading of the GPUs', period, async () => {
    // The scheduler also calls whenever any job comes or goes, which is too often for a driver.
    if (reading || !hasPassedBeat(clock, 1000 * period(), lastReadAt)) return undefined;
    lastReadAt = clock.now();
    reading = readAndPlace().finally(() => (reading = undefined));
    return within(clock, PATIENCE_MS, reading);
  });

  const find = (job: string) => runs.live.find((live) => live.job.key === job);
  return {
    close: () => {
      isClosed = true;
    },
    /** Both take a job's key. */
    noteBirth: (job: string) => {
      const live = find(job);
      if (live) stirringOf(live).lastBirthAt = clock.now();
    },
    noteRequest: (job: string, spec: string) => {
      const live = find(job);
      if (live && asksForRanks(spec)) stirringOf(live).hasRequest = true;
    },
  };
}
