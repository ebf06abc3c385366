import { Auditor, YOUNG } from '../../audit/auditor.ts';
import type { Log } from '../../base/log.ts';
import { messageOf, Problem } from '../../base/problem.ts';
import { SLOW_BEAT_SECONDS, type Scheduler } from '../../base/scheduler.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';
import type { Intents } from '../../bind/hold/intents.ts';
import { Repairer } from '../../bind/hold/repair.ts';
import { respread, type Move } from '../../bind/hold/respread.ts';
import type { Repairs } from '../../jobs/model/observed.ts';
import { canSpread } from '../../jobs/model/pile.ts';
import type { LiveRun, Runs } from '../../jobs/runs/runs.ts';
import type { Observer } from '../../jobs/snapshot/observer.ts';
import type { Allocations } from '../../jobs/state/allocations.ts';
import type { GpuWatch } from '../../jobs/state/gpu-watch.ts';
import type { Notes } from '../../jobs/state/notes.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import type { SlowReads } from '../../node/linux/slow-reads.ts';
import type { LiveNode } from '../../node/live/live-node.ts';
import type { Config } from '../../settings/config.ts';
import { termsOf } from './partition-terms.ts';

const NO_REPAIRS: Repairs = { count: 0, obstacles: new Map(), isSettled: true };

interface Parts {
  readonly kernel: Kernel;
  readonly slowReads: SlowReads;
  readonly node: LiveNode;
  readonly observer: Observer;
  readonly runs: Runs;
  readonly gpuWatch: GpuWatch;
  readonly intents: Intents;
  readonly notes: Notes;
  readonly allocations: Allocations;
  readonly scheduler: Scheduler;
  readonly userName: (uid: number) => string | undefined;
  readonly config: () => Config;
  readonly log: Log;
  readonly throttled: ThrottledLog;
  readonly afterEach: () => void;
}

/** Schedules the audit, and joins it to the binder, which holds tasks in place and spreads piles. */
export function scheduleAudits(parts: Parts) {
  const { node, observer, runs, intents, notes, allocations, scheduler, config, throttled } = parts;
  const interval = () => config().audit.interval;
  const repairer = new Repairer(intents, throttled, interval);
  const auditor = new Auditor({
    ...parts,
    settings: () => config().audit,
    termsOf,
    hold: async ({ cgroups }, job) =>
      config().binding.dry_run ? NO_REPAIRS : repairer.hold(cgroups, job),
  });

  async function spread(live: LiveRun): Promise<Move[]> {
    const [{ job }, pile] = [live, auditor.pileOf(live)];
    if (!pile) throw new Problem('not-found', `job ${job.id} has no pile-up to spread`);
    if (config().binding.dry_run) {
      throw new Problem('cannot-hold', 'this node is in a dry run, in which nothing is moved');
    }
    const moves = await respread(node.view, intents, job, pile);
    auditor.forgetPile(live);
    parts.log.info({ job: job.id, moves }, 'pile-up spread out');
    return moves;
  }

  async function spreadUnasked(live: LiveRun): Promise<void> {
    const pile = live.holding.some(({ code }) => code === 'pile-up') && auditor.pileOf(live);
    if (!pile || config().binding.dry_run || !canSpread(node.view.topology, pile)) return;
    await spread(live).catch((error: unknown) => {
      const cause = messageOf(error);
      throttled.write('warn', { job: live.job.id }, { cause }, 'cannot spread the pile-up');
    });
  }

  const audits = scheduler.every('audit', interval, async () => {
    const { snapshot, failures } = await auditor.audit();
    const { cgroups } = snapshot.node;
    allocations.reconcile(cgroups, observer.cgroups.jobs);
    await intents.dropEnded(cgroups, snapshot.missing);
    await notes.dropEnded(cgroups, snapshot.missing);
    for (const live of config().audit.respread ? runs.live : []) await spreadUnasked(live);
    parts.afterEach();
    return failures;
  });
  scheduler.every(
    'metering of young jobs',
    () => (auditor.young.length > 0 ? YOUNG.everySeconds : SLOW_BEAT_SECONDS),
    () => audits.exclusively(() => auditor.meterYoungRuns(node.view)),
  );
  return {
    auditor,
    audits,
    repairer,
    respread: (live: LiveRun) => audits.exclusively(() => spread(live)),
  };
}
