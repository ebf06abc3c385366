import { expect, test } from 'vitest';
import { judgeNode } from '../scripts/node-life.js';

test.each([
  ['20.20.2', '2026-04-30', false, /^$/],
  ['20.20.2', '2026-05-01', true, /Node 20\.20\.2 reached its end of life on 2026-04-30/],
  ['24.1.0', '2027-01-01', false, /^$/],
  ['40.0.0', '2027-01-01', false, /not known/],
])('Node %s is bundled on %s', (version, day, allowExpired, warning) => {
  expect(judgeNode(version, new Date(day), { allowExpired }) ?? '').toMatch(warning);
});

test.each([
  ['20.20.2', '2026-05-01', false, '--allow-expired-node'],
  ['25.9.0', '2027-01-01', false, 'end of life on 2026-06-01'],
  ['20.18.1', '2025-01-01', true, 'too old'],
])('Node %s is refused on %s', (version, day, allowExpired, cause) => {
  expect(() => judgeNode(version, new Date(day), { allowExpired })).toThrow(cause);
});
