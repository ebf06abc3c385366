import { expect, test } from 'vitest';
import { fit } from '../../src/serve/journald.ts';
import { range } from '../../src/base/collections.ts';

test.each([
  [{ pids: range(20_000) }],
  [{ detail: '\u{1F4A5}'.repeat(30_000) }],
  [{ findings: range(300).map(() => ({ message: 'x'.repeat(3000) })) }],
])('%#: a long line is cut to fit, and stays JSON', (fields) => {
  const line = fit(`${JSON.stringify({ level: 'warn', ...fields, msg: 'news' })}\n`);
  expect(Buffer.byteLength(line)).toBeLessThan(48_000);
  expect(JSON.parse(line)).toMatchObject({ level: 'warn', msg: 'news', clipped: true });
});
