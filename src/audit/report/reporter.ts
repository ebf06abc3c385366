import { hostname } from 'node:os';
import { logFindings } from '../../base/log-findings.ts';
import type { Log } from '../../base/log.ts';
import { isUsersMistake } from '../../base/problem.ts';
import type { Duty } from '../../base/scheduler.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';
import { addFindings } from '../../jobs/model/kept-findings.ts';
import { labelsClaimedIn } from '../../jobs/model/labels.ts';
import { isOwner } from '../../jobs/model/viewer.ts';
import type { LiveRun, Runs } from '../../jobs/runs/runs.ts';
import type { ScriptRequests } from '../../jobs/state/script-requests.ts';
import type { Credentials } from '../../node/linux/addon.ts';
import { readStatus } from '../../node/linux/procfs.ts';
import type { LiveNode } from '../../node/live/live-node.ts';
import { nodeOfBase } from '../../node/slurm/cgroup-layout.ts';
import { TaskEnvironment, type Environment } from '../../node/slurm/task-environment.ts';
import type { Config } from '../../settings/config.ts';
import type { Auditor } from '../auditor.ts';
import { ignoredRequestFinding } from '../findings/request-ignored.ts';
import { reportMode, summarisesAnyJob } from './mode.ts';
import { Refusals, type Refused } from './refusals.ts';
import { ALL_JOBS, ReportFlags } from './report-flags.ts';
import { tell, untold } from './untold.ts';
import { userReport, type Place } from './user-report.ts';
import { withClaims } from '../../jobs/model/observe-run.ts';

/** A user can call as often as they like, and an audit is not free. */
const FRESH_MS = 250;

interface Parts {
  readonly node: LiveNode;
  readonly runs: Runs;
  readonly auditor: Auditor;
  readonly audits: Duty;
  readonly requests: ScriptRequests;
  readonly config: () => Config;
  readonly log: Log;
  readonly throttled: ThrottledLog;
}

/** The part of a call to bind that says how a refusal can reach its user. */
interface Request {
  readonly spec?: string;
  readonly rank?: boolean;
  readonly setsMemoryPolicy?: boolean;
  readonly env?: Environment;
}

/** Decides what a job is told on its stderr, and by which of its many TaskEpilogs. */
export class Reporter {
  readonly #flags: ReportFlags;
  readonly #refusals: Refusals;
  #audit: { readonly at: number; readonly done: Promise<void> } | undefined;

  constructor(private readonly parts: Parts) {
    this.#flags = new ReportFlags(parts.config().socket, parts.throttled);
    this.#refusals = new Refusals(parts.node.view.cgroups.kernel.clock);
  }

