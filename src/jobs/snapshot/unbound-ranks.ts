import type { NodeView } from '../../node/live/live-node.ts';
import type { GpuProcess } from '../model/gpu-use.ts';
import type { ObservedTask } from '../model/observed.ts';
import type { KnownRank } from '../state/found-ranks.ts';
import type { TaskNote } from '../state/notes.ts';
import { findOwners, splitByOwner } from './ancestry.ts';
import { asRank, unboundTask } from './observed-tasks.ts';
import type { TaskDetails } from './task-details.ts';

interface Known {
  readonly found: readonly KnownRank[];
  readonly notes: readonly TaskNote[];
  readonly workers: readonly GpuProcess[];
  readonly isInScript: boolean;
}

/** Gives the ranks and workers that we have not bound their threads, which are also their task's. */
export async function unboundRanksIn(
  { node, details }: { readonly node: NodeView; readonly details: TaskDetails },
  tasks: readonly ObservedTask[],
  { found, notes, workers, isInScript }: Known,
): Promise<ObservedTask[]> {
  const ranks = new Map<number, Pick<ObservedTask, 'rank' | 'note'>>();
  for (const { pid } of workers) ranks.set(pid, {});
  for (const { pid, rank } of found) if (rank) ranks.set(pid, { rank });
  for (const { pid, rank, note } of notes) {
    ranks.set(pid, { rank: rank ?? ranks.get(pid)?.rank, note });
  }
  const rows: ObservedTask[] = [];
  for (const task of ranks.size > 0 ? tasks : []) {
    const tids = task.groups.flatMap((group) => group.tids);
    const own = tids.filter((tid) => tid !== task.pid && ranks.has(tid));
    if (own.length === 0) continue;
    const owners = await findOwners(node.cgroups.kernel, task.groups, (pid) => ranks.has(pid));
    const threads = splitByOwner(task.groups, owners);
    for (const pid of own) {
      const seen = { pid, groups: threads.get(pid) ?? [], isInScript, details: details.of(pid) };
      rows.push(asRank({ ...unboundTask(node, seen), ...ranks.get(pid) }));
    }
  }
  return rows;
}
