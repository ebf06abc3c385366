import type { AuditLoop } from '../audit/audit-loop.ts';
import type { Auditor } from '../audit/auditor.ts';
import type { JobRecords } from '../audit/job-records.ts';
import type { Move } from '../enforce/respread.ts';
import { gravestFirst, type Finding } from '../findings/finding.ts';
import { asSeenBy, isOwner, type JobReport, type Viewer } from '../findings/job-report.ts';
import type { Turns } from '../launch/turns.ts';
import type { LiveNode } from '../node/live-node.ts';
import type { Observer } from '../observe/observer.ts';
import { Problem } from '../problem.ts';
import { quote } from '../text.ts';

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

  async one(viewer: Viewer, id: string): Promise<JobReport> {
    const { observer, records, turns } = this.parts;
    const snapshot = await observer.look();
    const report = await turns.take(uidOf(viewer), () => records.report(snapshot, id));
    if (!report) throw new Problem('not-found', `this node knows no job ${quote(id)}`);
    return asSeenBy(viewer, report);
  }

  respread(viewer: Viewer, id: string): Promise<Move[]> {
    const { node, records, auditor, loop } = this.parts;
    const find = () => {
      const record = records.all.find(({ job }) => job.id === id);
      if (!record) throw new Problem('not-found', `no job ${quote(id)} runs on this node`);
      if (!isOwner(viewer, record)) throw new Problem('forbidden', `job ${id} is another user's`);
      return record.job;
    };
    return loop.exclusively(async () => auditor.respread(node.view, find()));
  }
}
