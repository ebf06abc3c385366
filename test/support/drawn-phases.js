// Jobs made of phases whose account is known.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect } from 'vitest';
import { range, sum } from '../../src/base/collections.ts';

export const KINDS = [
  'busy',
  'serial',
  'asleep',
  'piled',
  'oversubscribed',
  'crowded',
  'suspended',
];

/** Each has some work in it, so that it holds its CPUs for longer than it is suspended. */
export function drawPhases({ pick, upTo }, count, seconds, kinds = KINDS) {
  const phases = range(count).map(() => ({
    kind: pick(...kinds),
    seconds: seconds * (1 + upTo(100) / 100),
  }));
  const first = phases.findIndex(({ kind }) => kind === 'suspended');
  return phases.map((one, index) =>
    one.kind === 'suspended' && (index > first || index === 0 || index === count - 1)
      ? { ...one, kind: 'busy' }
      : one,
  );
}

/**
 * Piled is two workers on one CPU, and oversubscribed is three for each. Crowded is a worker on each
 * CPU, and an outsider on the first, which got `taken` CPU-seconds in all.
 */
export function truthOf(phases, cpus, taken) {
  const secondsOf = (...kinds) =>
    sum(phases.map((one) => (kinds.includes(one.kind) ? one.seconds : 0)));
  const held = cpus * secondsOf(...KINDS.filter((kind) => kind !== 'suspended'));
  const takenCpuSeconds = taken ?? secondsOf('crowded') / 2;
  const full = cpus * secondsOf('busy', 'oversubscribed', 'crowded');
  const usedCpuSeconds = full + secondsOf('serial', 'piled') - takenCpuSeconds;
  const strandedCpuSeconds = secondsOf('piled');
  return {
    allocatedCpuSeconds: held,
    usedCpuSeconds,
    takenCpuSeconds,
    strandedCpuSeconds,
    idleCpuSeconds: held - usedCpuSeconds - takenCpuSeconds - strandedCpuSeconds,
    unknownCpuSeconds: 0,
  };
}

/** The parts add up, and each is within 5% of the time held. Gives the largest error, as such a share. */
export function expectAccount(usage, truth, phases) {
  const story = JSON.stringify({ phases, truth, usage });
  const [held, ...parts] = Object.keys(truth);
  expect(sum(parts.map((part) => usage[part] ?? 0)), story).toBeCloseTo(usage[held], 3);
  const errors = Object.entries(truth).map(
    ([part, value]) => Math.abs((usage[part] ?? 0) - value) / truth[held],
  );
  expect(Math.max(...errors), story).toBeLessThanOrEqual(0.05);
  return Math.max(...errors);
}

export const wordsOf = (phases) =>
  phases.map(({ kind, seconds }) => `${kind}:${seconds.toFixed(3)}`);

/** Builds phases.c, to run on this machine or in a guest. */
export function buildPhases(folder) {
  const program = join(folder, 'phases');
  execFileSync('cc', ['-O', '-o', program, join(import.meta.dirname, 'phases.c')]);
  return program;
}
