import { expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { dropped } from '../../src/base/dropped.ts';
import { Notes } from '../../src/jobs/state/notes.ts';

test("12,000 refusals keep 1 MiB of one user's, count the rest, and leave room for others", () => {
  const entries = new Map();
  const notes = new Notes({ entries, set: (key, value) => entries.set(key, value) });
  const note = { result: 'refused', reason: 'x'.repeat(600) };
  for (const pid of range(12_000)) notes.add({ pid, uid: 1000, job: '1', note });
  expect(notes.size).toBeGreaterThan(1024);
  expect(JSON.stringify(notes.all()).length).toBeLessThan(1.01 * 2 ** 20);
  expect(dropped.get('notes')).toBe(12_000 - notes.size);
  notes.add({ pid: 20_000, uid: 1001, job: '2', note });
  expect(notes.get(20_000)).toMatchObject({ note });
});
