import type { Note } from '../../jobs/model/note.ts';
import type { Log } from '../../base/log.ts';
import { messageOf, Problem } from '../../base/problem.ts';
import { clip } from '../../base/text.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';
import type { Launched } from './call.ts';
import type { Notes } from '../../jobs/state/notes.ts';

const MAX_SPEC = 200;
const MAX_REASON = 600;

const LINES = {
  refused: ['warn', 'request refused'],
  failed: ['error', 'binding failed'],
  would_bind: ['info', 'dry run: would bind'],
  would_refuse: ['warn', 'dry run: would refuse'],
} as const;

/** Leaves a trace of each launch that did not go as asked: in its job, and a line for each step. */
export class LaunchLog {
  constructor(
    private readonly notes: Notes,
    private readonly log: Log,
    private readonly throttled: ThrottledLog,
  ) {}

  add(uid: number, pid: number, launched: Launched): void {
    const { result, outcome, error, planned, task, stepName: step } = launched;
    const subject = { job: step === undefined ? undefined : task?.job, step, uid };
    if (result === 'bound' || result === 'left_alone') {
      this.log.debug({ pid, cpus: outcome?.cpus, hold: outcome?.hold, ...subject }, 'launch');
      return;
    }
    const note: Note = {
      result,
      spec: launched.spec && clip(launched.spec, MAX_SPEC),
      cpus: planned?.cpus,
      hold: planned?.hold,
      export: planned && { ...planned.export },
      reason: error === undefined ? undefined : clip(messageOf(error), MAX_REASON),
    };
    if (task?.step !== undefined) this.notes.add({ ...task, note });

    const { spec, cpus, hold, reason: detail } = note;
    const cause = error instanceof Problem ? { code: error.code, detail } : { err: error };
    const [level, message] = LINES[result];
    this.throttled.write(level, subject, { pid, spec, cpus, hold, ...cause }, message);
  }
}
