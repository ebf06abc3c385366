import { Layout } from '../../planner/placement/layout.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { Launch } from './launch.ts';
import type { Plan } from '../../planner/plan.ts';
import { cpuIsCore } from '../../planner/sizes.ts';

/**
 * What `auto,omp` tells a task's OpenMP runtime. Plain `auto` tells it nothing: a runtime fills the
 * task's CPUs anyway, and GROMACS aborts on a number that differs from its own options.
 */
export function threadVariables(
  machine: Machine,
  launch: Launch,
  plan: Plan,
): Record<string, string> {
  const { step, environment } = launch;
  const { flags } = plan.spec;
  if (!flags.has('omp') || isMeantForRanks(launch, plan) || mayBeLauncher(launch, plan)) return {};

  const byThread = step.cpusPerTask !== undefined && !cpuIsCore(machine);
  const pinning = { OMP_PLACES: byThread ? 'threads' : 'cores', OMP_PROC_BIND: 'spread' };
  if (environment.ownValue('OMP_NUM_THREADS')) return pinning;
  // All tasks get the same number, as ranks that wait for each other gain nothing from more.
  const { cpus } = plan.tasks.reduce((a, b) => (b.cpus.size < a.cpus.size ? b : a));
  const room = byThread ? cpus.size : Layout.of(machine.topology).touched('core', cpus).size;
  // A task with several GPUs commonly starts a worker for each.
  const gpus = plan.ownGpus?.map((own) => own.length) ?? [launch.visibleGpus.length];
  const workers = flags.has('one_gpu') ? 1 : Math.max(1, ...gpus);
  return { OMP_NUM_THREADS: String(Math.max(1, Math.floor(room / workers))), ...pinning };
}

/** Why a task that asked for `omp` gets none of its variables, where its user would not expect that. */
export function whyNoThreadVariables(launch: Launch, plan: Plan): string | undefined {
  const { flags, placement } = plan.spec;
  const isAsked = flags.has('omp') && placement?.kind === 'auto' && !flags.has('no_env');
  return isAsked && mayBeLauncher(launch, plan) && !isMeantForRanks(launch, plan)
    ? 'a step with one task on each node may be the launcher of an mpirun. Add "strict" to apply it anyway.'
    : undefined;
}

/** Its ranks would each inherit what was meant for the whole task. */
function isMeantForRanks({ step }: Launch, { spec }: Plan): boolean {
  return step.tasks === 1 && spec.flags.has('ranks') && !step.ofRanks;
}

function mayBeLauncher({ step }: Launch, { spec }: Plan): boolean {
  return step.tasks === 1 && step.mayHoldRanks === true && !spec.flags.has('strict');
}
