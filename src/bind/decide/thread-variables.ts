import { Layout } from '../../planner/placement/layout.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { Launch } from './launch.ts';
import type { Plan } from '../../planner/plan.ts';
import { cpuIsCore } from '../../planner/sizes.ts';

/** What `auto` tells a task's OpenMP runtime. */
export function threadVariables(
  machine: Machine,
  launch: Launch,
  plan: Plan,
): Record<string, string> {
  const { step, environment } = launch;
  const { flags } = plan.spec;
  const variables: Record<string, string> = {};
  // Ranks would each inherit what was meant for the whole task.
  if (step.tasks === 1 && (step.mayHoldRanks || flags.has('ranks'))) return variables;

  const byThread = step.cpusPerTask !== undefined && !cpuIsCore(machine);
  // Without the variable a runtime fills the task's CPUs anyway, and torchrun sets its own.
  const asked = step.slurmBinding === undefined || flags.has('omp');
  if (asked && !environment.ownValue('OMP_NUM_THREADS')) {
    // All tasks get the same number, as ranks that wait for each other gain nothing from more.
    const { cpus } = plan.tasks.reduce((a, b) => (b.cpus.size < a.cpus.size ? b : a));
    const room = byThread ? cpus.size : Layout.of(machine.topology).touched('core', cpus).size;
    // A task with several GPUs commonly starts a worker for each.
    const gpus = plan.ownGpus?.map((own) => own.length) ?? [launch.visibleGpus.length];
    const workers = flags.has('one_gpu') ? 1 : Math.max(...gpus);
    variables.OMP_NUM_THREADS = String(Math.max(1, Math.floor(room / Math.max(1, workers))));
  }
  if (flags.has('omp')) {
    variables.OMP_PLACES = byThread ? 'threads' : 'cores';
    variables.OMP_PROC_BIND = 'spread';
  }
  return variables;
}
