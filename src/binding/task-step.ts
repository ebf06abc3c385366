import type { CpuSet } from '../ids/ids.ts';
import type { Step } from '../placement/step.ts';
import type { Machine } from '../slurm/machine.ts';
import type { TaskEnvironment } from '../slurm/task-environment.ts';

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
}

/** The step to plan for. Every task of one step must arrive at the same. */
export function stepOfTask(machine: Machine, environment: TaskEnvironment, facts: StepFacts): Step {
  const { cpus, cpusUnknown, tasks } = facts;
  // A launcher inherits the size that was meant for each of its ranks, and must not be cut to it.
  const asked = facts.cpusPerTask ?? environment.cpusPerTask;
  const holdsRanks =
    environment.mayBeLauncherStep(machine.slurm.version) && cpus.size >= 2 * (asked ?? 0);
  return {
    cpus,
    cpusUnknown,
    tasks,
    cpusPerTask: holdsRanks ? undefined : asked,
    oneThreadPerCore: environment.oneThreadPerCore,
  };
}
