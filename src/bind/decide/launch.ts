import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet, NumaSet } from '../../node/ids/ids.ts';
import { Problem, unlessProblem } from '../../base/problem.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { TaskEnvironment } from '../../node/slurm/task-environment.ts';
import type { VisibleGpu } from '../../node/slurm/task-gpus.ts';
import { deviceMemory, localMemory, numaIdsOf } from '../../node/topology/topology.ts';
import type { Intent } from '../../planner/intent.ts';
import type { Plan } from '../../planner/plan.ts';
import { isList, parseSpec, type Spec } from '../../planner/spec.ts';
import type { Step } from '../../planner/placement/step.ts';

/** A task that is about to start, as the kernel shows it. */
export interface Launch {
  readonly step: Step;
  readonly localId: number;
  readonly environment: TaskEnvironment;
  readonly presentCpus: CpuSet;
  readonly visibleGpus: readonly VisibleGpu[];
  /** The NUMA nodes that its cpuset allows. Read only where `mem_local` needs them. */
  readonly allowedMemory: () => NumaSet;
  /** Why it has no cpuset of its own, if it has none. Asked only where one would be written. */
  readonly whyNoCpuset: () => string | undefined;
  /** Whether the client sets a memory policy inside the task, which a TaskProlog cannot. */
  readonly setsMemoryPolicy: boolean;
}

export interface DecidedIntent extends Intent {
  /** The NUMA nodes for `mem_prefer`, which only the client can apply. */
  readonly preferredMemory?: NumaSet | undefined;
  /** Why `mem_local` or `mem_prefer` was not applied. */
  readonly whyNoMemory: string | undefined;
}

const NO_MEMORY_POLICY =
  'a TaskProlog cannot set a memory policy (the SPANK plugin and affinity-rank can)';

/** Turns the step's plan into what is done to one task, or refuses. */
export function decideIntent(machine: Machine, launch: Launch, plan: Plan): DecidedIntent {
  const { spec } = plan;
  if (spec.placement?.kind === 'off') {
    return { cpus: launch.presentCpus, hold: 'observe', ownsCgroup: false, whyNoMemory: undefined };
  }
  const cpus = (spec.placement && plan.tasks[launch.localId]?.cpus) ?? launch.presentCpus;
  const wantsMemory = spec.flags.has('mem_local');
  const wantsCpuset = spec.hold === 'fence' || wantsMemory;
  const whyNoCpuset = wantsCpuset ? launch.whyNoCpuset() : undefined;
  const whyNotFenced =
    spec.hold === 'fence' ? (whyNoCpuset ?? whyFenceWouldKill(launch, cpus)) : undefined;
  const hold = whyNotFenced === undefined ? spec.hold : 'repair';
  const prefers = spec.flags.has('mem_prefer');
  const lacksPolicy = prefers ? NO_MEMORY_POLICY : wantsMemory ? whyNoCpuset : undefined;
  const whyNoMemory = launch.setsMemoryPolicy ? undefined : lacksPolicy;

  if (spec.flags.has('strict')) {
    if (whyNotFenced) throw cannotHold(`fence, as ${whyNotFenced}. Add "repair", or drop "strict"`);
    if (whyNoMemory) throw cannotHold(`${memoryKeyword(spec)}, as ${whyNoMemory}`);
  }
  // Every task checks all tasks, so that the step fails as a whole.
  const tasks = spec.placement ? plan.tasks : [{ localId: launch.localId, cpus }];
  if (hold === 'fence') checkOpenMpList(launch, tasks);
  if (!prefers || whyNoMemory) checkMemoryBinding(machine, launch, tasks);

  const memory = wantsMemory && !whyNoMemory ? memoryFor(machine, launch, cpus) : undefined;
  const ownsCgroup = (hold === 'fence' || wantsMemory) && whyNoCpuset === undefined;
  const preferredMemory = prefers && !whyNoMemory ? nearMemory(machine, launch, cpus) : undefined;
  return { cpus, memory, preferredMemory, hold, ownsCgroup, whyNotFenced, whyNoMemory };
}

