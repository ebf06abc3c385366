import { appendFileSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { Journal } from '../../src/base/journal.ts';
import { scratch } from '../support/scratch.js';

function open(file, bootId = 'first') {
  const log = { warn: vi.fn(), error: vi.fn() };
  const journal = new Journal({ file, bootId, log, revive: (value) => value });
  onTestFinished(() => journal.close());
  return Object.assign(journal, { log });
}

const contents = (journal) => Object.fromEntries(journal.entries);
const newFile = () => join(scratch(), 'state/file');

test('what was acknowledged is there for the next process, with no clean close', () => {
  const file = newFile();
  const journal = open(file);
  journal.set('a', 1);
  journal.set('b', 2);
  journal.delete('a');
  journal.set('b', 3);
  expect(contents(open(file))).toEqual({ b: 3 });
});

test('the file does not grow with the number of changes', () => {
  const file = newFile();
  const journal = open(file);
  for (const round of range(10)) range(1000).forEach(() => journal.set('a', round));
  expect(readFileSync(file, 'utf8').split('\n').length).toBeLessThan(2100);
  expect(contents(open(file))).toEqual({ a: 9 });
});

test('a line cut off mid-write is set aside, and the others are kept', () => {
  const file = newFile();
  open(file).set('a', 1);
  appendFileSync(file, '{"key":"b","val');
  const journal = open(file);
  expect(journal.log.warn.mock.calls[0][0].cause).toContain('cut off');
  expect(readFileSync(`${file}.set-aside`, 'utf8')).toContain('{"key":"b","val');
  journal.set('c', 3);
  expect(contents(open(file))).toEqual({ a: 1, c: 3 });
});

test.each([
  ['{"format":1,"bootId":"earlier"}', 'before a reboot'],
  ['{"format":99,"bootId":"first"}', 'format, 99, is unknown'],
  ['\0\0\0', 'JSON'],
])('a file that starts with %j is set aside whole', (header, cause) => {
  const file = join(scratch({ file: `${header}\n{"key":"a","value":1}\n` }), 'file');
  const journal = open(file);
  expect(contents(journal)).toEqual({});
  expect(journal.log.warn.mock.calls[0][0].cause).toContain(cause);
  expect(existsSync(`${file}.set-aside`)).toBe(true);
});

test('an unusable folder costs one log line, and nothing once it is mended', async () => {
  const folder = join(scratch(), 'state');
  writeFileSync(folder, 'a file is in the way');
  const journal = open(join(folder, 'file'));
  journal.set('a', 1);
  expect([journal.log.error.mock.calls.length, typeof journal.error]).toEqual([1, 'string']);
  rmSync(folder);
  journal.set('b', 2);
  await expect.poll(() => journal.error).toBeUndefined();
  expect(contents(open(join(folder, 'file')))).toEqual({ a: 1, b: 2 });
});
