import { join } from 'node:path';
import { Allocations, reviveAllocation } from '../../jobs/state/allocations.ts';
import { Checkpoints } from '../../jobs/runs/checkpoints.ts';
import { History } from '../../jobs/runs/history.ts';
import { JobRecords } from '../../jobs/runs/runs.ts';
import { RecentJobs, reviveSummary } from '../../jobs/runs/recent-runs.ts';
import { Intents, reviveIntent } from '../../bind/hold/intents.ts';
import { Notes, reviveNote } from '../../jobs/state/notes.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import { readBootId } from '../../node/linux/procfs.ts';
import type { Log } from '../../base/log.ts';
import { reviveShape } from '../../node/live/node-watch.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { Journal } from '../../base/journal.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';

interface Parts {
  readonly kernel: Kernel;
  readonly log: Log;
  readonly throttled: ThrottledLog;
  readonly onChange: () => void;
}

/** Hands each file of the state folder to its one owner. */
export async function openStateFolder(folder: string, { kernel, log, throttled, onChange }: Parts) {
  const bootId = readBootId(kernel);
  const ofThisBoot = <Value>(name: string, revive: (stored: unknown) => Value) =>
    new Journal({ file: join(folder, name), bootId, revive, log });
  const intents = ofThisBoot('intents.jsonl', reviveIntent);
  const notes = ofThisBoot('notes.jsonl', reviveNote);
  const allocations = ofThisBoot('allocations.jsonl', reviveAllocation);
  const shapes = new Journal({ file: join(folder, 'node.jsonl'), revive: reviveShape, log });
  const recent = new Journal({ file: join(folder, 'recent.jsonl'), revive: reviveSummary, log });
  const journals = [intents, notes, allocations, shapes, recent];
  const history = new History(join(folder, 'history'), throttled);
  const checkpoints = new Checkpoints(join(folder, 'running'), throttled);
  const records = await JobRecords.open({
    clock: kernel.clock,
    bootId,
    history,
    checkpoints,
    recent: new RecentJobs(recent, kernel.clock),
    log,
  });
  return {
    intents: new Intents(intents, onChange),
    notes: new Notes(notes, onChange),
    allocations: new Allocations(allocations, onChange),
    shapes,
    records,
    error: () => [...journals, history, checkpoints].find(({ error }) => error)?.error,
    async close(node: Machine): Promise<void> {
      await records.close(node);
      for (const journal of journals) journal.close();
    },
  };
}
