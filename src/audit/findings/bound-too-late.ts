import { count } from '../../base/text.ts';
import { tasksOf, type ObservedTask } from '../../jobs/model/observed.ts';
import { coresWithin } from '../../node/topology/topology.ts';
import type { Worker } from '../advice/advice.ts';
import { WRAP_RANKS } from '../advice/pile-up.ts';
import { runtimesOf } from '../advice/runtimes.ts';
import { settingOf } from '../advice/knobs.ts';
import type { Detector } from './detector.ts';
import { asWorkers, whoAndWhen } from './workers.ts';

/** The threads that an MPI library starts for itself. */
const MPI_HELPERS = 2;

interface SmallPool {
  readonly worker: Worker;
  readonly threads: number;
  readonly cores: number;
}

/** Open MPI starts a rank on one core. By the time that `ranks` widens it, it has counted that core. */
export const boundTooLate: Detector<SmallPool> = {
  code: 'request-ignored',
  after: (settings) => settings.oversubscribed_after,

  detect(evidence) {
    const { node, job, processes } = evidence;
    const isBound = ({ rank, intent }: ObservedTask) => rank && intent?.source === 'affinityd';
    const ranks = new Set(tasksOf(job).flatMap((task) => (isBound(task) ? task.pid : [])));
    const busy = processes.filter(
      ({ pid, program, demand }) => program && ranks.has(pid) && demand >= 0.5,
    );
    for (const worker of busy.length > 0 ? asWorkers(evidence, busy) : []) {
      const [threads, cores] = [poolOf(worker), coresWithin(node.topology, worker.cpus).length];
      if (threads !== undefined && 2 * threads <= cores) {
        return [{ facts: { worker, threads, cores } }];
      }
    }
    return [];
  },

  describe: ({ worker, threads, cores }, evidence) => ({
    severity: 'warning',
    cause: 'pool-sized-early',
    message: `A rank has ${cores} cores, but its library for linear algebra started ${count(threads, 'thread')}. It counted its CPUs before the keyword ranks had widened Open MPI's binding.`,
    fix: WRAP_RANKS,
    details: { threads, cores },
    ...whoAndWhen(evidence, [worker]),
  }),
};

/** Of a rank of Open MPI whose user set no number of threads. */
function poolOf({ program }: Worker): number | undefined {
  if (program?.variables.OMPI_COMM_WORLD_SIZE === undefined) return undefined;
  const runtimes = runtimesOf(program);
  const eager = runtimes.find(({ startsAtLoad }) => startsAtLoad);
  if (!eager || eager.threads?.some((knob) => settingOf(knob, program))) return undefined;
  const helpers = runtimes.some(({ spins }) => spins === 'ranks') ? MPI_HELPERS : 0;
  return Math.max(1, program.threads - helpers);
}
