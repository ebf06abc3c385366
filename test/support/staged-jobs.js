// Jobs with real processes that are led into trouble, and out of it.
import { expect } from 'vitest';
import { A, B, BOTH, execute, NOBODY } from './programs.js';
import { findingsOf } from './workloads.js';

export const moveTo = (cpus, pid) => execute('taskset', ['-pc', cpus, pid]);
export const AS_NOBODY = `setpriv --reuid=${NOBODY} --regid=${NOBODY} --clear-groups`;

export async function drifted(node, options) {
  const task = await node.launch({ spec: `observe,map_cpu:${A}`, jobCpus: BOTH, ...options });
  await moveTo(B, task.pid);
  await expect.poll(() => findingsOf(node.daemon)).toMatchObject([{ code: 'drift' }]);
  await moveTo(A, task.pid);
  await expect.poll(() => findingsOf(node.daemon)).toEqual([]);
  return task;
}

export async function ended(node, { jobPath }, id = 1) {
  await node.cgroups.remove(jobPath);
  await expect.poll(() => node.daemon.get('/metrics')).toContain('affinityd_jobs 0');
  return node.daemon.get(`/v1/jobs/${id}`);
}
