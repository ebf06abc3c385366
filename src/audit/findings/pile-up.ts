import { IdSet, MAX_ID } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { SlurmVersion } from '../../node/slurm/version.ts';
import type { Evidence } from '../sample/evidence.ts';
import type { Detector } from './detector.ts';
import { allocatedCpus, cpusOfGroups, rowsOf, tasksOf } from '../../jobs/model/observed.ts';
import type { ObservedStep, ObservedTask } from '../../jobs/model/observed.ts';
import { canSpread, findPile, type BusyThread, type Pile } from '../../jobs/model/pile.ts';
import { isLauncher } from '../../node/slurm/launchers.ts';

export const pileUp: Detector<Pile> = {
  code: 'pile-up',
  after: (settings) => settings.pile_up_after,

  detect(evidence) {
    const [facts, lostCpuSeconds] = [pileIn(evidence), evidence.booking?.lostStranded ?? 0];
    return facts ? [{ step: facts.threads[0]?.step.name, lostCpuSeconds, facts }] : [];
  },

  describe(pile, { node: { topology, slurm }, job }) {
    const { threads, cpus, idle } = pile;
    const steps = [...new Set(threads.map((thread) => thread.step))];
    const mendable = canSpread(topology, pile);
    const { cause, nextTime } = explain(pile, steps, mendable, slurm.version);
    const ranks = ranksIn(pile);
    const whose = ranks.isEmpty ? '' : ` of rank ${ranks}`;
    return {
      severity: 'error',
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
  },
};

export function pileIn({ node, job, threads }: Evidence): Pile | undefined {
  // Where the allocation is unknown, the CPUs that its tasks were bound to are surely the job's.
  const cpus = allocatedCpus(job) ?? IdSet.union(tasksOf(job).flatMap((t) => t.intent?.cpus ?? []));
  return findPile(node.topology, job, cpus, threads.demand);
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
    const why = version.srunIgnoresCpusPerTask
      ? `: in Slurm ${version}, srun does not inherit --cpus-per-task`
      : '';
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
