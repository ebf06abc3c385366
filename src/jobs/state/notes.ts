import { Type } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import { rememberingEach, sum } from '../../base/collections.ts';
import { countDropped } from '../../base/dropped.ts';
import { NoteSchema, type Note } from '../model/note.ts';
import { STORED_TASK_ID, TaskStore, type TaskId } from './task-store.ts';

/** Room for a refusal of every task of the largest step. */
const MAX_BYTES_PER_USER = 2 ** 20;

export interface TaskNote extends TaskId {
  readonly note: Note;
}

/** What became of launches that bound nothing: refusals, and what a dry run would have done. */
export class Notes extends TaskStore<TaskNote> {
  /** A user's notes stay until their tasks end. Those that find no room are only counted. */
  add(entry: TaskNote): void {
    const others = this.all().filter(({ uid, pid }) => uid === entry.uid && pid !== entry.pid);
    const bytes = sum([entry, ...others].map(bytesOf));
    if (bytes > MAX_BYTES_PER_USER) countDropped('notes');
    else this.put(entry.pid, entry);
  }
}

const bytesOf = rememberingEach((entry: TaskNote) => Buffer.byteLength(JSON.stringify(entry)));

const Stored = Type.Object({ ...STORED_TASK_ID, note: NoteSchema });

export function reviveNote(stored: unknown): TaskNote {
  Value.Assert(Stored, stored);
  return stored;
}
