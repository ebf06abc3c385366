import { Registrar } from '../../bind/hold/registrar.ts';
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
import { Scheduler, SLOW_BEAT_SECONDS } from '../../base/scheduler.ts';
import { FoundRanks } from '../../jobs/state/found-ranks.ts';
import { scheduleAudits } from './audits.ts';
import { askSystemForUser, UserNames } from '../../node/live/user-names.ts';
import { scheduleGpuReadings } from './gpus.ts';
import { GpuWatch } from '../../jobs/state/gpu-watch.ts';
import { gpuDrivers, type AskDrivers } from '../../node/devices/gpu-drivers.ts';

/** Leaves time to bind a rank within 2 s of its start, even if it takes a second look. */
const RANK_SCAN_SECONDS = 1;

export type Services = Awaited<ReturnType<typeof openServices>>;

/** Puts the daemon's working parts together, with no HTTP in them. */
export async function openServices(
  first: Config,
  kernel: Kernel,
  log: Log,
  notifyJob = notifyThroughSlurm,
  askForUser = askSystemForUser,
  askDrivers?: AskDrivers,
) {
  const { clock } = kernel;
  let settings = first;
  const config = () => settings;
  const throttled = new ThrottledLog(log, () => clock.now());
  const users = new UserNames(clock, askForUser);
  const markChanged = (job: string) => {
    observer.markChanged(job);
  };
  const state = await openStateFolder(first.state_dir, {
    kernel,
    log,
    throttled,
    userName: users.of,
    onChange: markChanged,
  });
  const { intents, notes, allocations, runs } = state;
  const node = await LiveNode.open(sourcesIn(first), kernel, log, check, state.numberings);
  const hasWork = () => runs.live.length + intents.size + notes.size > 0 || observer.mayHaveJobs;
  const scheduler = new Scheduler(clock, throttled, hasWork);
  const [slowReads, ranks] = [new SlowReads(kernel), new FoundRanks(kernel)];
  const gpuWatch = new GpuWatch(
    askDrivers ?? gpuDrivers(kernel, () => sourcesIn(settings)),
    markChanged,
  );
  const shared = { kernel, slowReads, node, intents, notes, allocations, ranks, gpuWatch, runs };
  const observer: Observer = new Observer(shared, (news) => {
    scheduler.wake(news);
  });

  const turns = new Turns(clock);
  const policy = () => settings.binding;
  const gpus = scheduleGpuReadings({
    ...shared,
    observer,
    scheduler,
    turns,
    config,
    policy,
    log: throttled,
  });
  const lineage = new RankLineage(slowReads);
  const requests = new ScriptRequests();
  const rankWatch = new RankWatch({
    ...shared,
    lineage,
    requests,
    log: throttled,
    onBirth(job) {
      markChanged(job);
      gpus.noteBirth(job);
    },
    onRequest: gpus.noteRequest,
    onFound: bindFoundRank,
  });
  scheduler.every(
    'search for ranks',
    () => RANK_SCAN_SECONDS,
    () => rankWatch.scan(node.view.cgroups),
  );
  scheduler.every(
    'reading of the node',
    () => SLOW_BEAT_SECONDS,
    async () => {
      await node.current();
    },
  );
  const { auditor, audits, repairer, respread } = scheduleAudits({
    ...shared,
    observer,
    scheduler,
    userName: users.of,
    config,
    log,
    throttled,
    afterEach() {
      requests.dropEnded(observer.cgroups.jobs, node.view.cgroups);
      reporter.updateFlags();
      notifier.notifyOne();
    },
  });
  const writesCpusets = () => settings.cgroup.write_allocations && !settings.binding.dry_run;
  const registrar = new Registrar(node, allocations, runs, users, writesCpusets, throttled);
  const binder = new Binder({
    ...shared,
    lineage,
    turns,
    registrar,
    policy,
  });
  const launchLog = new LaunchLog(notes, log, throttled);
  const reporter: Reporter = new Reporter({
    node,
    runs,
    auditor,
    audits,
    requests,
    config,
    log,
    throttled,
  });
  const notifier = new Notifier({ clock, runs, config, throttled, notifyJob });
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
  // On an idle node no duty runs, and NVML should have answered before the first launch needs it.
  await node.current();
  await audits.run();
  node.follow(() => {
    for (const { job } of runs.live) markChanged(job.key);
    scheduler.wake();
  });

  const layoutFinding = () => watch.layoutFinding(observer.cgroups.unknownSteps);
  return {
    clock,
    config,
    throttled,
    node,
    turns,
    audits,
    repairer,
    runs,
    registrar,
    reporter,
    jobs: new JobQueries({ node, observer, runs, turns, respread }),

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
      gpus: gpuWatch.problem && `the GPUs' use: ${gpuWatch.problem}`,
      state: state.error(),
      audit: scheduler.problem ?? auditor.problem,
    }),

    /** Takes new settings, and reads the node again. On an error the old ones stay. */
    async reload(next: Config): Promise<void> {
      await node.reload(sourcesIn(next));
      settings = next;
      watch.accept();
      reporter.updateFlags();
    },

    async close(): Promise<void> {
      rankWatch.close();
      gpus.close();
      await scheduler.close();
      await observer.close();
      await state.close();
    },
  };
}
