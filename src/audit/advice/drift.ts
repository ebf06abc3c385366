/** Why a task leaves its CPUs, and what to change for the next run. */
import type { ObservedTask } from '../../jobs/model/observed.ts';
import { together, type Advice } from './advice.ts';
import { pinningsOf } from './pinning.ts';
import type { Program } from './program.ts';

/** It never advises `fence`, inside which a program that asks for other CPUs would fail. */
export function adviseOnDrift(
  { intent, rank }: ObservedTask,
  program: Program | undefined,
): Advice {
  // A place such as "cores" stays within the mask. Only one that is named by number can leave it.
  const [first, ...others] = program ? pinningsOf(program, (value) => /\d/.test(value)) : [];
  if (first) return together(first, ...others);
  const why = 'What moved it is unknown.';
  if (intent?.hold !== 'observe' || rank) {
    return { cause: 'unknown', why, fix: 'look for where the program sets its CPU affinity' };
  }
  // A spec with only a hold keeps the task where Slurm put it.
  const fix =
    intent.source === 'slurm'
      ? 'export SLURM_AFFINITY_BIND=repair'
      : 'write repair in place of observe in SLURM_AFFINITY_BIND';
  return { cause: 'unknown', why, fix };
}