export function memoryKeyword({ flags }: Spec): string {
  return flags.has('mem_prefer') ? 'mem_prefer' : 'mem_local';
}

/** Refuses the specs that mean nothing until the step's CPUs are known. */
export function requireKnownStep(specText: string): void {
  const spec = unlessProblem(() => parseSpec(specText));
  const keyword = spec?.placement?.kind === 'auto' ? 'auto' : spec?.numbering;
  if (keyword !== 'auto' && !keyword?.startsWith('relative')) return;
  throw new Problem(
    'allocation-unknown',
    `"${keyword}" needs the step's CPUs, and Slurm set no cpuset for this step.\n` +
      'The site can set ConstrainCores=yes in cgroup.conf, with task/cgroup in TaskPlugin, or install the SPANK plugin.',
  );
}

/** Whether a spec is meant for several tasks a node, and would squeeze a lone launcher. */
export function spreadsTasks({ placement, flags }: Spec): boolean {
  if (flags.has('strict')) return false;
  if (isList(placement)) return placement.entries.length > 1;
  return placement?.kind === 'cores' || placement?.kind === 'threads' || flags.has('one_gpu');
}

function memoryFor({ topology }: Machine, launch: Launch, cpus: CpuSet): NumaSet {
  const allowedMemory = launch.allowedMemory();
  const local = localMemory(topology, cpus).intersect(allowedMemory);
  if (local.isEmpty) {
    throw cannotHold(`mem_local: CPU ${cpus} has no memory among NUMA nodes ${allowedMemory}`);
  }
  return local.union(deviceMemory(topology).intersect(allowedMemory));
}

/** Where no local memory is allowed, the kernel's own fallback is the nearest there is. */
function nearMemory({ topology }: Machine, launch: Launch, cpus: CpuSet): NumaSet | undefined {
  const local = localMemory(topology, cpus).intersect(launch.allowedMemory());
  return local.isEmpty ? undefined : local;
}

/** Such a program asks for the CPUs beside a GPU, and which GPU that is cannot be known here. */
function whyFenceWouldKill({ environment, step }: Launch, cpus: CpuSet): string | undefined {
  const variable = environment.choosesOwnCpus;
  if (variable === undefined || cpus.contains(step.cpus)) return undefined;
  return `${variable} makes the program fail if it cannot have the CPUs that it picks`;
}

/** libgomp aborts the program when it cannot put a thread where this variable says. */
function checkOpenMpList({ environment }: Launch, tasks: Plan['tasks']): void {
  const list = environment.variables.GOMP_CPU_AFFINITY ?? '';
  const wanted = unlessProblem((): CpuSet => IdSet.parse(list.trim().replace(/\s+/g, ',')));
  const task = wanted && tasks.find(({ cpus }) => !cpus.contains(wanted));
  if (!task) return;
  throw new Problem(
    'environment-conflict',
    `GOMP_CPU_AFFINITY names CPU ${wanted.without(task.cpus)}, outside the fence of task ` +
      `${task.localId} (${task.cpus}), which would kill the program.\n` +
      'Unset it and set OMP_PROC_BIND=true, or add "observe" to the spec.',
  );
}

/** Slurm has already tied the task's memory to where it first put the task. */
function checkMemoryBinding({ topology }: Machine, launch: Launch, tasks: Plan['tasks']): void {
  if (!launch.environment.bindsMemoryLocally) return;
  for (const { localId, cpus } of tasks) {
    const present = localId === launch.localId ? launch.presentCpus : undefined;
    const from = numaIdsOf(topology, launch.environment.slurmBinding(localId) ?? present ?? cpus);
    const to = numaIdsOf(topology, cpus);
    if (from.contains(to)) continue;
    throw new Problem(
      'environment-conflict',
      `--mem-bind=local would keep the memory of task ${localId} on NUMA node ${from}, ` +
        `while this binding moves it to node ${to}.\nDrop --mem-bind and add "mem_local" to the spec.`,
    );
  }
}

function cannotHold(what: string): Problem {
  return new Problem('cannot-hold', `cannot apply ${what}.`);
}
