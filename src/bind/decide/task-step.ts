import type { CpuSet } from '../../node/ids/ids.ts';
import { Layout } from '../../planner/placement/layout.ts';
import type { Step } from '../../planner/placement/step.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { TaskEnvironment } from '../../node/slurm/task-environment.ts';
import { cpuIsCore } from '../../planner/sizes.ts';
import { slurmBindingOf } from './slurm-binding.ts';

/** What the kernel and the request say of a task's step. */
export interface StepFacts {
  /** Those that the task may be given. */
  readonly cpus: CpuSet;
  readonly cpusUnknown: boolean;
  /** Where Slurm has put the task. */
  readonly presentCpus: CpuSet;
  readonly localId: number;
  readonly tasks: number;
  /** Only where the request itself states it, as that of `affinityctl run` does. */
  readonly cpusPerTask: number | undefined;
  /** Whose spec it is, if not the user's. */
  readonly by?: 'user' | 'site' | undefined;
}

/** The step to plan for. Every task of one step must arrive at the same. */
export function stepOfTask(machine: Machine, environment: TaskEnvironment, facts: StepFacts): Step {
  const { cpus, cpusUnknown, tasks } = facts;
  const { oneThreadPerCore } = environment;
  const step = { cpus, cpusUnknown, tasks, oneThreadPerCore };
  const inherited = environment.cpusPerTask;
  const stale = inherited !== undefined && isStale(machine, step, inherited);
  const asked = facts.cpusPerTask ?? (stale ? undefined : inherited);
  // A launcher inherits the size that was meant for each of its ranks, and must not be cut to it.
  const mayBeLauncher =
    environment.looksLikeLauncherStep || environment.mayBeLauncherStep(machine.slurm.version);
  const mayHoldRanks = mayBeLauncher && cpus.size >= 2 * (asked ?? 0);
  return {
    ...step,
    cpusPerTask: mayHoldRanks ? undefined : asked,
    mayHoldRanks,
    slurmBinding: facts.by === 'site' ? slurmBindingOf(machine, environment, step) : undefined,
  };
}

/** A step that was given `--cpus-per-task` has the cores for that, and no more. */
function isStale(machine: Machine, step: Step, cpusPerTask: number): boolean {
  if (!machine.slurm.version.srunIgnoresCpusPerTask || step.cpusUnknown) return false;
  const cores = Layout.of(machine.topology).touched('core', step.cpus).size;
  const perCore = step.oneThreadPerCore || cpuIsCore(machine) ? 1 : step.cpus.size / cores;
  const needed = step.tasks * Math.ceil(cpusPerTask / perCore);
  return cores > needed || step.tasks * cpusPerTask > cores * perCore;
}
