import { join } from 'node:path';
import { Allocations, reviveAllocation } from '../../jobs/state/allocations.ts';
import { Checkpoints } from '../../jobs/runs/checkpoints.ts';
import { History, reviveEntry } from '../../jobs/runs/history.ts';
import { Runs } from '../../jobs/runs/runs.ts';
import { RecentRuns, reviveRun } from '../../jobs/runs/recent-runs.ts';
import { Intents } from '../../bind/hold/intents.ts';
import { Notes, reviveNote } from '../../jobs/state/notes.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import { readBootId } from '../../node/linux/procfs.ts';
import type { Log } from '../../base/log.ts';
import { reviveShape } from '../../node/live/node-watch.ts';
import { reviveNumbering } from '../../node/live/slurmds-numbering.ts';
import { Journal } from '../../base/journal.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';
import { reviveIntent } from '../../jobs/state/task-intent.ts';

interface Parts {
  readonly kernel: Kernel;
  readonly log: Log;
  readonly throttled: ThrottledLog;
  readonly userName: (uid: number) => string | undefined;
  /** With the id of the job. */
  readonly onChange: (job: string) => void;
}

/** Hands each file of the state folder to its one owner. */
export async function openStateFolder(
  folder: string,
  { kernel, log, throttled, userName, onChange }: Parts,
) {
  const bootId = readBootId(kernel);
  const ofThisBoot = <Value>(name: string, revive: (stored: unknown) => Value) =>
    new Journal({ file: join(folder, name), bootId, revive, log });
  const intents = ofThisBoot('intents.jsonl', reviveIntent);
  const notes = ofThisBoot('notes.jsonl', reviveNote);
  const allocations = ofThisBoot('allocations.jsonl', reviveAllocation);
  const numberings = ofThisBoot('numbering.jsonl', reviveNumbering);
  const shapes = new Journal({ file: join(folder, 'node.jsonl'), revive: reviveShape, log });
  const recent = new Journal({ file: join(folder, 'recent.jsonl'), revive: reviveRun, log });
  const index = new Journal({ file: join(folder, 'history.jsonl'), revive: reviveEntry, log });
  const journals = [intents, notes, allocations, numberings, shapes, recent, index];
  const history = new History(join(folder, 'history'), index, kernel.clock, throttled);
  const checkpoints = new Checkpoints(join(folder, 'running'), throttled);
  const runs = await Runs.open({
    clock: kernel.clock,
    bootId,
    history,
    checkpoints,
    userName,
    recent: new RecentRuns(recent, kernel.clock),
    log,
  });
  const changed = ({ job }: { readonly job: string }) => {
    onChange(job);
  };
  return {
    intents: new Intents(intents, changed),
    notes: new Notes(notes, changed),
    allocations: new Allocations(allocations, changed),
    numberings,
    shapes,
    runs,
    error: () => [...journals, history, checkpoints].find(({ error }) => error)?.error,
    async close(): Promise<void> {
      await runs.close();
      for (const journal of journals) journal.close();
    },
  };
}
