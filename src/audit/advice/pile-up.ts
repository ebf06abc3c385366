/** Why threads are piled up, and what to change for the next run. */
import { allocatedCpus, cpusOfGroups, tasksOf } from '../../jobs/model/observed.ts';
import type { ObservedJob } from '../../jobs/model/observed.ts';
import { canSpread, type BusyThread, type Pile } from '../../jobs/model/pile.ts';
import { isLauncher } from '../../node/slurm/launchers.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { together, withRemark, type Advice, type Worker } from './advice.ts';
import { findOption } from './knobs.ts';
import { pinningsOf } from './pinning.ts';

export const WRAP_RANKS = withRemark('affinity-rank', "between mpirun's options and the program");

const UNKNOWN: Advice = {
  cause: 'unknown',
  why: 'What confined them is unknown.',
  fix: 'look for where the program, or a script that starts it, sets its CPU affinity',
};

/** `workers` are the processes of the piled threads. */
export function adviseOnPile(
  machine: Machine,
  job: ObservedJob,
  pile: Pile,
  workers: readonly Worker[],
): Advice {
  if (!canSpread(machine.topology, pile)) return ofStuckStep(machine, pile);
  if (pile.threads.every(isAsPlaced)) return ofPlacement(pile);
  const pinnings = workers.flatMap(({ program }) => (program ? pinningsOf(program) : []));
  const seen = [...pinnings, ...ofConfinedLauncher(pile), ...ofOpenMpi(job, workers, pinnings)];
  const [first, ...others] = new Map(seen.map((advice) => [advice.fix, advice])).values();
  return first ? together(first, ...others) : (ofParent(job, workers) ?? UNKNOWN);
}

function isAsPlaced({ cpus, task, step }: BusyThread): boolean {
  return (task.intent?.cpus ?? allocatedCpus(step))?.equals(cpus) ?? false;
}

function ofStuckStep({ slurm: { version } }: Machine, { threads, idle }: Pile): Advice {
  const isTied = ({ task, step }: BusyThread) =>
    task.intent?.memory !== undefined && allocatedCpus(step)?.overlaps(idle);
  if (threads.some(isTied)) {
    return {
      cause: 'memory-tied',
      why: 'They cannot move, because mem_local keeps their memory away from the idle CPUs.',
      fix: `srun --cpus-per-task=${threads.length} ...`,
    };
  }
  const reason = version.srunIgnoresCpusPerTask
    ? `, because in Slurm ${version} srun does not inherit --cpus-per-task`
    : '';
  return {
    cause: 'step-too-small',
    why: `Their step holds too few of the job's CPUs${reason}.`,
    fix: 'srun --cpus-per-task="$SLURM_CPUS_PER_TASK" ...',
  };
}

function ofPlacement({ threads }: Pile): Advice {
  if (new Set(threads.map(({ step }) => step)).size > 1) {
    const why = 'Steps that run at the same time were bound to the same CPUs.';
    return { cause: 'steps-overlap', why, fix: 'srun --exact ...' };
  }
  const isOurs = threads.some(({ task }) => task.intent?.source === 'affinityd');
  return {
    cause: 'task-too-narrow',
    why: 'Their task was bound to fewer CPUs than it has busy threads.',
    fix: isOurs
      ? withRemark('export SLURM_AFFINITY_BIND=auto', 'in place of its present value')
      : 'srun --cpu-bind=none ...',
  };
}

function ofConfinedLauncher({ threads, cpus }: Pile): Advice[] {
  const isConfined = ({ task, step }: BusyThread) =>
    step.name !== 'batch' && isLauncher(task.name) && cpus.contains(cpusOfGroups(task.groups));
  if (!threads.some(isConfined)) return [];
  return [
    {
      cause: 'launcher-confined',
      why: 'Slurm bound their MPI launcher there, and the ranks inherited that.',
      fix: withRemark('export SLURM_CPU_BIND=none', 'before mpirun'),
    },
  ];
}

/** Open MPI binds unasked, and each mpirun starts at the job's first core. */
function ofOpenMpi(
  job: ObservedJob,
  workers: readonly Worker[],
  others: readonly Advice[],
): Advice[] {
  const bound = workers.filter(({ program, cpus }) => {
    if (!program?.parent || program.variables.OMPI_COMM_WORLD_SIZE === undefined) return false;
    const { parent } = program;
    // Of a rank's children, we cannot see what mpirun was told.
    if (!isLauncher(parent.name)) return others.length === 0;
    const isOff = findOption(['--bind-to', '-bind-to'], parent.arguments)?.value === 'none';
    return !isOff && (maskOf(job, parent.pid)?.size ?? 0) > cpus.size;
  });
  if (bound.length === 0) return [];
  const parents = bound.flatMap(({ program }) => program?.parent ?? []);
  const launchers = new Set(parents.flatMap(({ name, pid }) => (isLauncher(name) ? pid : []))).size;
  const advice =
    launchers > 1
      ? {
          why: `Each of ${launchers} mpiruns bound its ranks to the same CPUs.`,
          fix: 'export SLURM_AFFINITY_BIND=auto,ranks',
        }
      : {
          why: 'Open MPI bound their rank to fewer CPUs than it has busy threads.',
          fix: WRAP_RANKS,
        };
  return [{ cause: 'launcher-binding', ...advice }];
}

function ofParent(job: ObservedJob, workers: readonly Worker[]): Advice | undefined {
  const [pid, ...others] = new Set(workers.map(({ program }) => program?.parent?.pid));
  if (pid === undefined || others.length > 0) return undefined;
  const mask = maskOf(job, pid);
  if (!mask || !workers.every(({ cpus }) => cpus.equals(mask))) return undefined;
  return {
    cause: 'inherited-mask',
    why: `They inherited that from their parent, process ${pid}.`,
    fix: 'do not pin the parent before it starts its workers',
  };
}

function maskOf(job: ObservedJob, tid: number) {
  const groups = tasksOf(job).flatMap((task) => task.groups);
  return groups.find(({ tids }) => tids.includes(tid))?.cpus;
}
