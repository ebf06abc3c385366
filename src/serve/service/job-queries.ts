import type { AuditLoop } from '../../audit/audit-loop.ts';
import type { Auditor } from '../../audit/auditor.ts';
import type { JobRecords } from '../../jobs/runs/runs.ts';
import type { Move } from '../../bind/hold/respread.ts';
import { gravestFirst, type Finding } from '../../base/finding.ts';
import { asSeenBy, isOwner, type JobReport, type Viewer } from '../../jobs/model/run.ts';
import type { Turns } from '../../base/turns.ts';
import type { LiveNode } from '../../node/live/live-node.ts';
import type { Observer } from '../../jobs/snapshot/observer.ts';
import { Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';

interface Parts {
  readonly node: LiveNode;
  readonly observer: Observer;
  readonly records: JobRecords;
  readonly auditor: Auditor;
  readonly loop: AuditLoop;
  readonly turns: Turns;
}

/** All clients of the TCP listener take their turns as one user. */
export const MONITORING_UID = -1;

export function uidOf(viewer: Viewer): number {
  return viewer === 'monitoring' ? MONITORING_UID : viewer.uid;
}

/** What a viewer may learn of jobs, and ask for them. Only `respread` changes anything. */
export class JobQueries {
  constructor(private readonly parts: Parts) {}

  /** As of the last audit. */
  findings(viewer: Viewer): Finding[] {
    const all = this.parts.records.all;
    const visible = all.filter((record) => viewer === 'monitoring' || isOwner(viewer, record));
    return gravestFirst(visible.flatMap((record) => record.findings));
  }

  async running(viewer: Viewer): Promise<JobReport[]> {
    const { observer, records, turns } = this.parts;
    const snapshot = await observer.look();
    return turns.take(uidOf(viewer), () =>
      records.reports(snapshot).map((job) => asSeenBy(viewer, job)),
    );
  }

  async ended(viewer: Viewer): Promise<JobReport[]> {
    const uid = viewer === 'monitoring' || viewer.uid === 0 ? undefined : viewer.uid;
    return (await this.parts.records.ended(uid)).map((job) => asSeenBy(viewer, job));
  }

  /** Takes the ids that squeue shows. That of a step gives its job with only that step. */
  async one(viewer: Viewer, shown: string): Promise<JobReport> {
    const { observer, records, turns } = this.parts;
    const [id = '', step] = shown.split('.');
    const snapshot = await observer.look();
    const report = await turns.take(uidOf(viewer), () =>
      records.report(snapshot, records.idOf(id)),
    );
    if (!report) throw new Problem('not-found', `this node knows no job ${quote(id)}`);
    if (step === undefined) return asSeenBy(viewer, report);
    const steps = report.steps?.filter(({ name }) => name === step);
    if (steps?.length === 0 && isOwner(viewer, report)) {
      throw new Problem('not-found', `this node knows no step ${quote(shown)}`);
    }
    const findings = report.findings?.filter((finding) => (finding.step ?? step) === step);
    return asSeenBy(viewer, { ...report, steps, findings });
  }

  respread(viewer: Viewer, shown: string): Promise<Move[]> {
    const { node, records, auditor, loop } = this.parts;
    const id = records.idOf(shown.replace(/\..*/, ''));
    const find = () => {
      const record = records.all.find(({ job }) => job.id === id);
      if (!record) throw new Problem('not-found', `no job ${quote(id)} runs on this node`);
      if (!isOwner(viewer, record)) throw new Problem('forbidden', `job ${id} is another user's`);
      return record.job;
    };
    return loop.exclusively(async () => auditor.respread(node.view, find()));
  }
}
