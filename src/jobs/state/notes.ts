import { Type } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import { NoteSchema, type Note } from '../model/note.ts';
import { STORED_TASK_ID, TaskStore, type TaskId } from './task-store.ts';

export interface TaskNote extends TaskId {
  readonly note: Note;
}

/** What became of launches that bound nothing: refusals, and what a dry run would have done. */
export class Notes extends TaskStore<TaskNote> {
  add(entry: TaskNote): void {
    this.put(entry.pid, entry);
  }
}

const Stored = Type.Object({ ...STORED_TASK_ID, note: NoteSchema });

export function reviveNote(stored: unknown): TaskNote {
  Value.Assert(Stored, stored);
  return stored;
}
