import { Type, type Static } from '@sinclair/typebox';
import { oneOf } from '../../base/schema.ts';

const KEPT_PHASES = 24;

export const PHASE_KINDS = [
  'busy',
  'partly-busy',
  'serial',
  'idle',
  'piled-up',
  'oversubscribed',
  'disturbed',
  'suspended',
  'unknown',
] as const;

export const PhaseSchema = Type.Object({
  kind: oneOf(PHASE_KINDS),
  seconds: Type.Number(),
  usedCpuSeconds: Type.Number(),
  neededCoreSeconds: Type.Number({ description: 'With the time in which it was kept waiting' }),
  program: Type.Optional(Type.String({ description: 'The name of its busiest process' })),
});

export type Phase = Static<typeof PhaseSchema>;

/** The phases follow each other from the run's start. Where room runs out, the shortest goes. */
export function addPhase(timeline: readonly Phase[], phase: Phase): Phase[] {
  const last = timeline.at(-1);
  if (last && isAlike(last, phase)) return [...timeline.slice(0, -1), absorb(last, phase)];
  if (timeline.length < KEPT_PHASES) return [...timeline, phase];
  const lengths = timeline.map(({ seconds }) => seconds);
  const shortest = lengths.indexOf(Math.min(...lengths));
  const [before = 0, after = 0] = [lengths[shortest - 1], lengths[shortest + 1]];
  const host = before >= after && shortest > 0 ? shortest - 1 : shortest + 1;
  const fewer = timeline.flatMap((one, index) => {
    if (index === shortest) return [];
    return index === host ? absorb(one, timeline[shortest]) : one;
  });
  return [...fewer, phase].reduce<Phase[]>(addPhase, []);
}

function isAlike(a: Phase, b: Phase): boolean {
  return a.kind === b.kind && a.program === b.program;
}

function absorb(host: Phase, guest: Phase | undefined): Phase {
  const { seconds = 0, usedCpuSeconds = 0, neededCoreSeconds = 0 } = guest ?? {};
  return {
    ...host,
    seconds: host.seconds + seconds,
    usedCpuSeconds: host.usedCpuSeconds + usedCpuSeconds,
    neededCoreSeconds: host.neededCoreSeconds + neededCoreSeconds,
  };
}
