import type { Launch } from '../decide/launch.ts';
import { stepOfTask } from '../decide/task-step.ts';
import type { Intents } from '../hold/intents.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet, NumaSet } from '../../node/ids/ids.ts';
import { isAlive, lineOf } from '../../node/linux/procfs.ts';
import { Problem } from '../../base/problem.ts';
import { TaskEnvironment, type Environment } from '../../node/slurm/task-environment.ts';
import { visibleGpus } from '../../node/slurm/task-gpus.ts';
import type { Target } from './identify.ts';
import type { NodeView } from '../../node/live/live-node.ts';

/** A call to bind one task. With no `spec` it is a Slurm task, and `env` says the rest. */
export interface BindRequest {
  readonly pid: number;
  readonly spec?: string;
  readonly localId?: number;
  readonly tasks?: number;
  readonly cpusPerTask?: number;
  /** Plans within these CPUs instead of all that the caller may use. */
  readonly cpus?: string;
  /** The CPUs of the bound task that the caller runs in, where no daemon knows them. */
  readonly within?: string | undefined;
  readonly env?: Environment;
  readonly setsMemoryPolicy?: boolean;
  /** Whether it is a rank of another launcher than srun. `env` then says the rest. */
  readonly rank?: boolean;
}

/** Gathers what the kernel and the request say about a task. Changes nothing. */
export function readLaunch(
  node: NodeView,
  { target, request, by }: { target: Target; request: BindRequest; by: 'user' | 'site' },
  intents: Intents,
  registered: () => CpuSet | undefined,
): Launch {
  const { kernel } = node.cgroups;
  const environment = new TaskEnvironment(request.env ?? {});
  const localId = request.localId ?? environment.localId;
  if (localId === undefined) throw new Problem('bad-request', 'the task has no local id');
  const tasks = Math.max(request.tasks ?? environment.localTasks ?? 1, localId + 1);
  requireFewTasks(node, tasks);

  const presentCpus = kernel.getAffinity(target.pid);
  const allowed = allowedCpus(node, target, registered);
  const told = new TaskEnvironment({ AFFINITY_CPUS: request.within }).exportedCpus;
  const enclosing = enclosingIntent(node, intents, target, target.parent)?.cpus ?? told;
  const known = enclosing?.intersect(allowed ?? enclosing) ?? allowed;
  const cpus = narrow((known ?? presentCpus).intersect(node.topology.online), request.cpus);
  const { cpusPerTask } = request;
  const facts = {
    cpus,
    cpusUnknown: known === undefined,
    presentCpus,
    localId,
    tasks,
    cpusPerTask,
    by,
  };
  return {
    step: stepOfTask(node, environment, facts),
    localId,
    environment,
    presentCpus,
    visibleGpus: visibleGpus(node, {
      variables: environment.variables,
      underSlurm: target.location.underSlurm,
    }),
    allowedMemory: () => allowedMemory(node, target),
    whyNoCpuset: () => whyNoCpuset(node, target),
    setsMemoryPolicy: request.setsMemoryPolicy ?? false,
  };
}

/** Bounds how long one plan can keep the daemon from other users' launches. */
export function maxTasks({ topology }: NodeView): number {
  return Math.max(1024, 4 * topology.online.size);
}

export function requireFewTasks(node: NodeView, tasks: number): void {
  if (tasks <= maxTasks(node)) return;
  throw new Problem('too-large', `a step may have ${maxTasks(node)} tasks on this node`);
}

export function allowedMemory({ cgroups, topology }: NodeView, { location }: Target): NumaSet {
  const all = () => IdSet.of(topology.numaNodes.map(({ id }) => id));
  return cgroups.cpusets.effective(location.cpusetPath, 'mems') ?? all();
}

/**
 * What both the caller's and the target's cpusets grant, so that a fenced task can ask only for
 * less. Undefined under Slurm where no cpuset was written or registered: that is not "the whole node".
 */
export function allowedCpus(
  { cgroups, topology }: NodeView,
  target: Target,
  registered: () => CpuSet | undefined,
): CpuSet | undefined {
  const { cpusets } = cgroups;
  const { location, callerLocation } = target;
  const stepCpuset = location.step && cpusets.requested(location.step.userPath, 'cpus');
  const isUnwritten = location.underSlurm && (stepCpuset?.isEmpty ?? true);
  const limit = isUnwritten ? registered() : topology.online;
  if (!limit) return undefined;
  const paths = new Set([location.cpusetPath, callerLocation.cpusetPath]);
  return [...paths].reduce(
    (cpus, path) => cpus.intersect(cpusets.effective(path, 'cpus') ?? cpus),
    limit,
  );
}

/** The nearest at or above `ancestor`. A process inside a bound task stays inside its CPUs. */
export function enclosingIntent(
  { cgroups }: NodeView,
  intents: Pick<Intents, 'get'>,
  target: Target,
  ancestor: number,
) {
  const { kernel } = cgroups;
  for (const status of lineOf(kernel, ancestor)) {
    if (status.uid !== target.uid) break;
    const intent = intents.get(status.pid);
    const isAbove = intent && intent.step === target.location.step?.path && isAlive(kernel, intent);
    if (isAbove) return intent;
  }
  return undefined;
}

function narrow(allowed: CpuSet, wantedText: string | undefined): CpuSet {
  const wanted: CpuSet = wantedText === undefined ? allowed : IdSet.parse(wantedText);
  if (!wanted.isEmpty && allowed.contains(wanted)) return wanted;
  const subject = wanted.isEmpty ? 'an empty set' : `CPU ${wanted.without(allowed)}`;
  throw new Problem('outside-allocation', `cannot use ${subject}: the caller may use ${allowed}`);
}

function whyNoCpuset({ cgroups }: NodeView, { location, parent }: Target): string | undefined {
  const { step, cpusetPath, underSlurm } = location;
  if (!underSlurm) return 'a task outside Slurm has no cgroup of its own';
  if (step?.taskPath === cpusetPath && cgroups.cpusets.requested(cpusetPath, 'cpus')) {
    // A task's parent is slurmstepd. Anything else in the cgroup is something the task started.
    const startedInside = cgroups.locate(parent)?.cpusetPath === cpusetPath;
    return startedInside ? 'it shares the cgroup of the task that started it' : undefined;
  }
  const remedy =
    cgroups.layout.version === 1
      ? 'cgroup v2, or Slurm 24.11.3 or later, and ConstrainCores=yes'
      : 'ConstrainCores=yes and ConstrainRAMSpace=yes in cgroup.conf';
  return `Slurm gave it no cgroup of its own (that takes ${remedy})`;
}
