/** How much is kept of one run, of one user's runs, and of all. */
import { groupBy, sum } from '../../base/collections.ts';
import { oneForEachCode } from '../model/kept-findings.ts';
import type { Run } from '../model/run.ts';

const MIB = 2 ** 20;
const MAX_RUN_BYTES = MIB;

/** A user's runs outside Slurm have a quota of their own, and so push out none of their jobs. */
export const QUOTAS = {
  jobs: { count: 1000, bytes: 32 * MIB },
  outsideSlurm: { count: 100, bytes: 4 * MIB },
  all: { count: 10_000, bytes: 512 * MIB },
};

type Kept = Pick<Run, 'id' | 'uid' | 'endedAt'> & { readonly bytes: number };

/** The ids to evict, now that `added` is among `all`. Past the total, whoever has most loses some. */
export function overQuota(all: Iterable<Kept>, added: Kept): string[] {
  const ownerOf = ({ id, uid }: Kept) => `${String(uid)} ${String(isOutside(id))}`;
  const owners = groupBy(all, ownerOf);
  const evicted: string[] = [];
  const evictOldest = (kept: Kept[]) => {
    const oldest = kept.reduce((a, b) => ((b.endedAt ?? '') < (a.endedAt ?? '') ? b : a));
    evicted.push(...kept.splice(kept.indexOf(oldest), 1).map(({ id }) => id));
  };
  const own = owners.get(ownerOf(added)) ?? [];
  while (shareOf(own, isOutside(added.id) ? QUOTAS.outsideSlurm : QUOTAS.jobs) > 1) {
    evictOldest(own);
  }
  const lists = [...owners.values()];
  while (shareOf(lists.flat(), QUOTAS.all) > 1) {
    evictOldest(lists.reduce((a, b) => (shareOf(b, QUOTAS.all) > shareOf(a, QUOTAS.all) ? b : a)));
  }
  return evicted;
}

function shareOf(kept: readonly Kept[], quota: typeof QUOTAS.all): number {
  return Math.max(kept.length / quota.count, sum(kept.map(({ bytes }) => bytes)) / quota.bytes);
}

function isOutside(id: string): boolean {
  return id.startsWith('run-');
}

/** Keeps fewer and fewer tasks of each step until it fits. `droppedTasks` counts the others. */
export function withinBytes(run: Run): Run {
  const { steps = [], droppedTasks = 0 } = run;
  const most = Math.max(0, ...steps.map(({ tasks }) => tasks.length));
  const bytes = most === 0 ? 0 : Buffer.byteLength(JSON.stringify(run));
  if (bytes <= MAX_RUN_BYTES) return run;
  const kept = Math.floor((0.9 * most * MAX_RUN_BYTES) / bytes);
  return withinBytes({
    ...run,
    steps: steps.map((step) => ({ ...step, tasks: step.tasks.slice(0, kept) })),
    droppedTasks: droppedTasks + sum(steps.map(({ tasks }) => Math.max(0, tasks.length - kept))),
  });
}

/** Without its tasks and its timeline, and with one finding for each code. */
export function inBrief(run: Run): Run {
  const findings = oneForEachCode(run.findings ?? []).map(({ finding }) => finding);
  return { ...run, steps: undefined, timeline: undefined, findings };
}
