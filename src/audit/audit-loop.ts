import { gravestFirst, type Finding } from '../findings/finding.ts';
import type { JobRecord } from '../findings/job-record.ts';
import { asSeenBy, isOwner, type JobReport, type Viewer } from '../findings/job-report.ts';
import { Problem } from '../problem.ts';
import { quote } from '../text.ts';
import { Auditor, type AuditorParts } from './auditor.ts';
import { Registry } from '../observe/job-cgroups.ts';
import type { Move } from '../enforce/respread.ts';

/** How soon the first audit follows a job's arrival on an idle node. */
const WAKE_MS = 200;
/** Questions that come faster than this share one look at the kernel. */
const LOOK_EVERY_MS = 100;

export interface AuditCost {
  readonly audits: number;
  readonly seconds: number;
  readonly failures: number;
  /** Milliseconds since 1970. */
  readonly lastAt: number | undefined;
}

/** Runs audits while there are jobs, sleeps while there are none, and answers questions. */
export class Monitor {
  cost: AuditCost = { audits: 0, seconds: 0, failures: 0, lastAt: undefined };
  readonly registry = new Registry(() => {
    this.wake();
  });
  readonly auditor: Auditor;
  #timer: NodeJS.Timeout | undefined;
  #queue: Promise<unknown> = Promise.resolve();
  #look: { readonly done: Promise<void>; readonly at: number } | undefined;
  #closed = false;

  constructor(
    private readonly parts: Omit<AuditorParts, 'registry'>,
    private readonly beforeAudit: () => void,
  ) {
    this.auditor = new Auditor({ ...parts, registry: this.registry });
  }

  /** Something has changed: a launch, a registration or a cgroup. */
  wake(): void {
    this.#look = undefined;
    this.#schedule(Math.min(WAKE_MS, this.parts.settings.interval * 1000));
  }

  async audit(): Promise<void> {
    const start = performance.now();
    let { failures } = this.cost;
    try {
      this.beforeAudit();
      await this.#inTurn(() => this.auditor.audit());
    } catch (err) {
      failures++;
      this.parts.log.error({ err }, 'audit failed');
    }
    const seconds = this.cost.seconds + (performance.now() - start) / 1000;
    this.cost = { audits: this.cost.audits + 1, seconds, failures, lastAt: Date.now() };
  }

  /** The running jobs, as of the last audit. */
  get records(): JobRecord[] {
    return [...this.auditor.records.values()];
  }

  findings(viewer: Viewer): Finding[] {
    const visible = this.records.filter((job) => viewer === 'monitoring' || isOwner(viewer, job));
    return gravestFirst(visible.flatMap((record) => record.findings));
  }

  async jobs(viewer: Viewer): Promise<JobReport[]> {
    await this.#lookNow();
    return this.records.map((record) => asSeenBy(viewer, record.report(this.parts.node.view)));
  }

  async job(viewer: Viewer, id: string): Promise<JobReport> {
    await this.#lookNow();
    const report =
      this.#find(id)?.report(this.parts.node.view) ?? (await this.parts.history.get(id));
    if (!report) throw new Problem('not-found', `this node knows no job ${quote(id)}`);
    return asSeenBy(viewer, report);
  }

  async respread(viewer: Viewer, id: string): Promise<Move[]> {
    const record = this.#find(id);
    if (!record) throw new Problem('not-found', `no job ${quote(id)} runs on this node`);
    if (!isOwner(viewer, record)) throw new Problem('forbidden', `job ${id} is another user's`);
    const moves = await this.#inTurn(() => this.auditor.respread(record));
    this.wake();
    return moves;
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#timer);
    await this.#queue;
    this.registry.close();
  }

  #find(id: string): JobRecord | undefined {
    return this.records.find((record) => record.job.id === id);
  }

  #schedule(delayMs: number): void {
    if (this.#timer || this.#closed) return;
    this.#timer = setTimeout(() => void this.#tick(), delayMs).unref();
  }

  async #tick(): Promise<void> {
    const start = performance.now();
    await this.audit();
    this.#timer = undefined;
    const { records } = this.auditor;
    if (records.size === 0 && this.parts.intents.entries.size === 0 && !this.registry.isStale) {
      return;
    }
    // An audit that overruns still leaves the event loop half of its time.
    const took = performance.now() - start;
    this.#schedule(Math.max(this.parts.settings.interval * 1000 - took, took));
  }

  #lookNow(): Promise<void> {
    if (!this.#look || performance.now() - this.#look.at > LOOK_EVERY_MS) {
      this.#look = { done: this.#inTurn(() => this.auditor.look()), at: performance.now() };
    }
    return this.#look.done;
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => undefined);
    return result;
  }
}
