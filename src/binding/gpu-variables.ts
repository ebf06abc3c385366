import { cyclic } from '../collections.ts';
import type { Launch } from './launch.ts';
import type { Instructions } from './outcome.ts';
import type { Plan } from './plan.ts';

/** What `auto` tells a task's GPU runtime, so that its own GPU comes first. */
export function gpuVariables(launch: Launch, plan: Plan): Pick<Instructions, 'export' | 'unset'> {
  const { localId, visibleGpus } = launch;
  // Where Slurm fixed the pairing, the task already sees just its own.
  const ordered = plan.gpuOrder?.map((place) => cyclic(visibleGpus, place)) ?? visibleGpus;
  if (ordered.length === 0) return { export: {}, unset: [] };
  const first = cyclic(ordered, plan.gpuOrder ? localId : 0);
  const own = plan.gpuOrder ? [first] : ordered;
  const AFFINITY_GPUS = own.map(({ gpu }) => gpu.id).join();
  const names = (plan.spec.flags.has('one_gpu') ? [first] : ordered).map(({ name }) => name).join();
  if (first.gpu.vendor !== 'amd') {
    return { export: { AFFINITY_GPUS, CUDA_VISIBLE_DEVICES: names }, unset: [] };
  }
  return {
    export: { AFFINITY_GPUS, ROCR_VISIBLE_DEVICES: names },
    // HIP would apply these on top, and so reorder the devices twice.
    unset: ['CUDA_VISIBLE_DEVICES', 'GPU_DEVICE_ORDINAL'],
  };
}
