import { groupBy, sum } from '../collections.ts';
import { IdSet, MAX_ID } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import type { Machine } from '../slurm/machine.ts';
import type { SlurmVersion } from '../slurm/version.ts';
import { coresWithin, localMemory, type Topology } from '../topology/topology.ts';
import type { Finding } from './finding.ts';
import { allocatedCpus, cpusOfGroups, rowsOf, threadCount } from './observed.ts';
import type { ObservedJob, ObservedStep, ObservedTask, ThreadGroup } from './observed.ts';

/** A thread is busy if it runs, or waits for a CPU, this much of the time. */
const BUSY = 0.5;
/** A pile must want this many more CPUs than it has. Two half-busy threads share one well. */
const EXCESS = 0.5;

const LAUNCHERS = /^(mpirun|mpiexec|orterun|prterun|orted|prted|hydra_|pmi_proxy)/;

export interface BusyThread {
  readonly tid: number;
  readonly cpus: CpuSet;
  readonly task: ObservedTask;
  readonly step: ObservedStep;
}

/** Busy threads that outnumber their CPUs while whole cores of the job have nothing to do. */
export interface Pile {
  readonly threads: readonly BusyThread[];
  readonly cpus: CpuSet;
  readonly idle: CpuSet;
  /** How many more CPUs they would keep busy if they were spread out. */
  readonly lostCpus: number;
}

export function isLauncher(processName: string): boolean {
  return LAUNCHERS.test(processName);
}

/** Masks with more threads than CPUs. Most of those threads may be asleep; this is only a lead. */
export function crowdedMasks(groups: readonly ThreadGroup[], jobCpus: CpuSet): CpuSet[] {
  const narrow = groups.filter((group) => !group.cpus.contains(jobCpus));
  const masks = [...groupBy(narrow, (group) => String(group.cpus)).values()].map((same) => ({
    cpus: same[0]?.cpus ?? jobCpus,
    threads: threadCount(same),
  }));
  const within = (cpus: CpuSet) =>
    sum(masks.map((mask) => (cpus.contains(mask.cpus) ? mask.threads : 0)));
  return masks
    .filter(
      ({ cpus, threads }) => threads > cpus.size || (cpus.size > 1 && within(cpus) > cpus.size),
    )
    .map(({ cpus }) => cpus);
}

/** `demand` is, for each thread, the part of the time that it ran or waited to run. */
export function findPile(
  topology: Topology,
  job: ObservedJob,
  jobCpus: CpuSet,
  demand: ReadonlyMap<number, number>,
): Pile | undefined {
  const demandOf = (tid: number) => Math.min(demand.get(tid) ?? 0, 1);
  const busy = job.steps.flatMap((step) =>
    step.tasks.flatMap((task) =>
      task.groups.flatMap(({ cpus, tids }) =>
        tids.filter((tid) => demandOf(tid) >= BUSY).map((tid) => ({ tid, cpus, task, step })),
      ),
    ),
  );
  const masks = new Map(busy.map(({ cpus }) => [String(cpus), cpus])).values();
  const piled = new Set(
    [...masks].flatMap((mask) => {
      const inside = busy.filter((thread) => mask.contains(thread.cpus));
      const overfull = sum(inside.map(({ tid }) => demandOf(tid))) >= mask.size + EXCESS;
      return overfull && !isDeliberate(inside) ? inside : [];
    }),
  );
  if (piled.size === 0) return undefined;

  const cpus = IdSet.union([...piled].map((thread) => thread.cpus));
  const idle = coresWithin(topology, jobCpus).filter((core) => !core.overlaps(cpus));
  // Each of the other busy threads needs a core; the most confined choose first.
  for (const thread of busy
    .filter((t) => !piled.has(t))
    .sort((a, b) => a.cpus.size - b.cpus.size)) {
    const index = idle.findIndex((core) => core.overlaps(thread.cpus));
    if (index >= 0) idle.splice(index, 1);
  }
  if (idle.length === 0) return undefined;
  const room: CpuSet = IdSet.union(idle);
  const wanted = sum([...piled].map(({ tid }) => demandOf(tid)));
  return {
    threads: [...piled],
    cpus,
    idle: room,
    lostCpus: Math.max(0, Math.min(wanted - cpus.size, room.size)),
  };
}

/** Tasks of one step, a busy thread each, exactly where they were put: someone asked for that. */
function isDeliberate(threads: readonly BusyThread[]): boolean {
  const onePerTask = new Set(threads.map((thread) => thread.task)).size === threads.length;
  const oneStep = new Set(threads.map((thread) => thread.step)).size === 1;
  const asPlaced = ({ cpus, task, step }: BusyThread) =>
    (task.intent?.cpus ?? allocatedCpus(step))?.equals(cpus) ?? false;
  return onePerTask && oneStep && threads.every(asPlaced);
}

/** The idle CPUs that the piled threads could reach without leaving their step or their memory. */
export function roomFor(topology: Topology, { threads, idle }: Pile, step: ObservedStep): CpuSet {
  const tasks = new Set(threads.filter((thread) => thread.step === step).map(({ task }) => task));
  const own = tasks.size > 0 ? allocatedCpus(step)?.intersect(idle) : undefined;
  const keepsMemoryLocal = (core: CpuSet) =>
    [...tasks].every((task) => task.intent?.memory?.contains(localMemory(topology, core)) ?? true);
  return IdSet.union(own ? coresWithin(topology, own).filter(keepsMemoryLocal) : []);
}

