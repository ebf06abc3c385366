import type { CpuSet } from '../../node/ids/ids.ts';
import type { Gpu } from '../../node/topology/devices.ts';

/** The most tasks that one step may have on one node. */
export const MAX_TASKS = 16_384;

/** What Slurm has done with a step's tasks, and how far a site's default may change it. */
export type SlurmBinding =
  | { readonly kind: 'untouchable' }
  /** All tasks may use `cpus`. That `mayBeAsked` for, with `--cpu-bind=none`. */
  | { readonly kind: 'none'; readonly cpus: CpuSet; readonly mayBeAsked: boolean }
  | { readonly kind: 'masks'; readonly masks: readonly CpuSet[]; readonly movable: boolean };

/** One node's share of a job step. */
export interface Step {
  readonly cpus: CpuSet;
  /** True where Slurm wrote no cpuset, so that `cpus` is only the calling task's present mask. */
  readonly cpusUnknown?: boolean | undefined;
  readonly tasks: number;
  /** Absent unless the user gave `--cpus-per-task`. */
  readonly cpusPerTask?: number | undefined;
  /** `--hint=nomultithread` */
  readonly oneThreadPerCore?: boolean | undefined;
  /** Whether its one task may be a launcher's proxy. */
  readonly mayHoldRanks?: boolean | undefined;
  /** Whether its tasks are the ranks of mpirun or torchrun. */
  readonly ofRanks?: boolean | undefined;
  /** Present only under a site's default. */
  readonly slurmBinding?: SlurmBinding | undefined;
  /** The GPUs that every task sees, in their order. */
  readonly gpus?: readonly Gpu[] | undefined;
  /** Instead, each task's own, where Slurm has fixed the pairing. */
  readonly taskGpus?: readonly (readonly Gpu[])[] | undefined;
}