  /** After each audit. */
  updateFlags(): void {
    const { runs, config } = this.parts;
    const withNews = runs.live.filter(
      (live) => live.job.base !== undefined && untold(live).length > 0,
    );
    const all = summarisesAnyJob(config().report) ? [ALL_JOBS] : [];
    this.#flags.keepOnly(
      new Set([...all, ...this.#refusals.jobs, ...withNews.map(({ job }) => job.id)]),
    );
  }

  /**
   * The lines that a refused task is to print itself, or undefined for the whole message. The plugin
   * has the task's stderr, so its first task speaks. A TaskProlog has only stdout, so it leaves that
   * to the TaskEpilog, where the site has one.
   */
  refuse(launched: Refused, request: Request): string[] | undefined {
    const { task, stepName, error } = launched;
    if (!task || stepName === undefined || !isUsersMistake(error) || request.rank) return undefined;
    const isSruns = request.spec === undefined;
    if (!isSruns || !(request.setsMemoryPolicy ?? this.parts.node.view.hasTaskEpilog)) {
      return undefined;
    }
    const { env = {} } = request;
    this.#refusals.add(launched, this.#placeOf(env), env.SLURM_HET_SIZE !== undefined);
    if (request.setsMemoryPolicy) {
      return this.#refusals.take(task.uid, task.job, stepName, task.step);
    }
    this.#flags.raise(task.job);
    return [];
  }

  /** For a TaskEpilog. Its variables only say which of the caller's own jobs it belongs to. */
  async atTaskEnd(caller: Credentials, claimed: string, variables: Environment): Promise<string[]> {
    const { node, runs } = this.parts;
    const { isSrunTask, localId } = new TaskEnvironment(variables);
    const step = isSrunTask ? (variables.SLURM_STEP_ID ?? '') : 'batch';
    const { cgroups } = node.view;
    const here = cgroups.locate(caller.pid)?.step;
    const jobPath = here?.job.path;
    // The tasks of a heterogeneous job all have its leader's id. Their cgroup has their own.
    const isComponent = here && variables.SLURM_HET_SIZE !== undefined;
    const id = (isComponent ? await cgroups.jobId(here.job, [here]) : undefined) ?? claimed;
    const refusal = this.#refusals.take(caller.uid, id, step, jobPath);
    if (refusal.length > 0) return refusal;

    const find = () => {
      const own = runs.live.filter(({ run }) => run.id === id && isOwner(caller, run));
      const isHere = ({ job }: LiveRun) =>
        job.key === jobPath || nodeOfBase(job.base ?? '') === variables.SLURMD_NODENAME;
      return own.find(isHere) ?? own[0];
    };
    const known = find();
    if (known && isSrunTask && !this.#isLast(known, step, localId)) return [];
    // A job may be too young for any audit, but nobody gets one for a job that is not theirs.
    if (!known && jobPath === undefined) return [];
    await this.#auditOnceMore(id);
    const live = find();
    if (!live || (isSrunTask && !this.#isLast(live, step, localId))) return [];
    live.run = withClaims(live.run, labelsClaimedIn(variables));
    return this.#tell(live, variables, !isSrunTask);
  }

  /** The batch script speaks for its node. Elsewhere it is a step's last task. */
  #isLast({ job }: LiveRun, step: string, localId: number | undefined): boolean {
    const { kernel } = this.parts.node.view.cgroups;
    return job.steps.every(({ name, tasks }) => {
      if (name !== 'batch' && name !== step) return true;
      const others = tasks.filter(
        (task) => name === 'batch' || (task.localId ?? localId) !== localId,
      );
      return !others.some(({ pid }) => readStatus(kernel, pid));
    });
  }

  #auditOnceMore(id: string): Promise<void> {
    const { node, auditor, audits } = this.parts;
    const { clock } = node.view.cgroups.kernel;
    auditor.ending.add(id);
    const now = clock.now();
    if (!this.#audit || now >= this.#audit.at) {
      const waitMs = Math.max(0, (this.#audit?.at ?? -Infinity) + FRESH_MS - now);
      const due =
        waitMs > 0 ? new Promise<void>((resume) => clock.after(waitMs, resume)) : Promise.resolve();
      this.#audit = { at: now + waitMs, done: due.then(() => audits.run()) };
    }
    return this.#audit.done;
  }

  #tell(live: LiveRun, variables: Environment, isScript: boolean): string[] {
    const { runs, requests, config, log } = this.parts;
    const { audit, binding, report } = config();
    const inScript = requests.of(live.job.key);
    const spec = inScript?.spec ?? new TaskEnvironment(variables).request;
    const isChecked = isScript && !binding.dry_run && !audit.ignore.includes('request-ignored');
    const ignored =
      isChecked &&
      spec !== undefined &&
      !live.run.findings?.some(({ code }) => code === 'request-ignored')
        ? ignoredRequestFinding({
            spec,
            reachedRanks: inScript?.reachedRanks ?? false,
            wasTakenUp: live.told.hasCalled,
            hasOtherNodes: Number(variables.SLURM_JOB_NUM_NODES) > 1,
          })
        : undefined;
    if (ignored) {
      const news = [{ ...ignored, job: live.run.id }];
      live.run = addFindings(live.run, news);
      logFindings(log, { uid: live.run.uid }, news, 'finding');
    }
    const asked = inScript?.report === undefined ? {} : { SLURM_AFFINITY_REPORT: inScript.report };
    const mode = reportMode(report, { ...variables, ...asked }, live.job.stderrIsData);
    if (mode === 'never') return [];
    const { findings, withSummary, told } = tell(live, mode === 'always');
    live.told = told;
    runs.save(live, { isNews: findings.length > 0 });
    return userReport(live.run, findings, { ...this.#placeOf(variables), withSummary });
  }

  #placeOf(variables: Environment): Place {
    const { SLURM_NODEID: id, SLURM_JOB_NUM_NODES: nodes, SLURMD_NODENAME: name = '' } = variables;
    const host = /^[\w.-]{1,64}$/.test(name)
      ? name
      : (this.parts.node.view.slurm.nodeName ?? hostname());
    const number = (text = '') => (/^\d{1,9}$/.test(text) ? Number(text) : 0);
    return { host, nodeId: number(id), nodes: Math.max(number(nodes), number(id) + 1) };
  }
}
