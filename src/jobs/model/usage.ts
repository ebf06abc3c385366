import { Type, type Static } from '@sinclair/typebox';
import { groupBy, sum } from '../../base/collections.ts';

const Part = (description: string) => Type.Optional(Type.Number({ description }));

const LossSchema = Type.Object({
  code: Type.String(),
  cause: Type.String(),
  cpuSeconds: Type.Number(),
});

export type Loss = Static<typeof LossSchema>;

/**
 * A job's account. Used, taken, stranded, idle and unknown add up to allocated. A part that was
 * never measured is absent.
 */
export const UsageSchema = Type.Object({
  allocatedCpuSeconds: Type.Number({ description: 'Held. Suspended time is not' }),
  usedCpuSeconds: Part('Used by the job'),
  takenCpuSeconds: Part('Used by something outside the job'),
  strandedCpuSeconds: Part("Idle while the job's own threads waited for a CPU"),
  idleCpuSeconds: Part('Idle with nothing to run'),
  unknownCpuSeconds: Part('Could not be measured'),
  waitedSeconds: Part("How long the job's threads waited for a CPU, in all"),
  lostCpuSeconds: Type.Number({
    description: "The idle and stranded time that is the job's doing",
  }),
  losses: Type.Optional(Type.Array(LossSchema, { description: 'The lost time, by its cause' })),
  allocatedGpuSeconds: Part('GPU time held'),
  idleGpuSeconds: Part('The part of it in which a GPU ran nothing'),
  unknownGpuSeconds: Part('The part of it in which its use could not be read'),
  suspendedSeconds: Part('How long the job was suspended'),
  measuredSeconds: Part('How long its use was measured, but for interactive work'),
  neededCoreSeconds: Part('The cores that it kept busy or waited for in that time'),
  halfIdleSeconds: Part('How much of that time more than audit.idle_share of its cores idled'),
  nearlyIdleSeconds: Part('How much of that time it needed under a tenth of its cores'),
  peakCores: Part('The most cores that it ever needed'),
});

export type Usage = Static<typeof UsageSchema>;

export const NO_USAGE: Usage = { allocatedCpuSeconds: 0, lostCpuSeconds: 0 };

export function addUsage(a: Usage, b: Usage): Usage {
  const total = { ...a };
  for (const [key, value] of Object.entries(b) as [keyof Usage, unknown][]) {
    if (key === 'losses' || typeof value !== 'number') continue;
    total[key] = key === 'peakCores' ? Math.max(a[key] ?? 0, value) : (a[key] ?? 0) + value;
  }
  return b.losses ? { ...total, losses: addLosses([...(a.losses ?? []), ...b.losses]) } : total;
}

function addLosses(losses: readonly Loss[]): Loss[] {
  return [...groupBy(losses, ({ code, cause }) => `${code} ${cause}`).values()].flatMap((same) =>
    same.slice(0, 1).map((first) => ({ ...first, cpuSeconds: sum(same.map((l) => l.cpuSeconds)) })),
  );
}

/** The kernel's counts for a job at one moment. The account grows by the difference of two. */
export const CountersSchema = Type.Object({
  /** Seconds since the boot, which no change to the wall clock moves. */
  at: Type.Number(),
  usedCpuSeconds: Type.Optional(Type.Number()),
  /** Of its CPUs, since the boot. */
  idleCpuSeconds: Type.Optional(Type.Number()),
  ioWaitSeconds: Type.Optional(Type.Number()),
  cpus: Type.Optional(Type.String()),
  /** Of the threads that it had when they were last sampled. */
  waitedSeconds: Type.Optional(Type.Number()),
  isSuspended: Type.Optional(Type.Boolean()),
});

export type Counters = Static<typeof CountersSchema>;
