// What a site's default may do with the binding that Slurm has already given a step.
import { range } from '../../base/collections.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import { Layout } from '../../planner/placement/layout.ts';
import type { SlurmBinding, Step } from '../../planner/placement/step.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { TaskEnvironment } from '../../node/slurm/task-environment.ts';

/** Every task of one step must arrive at the same, so this reads nothing of the task's own. */
export function slurmBindingOf(
  machine: Machine,
  environment: TaskEnvironment,
  step: Step,
): SlurmBinding {
  const { cpus, tasks } = step;
  // The kernel shares out too few CPUs better than any binding could.
  if (tasks > cpus.size || environment.dependsOnSlurmsBinding) return { kind: 'untouchable' };
  const masks = range(tasks).flatMap(
    (task) => environment.slurmBinding(task)?.intersect(cpus) ?? [],
  );
  const [first] = masks;
  if (!first) return { kind: 'none', cpus, mayBeAsked: false };

  const perTask = environment.slurmListLength > 1;
  const all = IdSet.union(masks);
  const unsure = !environment.knowsWhatWasAsked;
  const layout = Layout.of(machine.topology);
  const idles = layout.touched('core', all).size < layout.touched('core', cpus).size;
  const overlaps = perTask && masks.reduce((size, mask) => size + mask.size, 0) > all.size;
  const unusual = tasks > 1 && perTask !== bindsUnasked(machine, environment, step);
  if (masks.some((mask) => mask.isEmpty) || overlaps || (unsure && (idles || unusual))) {
    return { kind: 'untouchable' };
  }
  if (!perTask && tasks > 1) {
    // Our division would not follow the layout that the user gave Slurm.
    if (environment.shapesSlurmsBinding) return { kind: 'untouchable' };
    return { kind: 'none', cpus: first, mayBeAsked: unsure };
  }
  return { kind: 'masks', masks, movable: !environment.shapesSlurmsBinding };
}

/** Left to itself, slurmd binds only where the tasks' CPUs number the sockets, cores or threads. */
function bindsUnasked(machine: Machine, environment: TaskEnvironment, { cpus, tasks }: Step) {
  const { topology, numbering, slurm } = machine;
  const isWhole = (socket: CpuSet) => cpus.contains(socket);
  const counts = [
    numbering.hardware.socketCpus.filter(isWhole).length,
    Layout.of(topology).touched('core', cpus).size,
    cpus.size,
  ];
  const sizes = [
    environment.cpusPerTask ?? 1,
    ...(slurm.version.srunIgnoresCpusPerTask ? [1] : []),
  ];
  return sizes.some((size) => counts.includes(tasks * size));
}
