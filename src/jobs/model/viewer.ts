import type { Run } from './run.ts';
import type { Finding } from '../../base/finding.ts';

/** Who is asking: a user on the Unix socket, or whoever reaches the TCP port. */
export type Viewer = { readonly uid: number } | 'monitoring';

export function isOwner(viewer: Viewer, job: { readonly uid?: number | undefined }): boolean {
  return viewer !== 'monitoring' && (viewer.uid === 0 || viewer.uid === job.uid);
}

/** Others learn which CPUs a job has, as scontrol would tell them. Monitoring gets findings too. */
export function asSeenBy(viewer: Viewer, run: Run): Run {
  const seen = (findings?: readonly Finding[]) => findings?.map((one) => findingFor(viewer, one));
  const earlierRuns = run.earlierRuns?.map((one) => ({ ...one, findings: seen(one.findings) }));
  const job = { ...run, findings: seen(run.findings), earlierRuns };
  if (isOwner(viewer, job)) return job;
  const { id, squeueId, running, cpus, abstractCpus, endedAt } = job;
  const summary = { id, squeueId, running, cpus, abstractCpus, endedAt };
  if (viewer !== 'monitoring') return summary;
  const { suspended, repairs, findings, droppedFindings, startedAt, usage } = job;
  return {
    ...summary,
    run: job.run,
    suspended,
    repairs,
    findings,
    droppedFindings,
    startedAt,
    usage,
  };
}

/** Only root learns whose process disturbed a job, and monitoring never which program it ran. */
export function findingFor(viewer: Viewer, { forRoot, ...finding }: Finding): Finding {
  if (viewer === 'monitoring') return { ...finding, program: undefined, since: undefined };
  if (!forRoot || viewer.uid !== 0) return finding;
  const message = [finding.message, forRoot.message ?? []].flat().join(' ');
  return {
    ...finding,
    message,
    fix: forRoot.fix,
    details: { ...finding.details, ...forRoot.details },
  };
}
