import { expect, test } from 'vitest';
import { Problem } from '../../src/base/problem.ts';
import { verdictOn } from '../../src/bind/launch/verdict.ts';

test.each([
  ['bad-spec', 'asked identified', 'refused', 'error'],
  ['bad-rank', 'asked identified', 'refused', 'error'],
  ['bad-spec', 'asked identified dry', 'would_refuse', 'nothing'],
  ['kernel-refused', 'asked identified', 'failed', 'error'],
  ['kernel-refused', 'asked identified dry', 'failed', 'nothing'],
  ['outside-allocation', 'identified', 'failed', 'nothing'],
  ['kernel-refused', 'identified', 'failed', 'nothing'],
  ['forbidden', '', 'failed', 'nothing'],
  ['not-found', '', 'failed', 'error'],
  ['not-found', 'dry', 'failed', 'nothing'],
])(
  '%s of a call that is "%s" counts as %s, and its caller gets %s',
  (code, facts, result, callerGets) => {
    const [wasAsked, isIdentified, isDryRun] = ['asked', 'identified', 'dry'].map((word) =>
      facts.includes(word),
    );
    const error = new Problem(code, '');
    expect(verdictOn({ error, wasAsked, isIdentified, isDryRun })).toEqual({ result, callerGets });
  },
);
