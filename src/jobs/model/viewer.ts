import type { Run } from './run.ts';

/** Who is asking: a user on the Unix socket, or whoever reaches the TCP port. */
export type Viewer = { readonly uid: number } | 'monitoring';

export function isOwner(viewer: Viewer, job: { readonly uid?: number | undefined }): boolean {
  return viewer !== 'monitoring' && (viewer.uid === 0 || viewer.uid === job.uid);
}

/** Others learn which CPUs a job has, as scontrol would tell them. Monitoring gets findings too. */
export function asSeenBy(viewer: Viewer, job: Run): Run {
  if (isOwner(viewer, job)) return job;
  const { id, squeueId, running, cpus, abstractCpus, endedAt } = job;
  const summary = { id, squeueId, running, cpus, abstractCpus, endedAt };
  if (viewer !== 'monitoring') return summary;
  const { repairs, findings, droppedFindings, startedAt, usage } = job;
  return { ...summary, repairs, findings, droppedFindings, startedAt, usage };
}
