import { gravestFirst, type Finding } from '../../base/finding.ts';
import { Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';
import type { Turns } from '../../base/turns.ts';
import type { Run } from '../../jobs/model/run.ts';
import { asSeenBy, findingFor, isOwner, type Viewer } from '../../jobs/model/viewer.ts';
import type { LiveRun, Runs } from '../../jobs/runs/runs.ts';
import type { Move } from '../../bind/hold/respread.ts';
import type { LiveNode } from '../../node/live/live-node.ts';
import type { Observer } from '../../jobs/snapshot/observer.ts';

interface Parts {
  readonly node: LiveNode;
  readonly observer: Observer;
  readonly runs: Runs;
  readonly turns: Turns;
  /** Between two audits. */
  readonly respread: (live: LiveRun) => Promise<Move[]>;
}

/** All clients of the TCP listener take their turns as one user. */
export const MONITORING_UID = -1;

export function uidOf(viewer: Viewer): number {
  return viewer === 'monitoring' ? MONITORING_UID : viewer.uid;
}

/** What a viewer may learn of jobs, and ask for them. Only `respread` changes anything. */
export class JobQueries {
  constructor(private readonly parts: Parts) {}

  /** Whether the viewer may know that a job exists, which Slurm's PrivateData can forbid. */
  shows(viewer: Viewer, run: Run): boolean {
    return viewer === 'monitoring' || isOwner(viewer, run) || !this.parts.node.view.hidesJobs;
  }

  /** As of the last audit. */
  findings(viewer: Viewer): Finding[] {
    const all = this.parts.runs.live;
    const visible = all.filter(({ run }) => viewer === 'monitoring' || isOwner(viewer, run));
    return gravestFirst(
      visible.flatMap(({ holding }) => holding.map((one) => findingFor(viewer, one))),
    );
  }

  async running(viewer: Viewer): Promise<Run[]> {
    const { observer, runs, turns } = this.parts;
    const snapshot = await observer.look();
    return turns.take(uidOf(viewer), () =>
      runs
        .running(snapshot)
        .filter((job) => this.shows(viewer, job))
        .map((job) => asSeenBy(viewer, job)),
    );
  }

  async ended(viewer: Viewer): Promise<Run[]> {
    const uid = viewer === 'monitoring' || viewer.uid === 0 ? undefined : viewer.uid;
    return (await this.parts.runs.ended(uid)).map((job) => asSeenBy(viewer, job));
  }

  /** Takes the ids that squeue shows. That of a step gives its job with only that step. */
  async one(viewer: Viewer, shown: string): Promise<Run> {
    const { observer, runs, turns } = this.parts;
    const [id = '', step] = shown.split('.');
    const snapshot = await observer.look();
    const report = await turns.take(uidOf(viewer), () =>
      runs.find(snapshot, runs.idOf(id, uidOf(viewer))),
    );
    if (!report || !this.shows(viewer, report)) {
      throw new Problem('not-found', `this node knows no job ${quote(id)}`);
    }
    if (step === undefined) return asSeenBy(viewer, report);
    const steps = report.steps?.filter(({ name }) => name === step);
    if (steps?.length === 0 && isOwner(viewer, report)) {
      throw new Problem('not-found', `this node knows no step ${quote(shown)}`);
    }
    const findings = report.findings?.filter((finding) => (finding.step ?? step) === step);
    return asSeenBy(viewer, { ...report, steps, findings });
  }

  async respread(viewer: Viewer, shown: string): Promise<Move[]> {
    const { runs, respread } = this.parts;
    const id = runs.idOf(shown.replace(/\..*/, ''), uidOf(viewer));
    const live = runs.live.find(({ run }) => run.id === id);
    if (!live || !this.shows(viewer, live.run)) {
      throw new Problem('not-found', `no job ${quote(shown)} runs on this node`);
    }
    if (!isOwner(viewer, live.run)) throw new Problem('forbidden', `job ${id} is another user's`);
    return respread(live);
  }
}
