import { Registrar } from '../../bind/hold/registrar.ts';
import { AuditLoop } from '../../audit/audit-loop.ts';
import { Auditor } from '../../audit/auditor.ts';
import { Pace, SLOW_BEAT_MS } from '../../audit/pace.ts';
import type { Config } from '../../settings/config.ts';
import { gravestFirst, type Finding } from '../../base/finding.ts';
import { Binder } from '../../bind/launch/binder.ts';
import type { Caller, Launched } from '../../bind/launch/call.ts';
import type { BindRequest } from '../../bind/launch/launch-facts.ts';
import { LaunchLog } from '../../bind/launch/launch-log.ts';
import { RankLineage } from '../../bind/launch/rank-lineage.ts';
import { Turns } from '../../base/turns.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import { readStatus } from '../../node/linux/procfs.ts';
import { SlowReads } from '../../node/linux/slow-reads.ts';
import type { Log } from '../../base/log.ts';
import { LiveNode, type Health } from '../../node/live/live-node.ts';
import { NodeWatch } from '../../node/live/node-watch.ts';
import { notifyThroughSlurm } from '../../node/live/slurm-installation.ts';
import { Observer } from '../../jobs/snapshot/observer.ts';
import { RankWatch, type FoundRank } from '../../bind/workers/rank-watch.ts';
import { ScriptRequests } from '../../jobs/state/script-requests.ts';
import { Notifier } from '../../audit/report/notifier.ts';
import { Reporter } from '../../audit/report/reporter.ts';
import { ThrottledLog } from '../../base/throttled-log.ts';
import { check } from '../../doctor/check/check.ts';
import { sourcesIn } from '../../settings/config-file.ts';
import { JobQueries } from './job-queries.ts';
import { openStateFolder } from './state-folder.ts';

/** Leaves time to bind a rank within 2 s of its start, even if it takes a second look. */
const RANK_SCAN_MS = 1000;

export type Services = Awaited<ReturnType<typeof openServices>>;

/** Puts the daemon's working parts together, with no HTTP in them. */
export async function openServices(
  first: Config,
  kernel: Kernel,
  log: Log,
  notifyJob = notifyThroughSlurm,
) {
  const { clock } = kernel;
  let settings = first;
  const config = () => settings;
  const throttled = new ThrottledLog(log, () => clock.now());
  const intervalMs = () => settings.audit.interval * 1000;
  const pace = new Pace(clock, intervalMs);
  const loop: AuditLoop = new AuditLoop({
    clock,
    log: throttled,
    audit: async () => {
      // While there are jobs, the node's sources are read on each slow beat even if nobody asks.
      node.current(clock.wallTime() % SLOW_BEAT_MS).catch((err: unknown) => {
        throttled.write('error', {}, { err }, 'cannot read the node');
      });
      const failures = await auditor.audit();
      requests.dropEnded(observer.cgroups.jobs, node.view.cgroups);
      reporter.updateFlags();
      notifier.notifyOne();
      return failures;
    },
    hasWork: () => records.all.length + intents.size + notes.size > 0 || observer.cgroups.isStale,
    intervalMs,
  });
  const rankLoop = new AuditLoop({
    clock,
    log: throttled,
    audit: () => ranks.scan(node.view.cgroups).then(() => []),
    hasWork: () => observer.cgroups.jobs.length > 0 || observer.cgroups.isStale,
    intervalMs: () => RANK_SCAN_MS,
  });
  const wake = () => {
    loop.wake();
    rankLoop.wake();
  };

  const node = await LiveNode.open(sourcesIn(first), kernel, log, check);
  const state = await openStateFolder(first.state_dir, { kernel, log, throttled, onChange: wake });
  const { intents, notes, allocations, records } = state;
  const shared = { kernel, slowReads: new SlowReads(kernel), node, intents, notes, allocations };
  const lineage = new RankLineage(shared.slowReads);
  const requests = new ScriptRequests();
  const ranks = new RankWatch({
    ...shared,
    lineage,
    requests,
    log: throttled,
    onBirth: (job) => {
      pace.wake(job);
    },
    onFound: bindFoundRank,
  });
  const observer: Observer = new Observer({ ...shared, ranks }, wake);
  const auditor = new Auditor({ ...shared, observer, records, pace, config, log, throttled });
  const writesCpusets = () => settings.cgroup.write_allocations && !settings.binding.dry_run;
  const registrar = new Registrar(node, allocations, writesCpusets, throttled);
  const turns = new Turns(clock);
  const binder = new Binder({
    ...shared,
    lineage,
    turns,
    registrar,
    policy: () => settings.binding,
  });
  const launchLog = new LaunchLog(notes, log, throttled);
  const reporter = new Reporter({ node, records, auditor, loop, requests, config, throttled });
  const notifier = new Notifier({ clock, records, config, throttled, notifyJob });
  const watch = new NodeWatch(node, state.shapes);

  async function launch(
    caller: Caller,
    request: BindRequest,
    found?: FoundRank,
  ): Promise<Launched> {
    const launched = await binder.bind(caller, request, found?.lineage);
    launchLog.add(caller.uid, request.pid, launched);
    return launched;
  }

  /** As if it had called by itself, with no more rights than its user's. */
  async function bindFoundRank(rank: FoundRank): Promise<boolean> {
    const { pid, uid, startTime, variables: env } = rank;
    const status = readStatus(kernel, pid);
    const ownPid = status?.namespacePids.at(-1);
    const hasCalled = [intents, notes].some((store) => store.get(pid)?.startTime === startTime);
    if (hasCalled || ownPid === undefined || status?.name === 'affinity-rank') return true;
    const { result } = await launch(
      { pid, uid, hungUp: () => false },
      { pid: ownPid, env, rank: true },
      rank,
    );
    return result !== 'left_alone';
  }

  intents.recover(node.view.cgroups, log);
  await loop.auditNow();
  // A new view may have another layout of cgroups, which only an audit starts to watch.
  node.follow(wake);

  const layoutFinding = () => watch.layoutFinding(observer.cgroups.unknownSteps);
  return {
    clock,
    config,
    throttled,
    node,
    turns,
    loop,
    auditor,
    records,
    registrar,
    reporter,
    jobs: new JobQueries({ node, observer, records, auditor, loop, turns }),

    launch,

    /** Lets the node's sources catch up. Nothing does so unasked while there are no jobs. */
    async refreshNode(maxAgeMs?: number): Promise<void> {
      await node.current(maxAgeMs);
      await watch.checkLayout(observer.cgroups.jobs.length > 0);
    },

    nodeFindings: (): Finding[] =>
      gravestFirst(
        [node.view.findings, watch.hardwareFinding() ?? [], layoutFinding() ?? []].flat(),
      ),
    understandsLayout: () => layoutFinding() === undefined,

    health: (): Health => ({
      ...node.health(),
      cgroups: layoutFinding()?.message,
      state: state.error(),
      audit: loop.problem ?? rankLoop.problem,
    }),

    /** Takes new settings, and reads the node again. On an error the old ones stay. */
    async reload(next: Config): Promise<void> {
      await node.reload(sourcesIn(next));
      settings = next;
      watch.accept();
      reporter.updateFlags();
    },

    async close(): Promise<void> {
      ranks.close();
      await Promise.all([loop.close(), rankLoop.close()]);
      await observer.close();
      await state.close(node.view);
    },
  };
}
