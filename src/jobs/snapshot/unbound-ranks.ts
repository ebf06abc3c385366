import type { ObservedTask } from '../model/observed.ts';
import type { TaskNote } from '../state/notes.ts';
import type { NodeView } from '../../node/live/live-node.ts';
import { unlessProblem } from '../../base/problem.ts';
import { numberOf } from '../../node/slurm/rank.ts';
import { findOwners, splitByOwner, type Owners } from './ancestry.ts';
import { asRank, unboundTask } from './observed-tasks.ts';
import type { FoundRank } from '../../bind/workers/rank-watch.ts';
import type { TaskDetails } from './task-details.ts';

/** Gives the ranks that we have not bound their threads, which are also their task's. */
export class UnboundRanks {
  /** By the task's pid. */
  #owners = new Map<number, { readonly ranks: string; readonly owners: Owners }>();
  #kept = new Map<number, { readonly ranks: string; readonly owners: Owners }>();

  /** Before each snapshot. Forgets the tasks that the last one did not ask for. */
  begin(): void {
    [this.#kept, this.#owners] = [
      this.#owners,
      new Map<number, { ranks: string; owners: Owners }>(),
    ];
  }

  async rowsOf(
    { node, details }: { readonly node: NodeView; readonly details: TaskDetails },
    tasks: readonly ObservedTask[],
    found: readonly FoundRank[],
    notes: readonly TaskNote[],
  ): Promise<ObservedTask[]> {
    const ranks = new Map<number, Pick<ObservedTask, 'rank' | 'note'>>();
    for (const { pid, lineage } of found) {
      ranks.set(pid, { rank: unlessProblem(() => numberOf(lineage.claim, Infinity)) });
    }
    for (const { pid, rank, note } of notes) {
      ranks.set(pid, { rank: rank ?? ranks.get(pid)?.rank, note });
    }
    for (const [pid, { rank, note }] of ranks) if (!rank && !note) ranks.delete(pid);

    const rows: ObservedTask[] = [];
    for (const task of ranks.size > 0 ? tasks : []) {
      const own = task.groups
        .flatMap(({ tids }) => tids)
        .filter((tid) => tid !== task.pid && ranks.has(tid));
      if (own.length === 0) continue;
      const last = this.#kept.get(task.pid);
      const known = last?.ranks === own.toSorted().join() ? last.owners : undefined;
      const owners = await findOwners(
        node.cgroups.kernel,
        task.groups,
        (pid) => ranks.has(pid),
        known,
      );
      this.#owners.set(task.pid, { ranks: own.toSorted().join(), owners });
      const threads = splitByOwner(task.groups, owners);
      for (const pid of own) {
        const row = unboundTask(node, {
          pid,
          groups: threads.get(pid) ?? [],
          details: details.of(pid),
        });
        rows.push(asRank({ ...row, ...ranks.get(pid) }));
      }
    }
    return rows;
  }
}
