import { areSame, cyclic } from '../../base/collections.ts';
import { VISIBILITY_VARIABLES, type VisibleGpu } from '../../node/slurm/task-gpus.ts';
import type { Launch } from './launch.ts';
import type { Instructions } from './directives.ts';
import type { Plan } from '../../planner/plan.ts';

/** What `auto` tells a task's GPU runtime, so that its own GPU comes first. */
export function gpuVariables(launch: Launch, plan: Plan): Pick<Instructions, 'export' | 'unset'> {
  const { localId, visibleGpus } = launch;
  // Where Slurm fixed the pairing, the task already sees just its own.
  const ordered = plan.gpuOrder?.map((place) => cyclic(visibleGpus, place)) ?? visibleGpus;
  if (ordered.length === 0) return { export: {}, unset: [] };
  const own = plan.ownGpus?.[localId]?.map((place) => cyclic(visibleGpus, place)) ?? ordered;
  const first = cyclic(own, 0);
  const AFFINITY_GPUS = own.map(({ gpu }) => gpu.id).join();
  const shown = plan.spec.flags.has('one_gpu') ? [first] : shownOrder(visibleGpus, ordered, own);
  // A job that asked for nothing keeps the variables that Slurm gave it.
  if (launch.step.slurmBinding && areSame(shown, visibleGpus)) {
    return { export: { AFFINITY_GPUS }, unset: [] };
  }
  const { export: list, unset } = showing(shown);
  return { export: { AFFINITY_GPUS, ...list }, unset };
}

/** What makes a runtime show just these GPUs, in this order. */
export function showing(shown: Gpus): Pick<Instructions, 'export' | 'unset'> {
  const { gpu, variable } = cyclic(shown, 0);
  const names = shown.map(({ name }) => name).join();
  if (variable) return { export: { [variable]: names }, unset: [] };
  return {
    export: { [VISIBILITY_VARIABLES[gpu.vendor ?? 'nvidia']]: names },
    // HIP would apply these on top, and so reorder the devices twice.
    unset: gpu.vendor === 'amd' ? ['CUDA_VISIBLE_DEVICES', 'GPU_DEVICE_ORDINAL'] : [],
  };
}

type Gpus = readonly VisibleGpu[];

/** Tasks pick by their local rank from one list, but older drivers show only its first MIG instance. */
function shownOrder(given: Gpus, planned: Gpus, own: Gpus): Gpus {
  const instances = given.filter(({ gpu }) => gpu.vendor === 'nvidia' && gpu.parts);
  if (instances.length === 0) return planned;
  // To those drivers a number past 0 names nothing, and would hide all that follow it.
  if (instances.some(({ name }) => !name.startsWith('MIG-'))) return given;
  return [...new Set([...own, ...planned])];
}
