import { named } from '../../base/text.ts';
import { rowsOf, type ObservedTask } from '../../jobs/model/observed.ts';
import { canSpread, type Pile } from '../../jobs/model/pile.ts';
import { IdSet, MAX_ID } from '../../node/ids/id-set.ts';
import { adviseOnPile } from '../advice/pile-up.ts';
import type { Detector } from './detector.ts';
import { whoAndWhen, workersWith } from './workers.ts';

export const pileUp: Detector<Pile> = {
  code: 'pile-up',
  after: (settings) => settings.pile_up_after,

  detect({ pile: facts, holding, booking, threads }) {
    if (!facts) return [];
    // A run outside Slurm has no account, but its threads still tell how long they waited.
    const waited = Math.min(threads.waiting?.seconds ?? 0, facts.idle.size * threads.seconds);
    const lostCpuSeconds = holding ? (booking?.lostStranded ?? 0) : waited;
    return [{ step: facts.threads[0]?.step.name, lostCpuSeconds, facts }];
  },

  describe(pile, evidence) {
    const { node, job } = evidence;
    const { threads, cpus, idle } = pile;
    const workers = workersWith(
      evidence,
      threads.map(({ tid }) => tid),
    );
    const { cause, why, fix } = adviseOnPile(node, job, pile, workers);
    const [mendable, ranks] = [canSpread(node.topology, pile), ranksIn(pile)];
    const whose = ranks.isEmpty ? '' : ` of ${named('rank', ranks)}`;
    const unused = `the job's ${named('CPU', idle)} ${idle.size > 1 ? 'are' : 'is'} idle`;
    return {
      severity: 'error',
      cause,
      message: `${threads.length} busy threads${whose} share ${named('CPU', cpus)}, while ${unused}. ${why}`,
      fix: mendable ? `affinityctl job ${job.id} --respread` : fix,
      nextTime: fix,
      ...whoAndWhen(evidence, workers),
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

function ranksIn({ threads }: Pile): IdSet<number> {
  const piled = new Set(threads.map(({ tid }) => tid));
  const rows = [...new Set(threads.map(({ step }) => step))].flatMap(rowsOf);
  const isPiled = ({ groups }: ObservedTask) =>
    groups.some(({ tids }) => tids.some((tid) => piled.has(tid)));
  return IdSet.of(
    rows.flatMap((row) => (row.rank && row.rank.id <= MAX_ID && isPiled(row) ? row.rank.id : [])),
  );
}
