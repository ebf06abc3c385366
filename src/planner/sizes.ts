import { Layout } from './placement/layout.ts';
import type { Step } from './placement/step.ts';
import type { Machine } from '../node/slurm/machine.ts';
import { coreCount } from '../node/slurm/node-line.ts';
import type { Spec } from './spec.ts';

/** Whether the node line counts cores as CPUs, though they have several threads. */
export function cpuIsCore({ slurm: { nodeLine } }: Machine): boolean {
  return !!nodeLine && nodeLine.threadsPerCore > 1 && nodeLine.cpus === coreCount(nodeLine);
}

/** The step with its sizes in hardware threads, and without those that would make tasks overlap. */
export function sized(machine: Machine, step: Step, { placement, flags }: Spec): Step {
  const { cpus, tasks } = step;
  const cores = Layout.of(machine.topology).touched('core', cpus).size;
  const byCore = cpuIsCore(machine);
  const wantsOneThread =
    step.oneThreadPerCore === true ||
    flags.has('one_thread') ||
    (byCore && placement?.kind === 'threads');
  // Second threads keep tasks apart where first ones are too few.
  const oneThreadPerCore = wantsOneThread && (tasks <= cores || tasks > cpus.size);
  const threads = byCore && !oneThreadPerCore ? Math.ceil(cpus.size / cores) : 1;
  const asked = step.cpusPerTask && step.cpusPerTask * threads;
  const room = Math.max(1, Math.floor((oneThreadPerCore ? cores : cpus.size) / tasks));
  if (asked === undefined || asked <= room) {
    return { ...step, oneThreadPerCore, cpusPerTask: asked };
  }
  return { ...step, oneThreadPerCore, cpusPerTask: placement?.kind === 'auto' ? undefined : room };
}
