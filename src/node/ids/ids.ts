import type { IdSet } from './id-set.ts';

declare const kind: unique symbol;
type Id<Kind extends string> = number & { readonly [kind]: Kind };

/** The kernel's CPU number: what cpusets, `taskset` and `--cpu-bind` take. */
export type MachineCpu = Id<'machine CPU'>;

/** Slurm's CPU number, counted by socket, core and thread: `CPU_IDs` in scontrol. */
export type AbstractCpu = Id<'abstract CPU'>;

/** Slurm's core number: `Cores=` in gres.conf, and what SPANK reports. */
export type AbstractCore = Id<'abstract core'>;

/** The kernel's NUMA node number. */
export type NumaId = Id<'NUMA node'>;

export type CpuSet = IdSet<MachineCpu>;
export type NumaSet = IdSet<NumaId>;