export function pileUpFinding({ topology, slurm }: Machine, job: ObservedJob, pile: Pile): Finding {
  const { threads, cpus, idle } = pile;
  const steps = [...new Set(threads.map((thread) => thread.step))];
  const mendable = steps.some((step) => !roomFor(topology, pile, step).isEmpty);
  const { cause, nextTime } = explain(pile, steps, mendable, slurm.version);
  const ranks = ranksIn(pile);
  const whose = ranks.isEmpty ? '' : ` of rank ${ranks}`;
  return {
    code: 'pile-up',
    severity: 'error',
    step: steps[0]?.name,
    message: `${threads.length} busy threads${whose} share CPU ${cpus} while the job's CPU ${idle} idles. ${cause}`,
    fix: mendable ? `affinityctl job ${job.id} --respread   # next time: ${nextTime}` : nextTime,
    nextTime,
    details: {
      threads: threads.length,
      cpus: String(cpus),
      idle: String(idle),
      mendable,
      ...(ranks.isEmpty ? {} : { ranks: String(ranks) }),
    },
  };
}

function ranksIn({ threads }: Pile): IdSet<number> {
  const piled = new Set(threads.map(({ tid }) => tid));
  const rows = [...new Set(threads.map(({ step }) => step))].flatMap(rowsOf);
  const isPiled = ({ groups }: ObservedTask) =>
    groups.some(({ tids }) => tids.some((tid) => piled.has(tid)));
  return IdSet.of(
    rows.flatMap((row) => (row.rank && row.rank.id <= MAX_ID && isPiled(row) ? row.rank.id : [])),
  );
}

/** In ranks or tasks that all had the same, wider CPUs to choose from. */
function arePinnedByOpenMp(threads: readonly BusyThread[], piledOn: CpuSet): boolean {
  const owners = threads.map(({ tid, step, task }) => {
    const owns = ({ groups }: ObservedTask) => groups.some(({ tids }) => tids.includes(tid));
    const had =
      task.intent?.cpus ??
      (step.unboundRanks?.length ? cpusOfGroups(task.groups) : allocatedCpus(step));
    return { row: step.unboundRanks?.find(owns) ?? task, had };
  });
  const isPinned = ({ row, had }: (typeof owners)[number]) =>
    row.pinsOpenMp && (had?.size ?? 0) > piledOn.size;
  return new Set(owners.map(({ row }) => row)).size > 1 && owners.every(isPinned);
}

function explain(
  { threads, idle, cpus }: Pile,
  steps: readonly ObservedStep[],
  mendable: boolean,
  version: SlurmVersion,
): { cause: string; nextTime: string } {
  const tied = threads.some(({ task }) => task.intent?.memory);
  if (!mendable && tied && steps.some((step) => allocatedCpus(step)?.overlaps(idle))) {
    return {
      cause:
        'mem_local keeps their memory away from the idle CPUs, so the step must be started again.',
      nextTime: `srun --cpus-per-task=${threads.length} ...`,
    };
  }
  if (!mendable) {
    const forgets = version.atLeast('22.05') && !version.atLeast('23.11');
    const why = forgets ? `: in Slurm ${version}, srun does not inherit --cpus-per-task` : '';
    return {
      cause: `Their step holds too few of the job's CPUs, so it must be started again${why}.`,
      nextTime: 'srun --cpus-per-task="$SLURM_CPUS_PER_TASK" ...',
    };
  }
  if (steps.length > 1) {
    return {
      cause: 'Overlapping steps were bound to the same CPUs.',
      nextTime: 'srun --exact ...',
    };
  }
  if (arePinnedByOpenMp(threads, cpus)) {
    return {
      cause:
        'Likely cause: each of several unbound ranks let OpenMP pin its threads, and all chose the same CPUs.',
      nextTime: 'unset OMP_PROC_BIND OMP_PLACES',
    };
  }
  const isNarrow = (task: ObservedTask) => cpusOfGroups(task.groups).size <= cpus.size;
  if (threads.some(({ task }) => isLauncher(task.name) && isNarrow(task))) {
    return {
      cause: "Likely cause: the ranks inherited their MPI launcher's binding.",
      nextTime: 'srun --cpu-bind=none ..., or export SLURM_CPU_BIND=none before mpirun',
    };
  }
  if (threads.every((thread) => thread.task.intent?.cpus.equals(thread.cpus))) {
    return {
      cause: "Likely cause: workers inherited their task's binding, which is too narrow for them.",
      nextTime: `srun --cpu-bind=none ..., or --cpus-per-task=${threads.length}`,
    };
  }
  return {
    cause: 'Likely cause: an MPI or OpenMP runtime narrowed the mask after the launch.',
    nextTime: 'mpirun --bind-to none ..., or unset GOMP_CPU_AFFINITY KMP_AFFINITY OMP_PROC_BIND',
  };
}
