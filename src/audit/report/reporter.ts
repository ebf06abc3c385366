import { hostname } from 'node:os';
import type { AuditLoop } from '../audit-loop.ts';
import type { Auditor } from '../auditor.ts';
import type { JobRecords } from '../../jobs/runs/runs.ts';
import type { Config } from '../../settings/config.ts';
import { ignoredRequestFinding } from '../findings/ignored-request.ts';
import { labelsIn } from '../../jobs/model/labels.ts';
import type { JobRecord } from '../findings/job-record.ts';
import { isOwner } from '../../jobs/model/run.ts';
import { REPORT_MODES, userReport, type ReportMode } from './user-report.ts';
import type { Caller, Launched } from '../../bind/launch/call.ts';
import type { BindRequest } from '../../bind/launch/launch-facts.ts';
import { readStatus } from '../../node/linux/procfs.ts';
import type { LiveNode } from '../../node/live/live-node.ts';
import type { ScriptRequests } from '../../jobs/state/script-requests.ts';
import { isUsersMistake } from '../../base/problem.ts';
import { nodeOfBase } from '../../node/slurm/cgroup-layout.ts';
import { TaskEnvironment, type Environment } from '../../node/slurm/task-environment.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';
import { Refusals } from './refusals.ts';
import { ALL_JOBS, ReportFlags } from './report-flags.ts';

/** A user can call as often as they like, and an audit is not free. */
const FRESH_MS = 250;

interface Parts {
  readonly node: LiveNode;
  readonly records: JobRecords;
  readonly auditor: Auditor;
  readonly loop: AuditLoop;
  readonly requests: ScriptRequests;
  readonly config: () => Config;
  readonly throttled: ThrottledLog;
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
    const { records, config } = this.parts;
    const untold = records.all.filter(
      (record) => record.job.base !== undefined && record.untold.length > 0,
    );
    const all = config().report.default === 'always' ? [ALL_JOBS] : [];
    this.#flags.keepOnly(
      new Set([...all, ...this.#refusals.jobs, ...untold.map(({ job }) => job.id)]),
    );
  }

  /**
   * The lines that a refused task is to print itself, or undefined for the whole message. The plugin
   * has the task's stderr, so its first task speaks. A TaskProlog has only stdout, so it leaves that
   * to the TaskEpilog, where the site has one.
   */
  refuse(launched: Launched, request: BindRequest): string[] | undefined {
    const { task, stepName, error } = launched;
    if (!task || stepName === undefined || !isUsersMistake(error) || request.rank) return undefined;
    const isSruns = request.spec === undefined;
    if (!isSruns || !(request.setsMemoryPolicy ?? this.parts.node.view.hasTaskEpilog)) {
      return undefined;
    }
    this.#refusals.add(launched, this.#placeOf(request.env ?? {}));
    if (request.setsMemoryPolicy) {
      return this.#refusals.take(task.uid, task.job, stepName, task.step);
    }
    this.#flags.raise(task.job);
    return [];
  }

  /** For a TaskEpilog. Its variables only say which of the caller's own jobs it belongs to. */
  async atTaskEnd(caller: Caller, id: string, variables: Environment): Promise<string[]> {
    const { node, records } = this.parts;
    const { isSrunTask, localId } = new TaskEnvironment(variables);
    const step = isSrunTask ? (variables.SLURM_STEP_ID ?? '') : 'batch';
    const jobPath = node.view.cgroups.locate(caller.pid)?.step?.job.path;
    const refusal = this.#refusals.take(caller.uid, id, step, jobPath);
    if (refusal.length > 0) return refusal;

    const find = () => {
      const own = records.all.filter((record) => record.job.id === id && isOwner(caller, record));
      const isHere = ({ job }: JobRecord) =>
        job.key === jobPath || nodeOfBase(job.base ?? '') === variables.SLURMD_NODENAME;
      return own.find(isHere) ?? own[0];
    };
    const known = find();
    if (known && isSrunTask && !this.#isLast(known, step, localId)) return [];
    await this.#auditOnceMore(id);
    const record = find();
    if (!record || (isSrunTask && !this.#isLast(record, step, localId))) return [];
    records.label(record.job.key, labelsIn(variables));
    return this.#tell(record, variables, !isSrunTask);
  }

  /** The batch script speaks for its node. Elsewhere it is a step's last task. */
  #isLast({ job }: JobRecord, step: string, localId: number | undefined): boolean {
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
    const { node, auditor, loop } = this.parts;
    const { clock } = node.view.cgroups.kernel;
    auditor.ending.add(id);
    const now = clock.now();
    if (!this.#audit || now >= this.#audit.at) {
      const waitMs = Math.max(0, (this.#audit?.at ?? -Infinity) + FRESH_MS - now);
      const due =
        waitMs > 0 ? new Promise<void>((resume) => clock.after(waitMs, resume)) : Promise.resolve();
      this.#audit = { at: now + waitMs, done: due.then(() => loop.auditNow()) };
    }
    return this.#audit.done;
  }

  #tell(record: JobRecord, variables: Environment, isScript: boolean): string[] {
    const { node, records, requests, config } = this.parts;
    const { key } = record.job;
    const inScript = requests.of(key);
    const spec = inScript?.spec ?? new TaskEnvironment(variables).request;
    const ignored =
      isScript && spec !== undefined
        ? ignoredRequestFinding({
            spec,
            reachedRanks: inScript?.reachedRanks ?? false,
            wasTakenUp: record.hasCalled,
            hasOtherNodes: Number(variables.SLURM_JOB_NUM_NODES) > 1,
          })
        : undefined;
    const { audit, binding, report } = config();
    if (ignored && !binding.dry_run && !audit.ignore.includes('request-ignored')) {
      records.raise(key, ignored);
    }

    const mode = modeIn(inScript?.report ?? variables.SLURM_AFFINITY_REPORT) ?? report.default;
    if (mode === 'never') return [];
    const { findings, isFirst } = records.tell(key, mode === 'always');
    const context = { ...this.#placeOf(variables), withSummary: mode === 'always' && isFirst };
    return userReport(record.report(node.view), findings, context);
  }

  #placeOf({ SLURM_NODEID: nodeId = '', SLURMD_NODENAME: name = '' }: Environment) {
    const host = /^[\w.-]{1,64}$/.test(name)
      ? name
      : (this.parts.node.view.slurm.nodeName ?? hostname());
    return { host, nodeId: /^\d{1,9}$/.test(nodeId) ? Number(nodeId) : 0 };
  }
}

function modeIn(text = ''): ReportMode | undefined {
  return REPORT_MODES.find((mode) => mode === text.trim().toLowerCase());
}
