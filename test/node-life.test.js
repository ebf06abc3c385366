import { expect, test } from 'vitest';
import { endOfLifeWarning } from '../scripts/node-life.js';

test.each([
  ['20.20.2', '2026-04-30', /^$/],
  ['20.20.2', '2026-05-01', /Node 20\.20\.2, which reached its end of life on 2026-04-30/],
  ['24.1.0', '2027-01-01', /^$/],
  ['25.9.0', '2027-01-01', /end of life on 2026-06-01/],
  ['40.0.0', '2027-01-01', /not known/],
])('packages with Node %s, built on %s', (version, day, warning) => {
  expect(endOfLifeWarning(version, new Date(day)) ?? '').toMatch(warning);
});
