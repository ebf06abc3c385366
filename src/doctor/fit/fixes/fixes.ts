/** The changes that let a refused request run. One that loses work is offered only if none keeps it. */
import { cyclic, groupBy } from '../../../base/collections.ts';
import type { SbatchOption } from '../../../node/slurm/sbatch.ts';
import type { Submission } from '../choose-partition.ts';
import type { Site } from '../site.ts';
import { changes, NO_CHANGES, spell } from './changes.ts';
import { ofPace, ofPlacement, ofWork, ofWorkOnMoreNodes } from './concessions.ts';
import { Trial, type Candidate } from './trial.ts';
import { describeLoss, keepsWork, lossOf, workOf, type Work } from './work.ts';

const MAX_FIXES = 3;
/** A fix that loses this much more than the best one is not worth offering. */
const MAX_EXTRA_LOSS = 0.3;

export interface Fix {
  /** Options that take the place of those with the same name, and a comment on those to remove. */
  readonly fix: string;
  /** Whether the job still has all its tasks, GPUs and memory. */
  readonly keepsWork: boolean;
  /** What the job is left with, where that is not what it asked for. */
  readonly leaves?: string | undefined;
}

export interface Remedies {
  /** The best first. */
  readonly fixes: readonly Fix[];
  /** The partitions where the request runs as it stands. */
  readonly fitsIn: readonly string[];
}

/** Without `mayLose`, only fixes that give up nothing are offered. */
export function remediesFor(
  given: readonly SbatchOption[],
  site: Site,
  submission: Submission,
  mayLose: boolean,
): Remedies {
  const asked = workOf(submission.verdict.asked);
  const { own, apt, others } = trialsFor(given, site, submission);
  const all = [...own, ...apt, ...others];
  const keeps = (kept: Work) => keepsWork(asked, kept);
  const keepsAll = (kept: Work) => keeps(kept) && kept.cpus >= asked.cpus;
  const anything = () => true;
  const placement = ({ options, verdict }: Trial) => ofPlacement(options, verdict, asked);
  const pace = ({ options, verdict }: Trial) => ofPace(options, verdict);
  const work = ({ options }: Trial) => ofWork(options, asked);

  const moved = (trial: Trial) => trial.unchanged();
  const reshaped = (trial: Trial) => [
    trial.restated(keepsAll),
    trial.relaid(keepsAll),
    trial.conceding(placement(trial), keepsAll),
  ];
  const slower = (trial: Trial) => trial.conceding([...pace(trial), ...placement(trial)], keeps);
  const smaller = (trial: Trial) => [
    trial.relaid((kept) => keeps({ ...kept, tasks: Math.min(kept.tasks, asked.tasks) })),
    ...work(trial).map((one) => trial.conceding([one], anything, false)),
    trial.conceding([...work(trial), ...pace(trial), ...placement(trial)], anything),
    trial.conceding(
      ofWorkOnMoreNodes(trial.options, asked, trial.mostNodes),
      (kept) => kept.tasks <= asked.tasks && kept.gpus <= asked.gpus,
      false,
    ),
  ];

  // Each stage is tried only where those before it found nothing.
  const stages = [
    () => [
      ...[...own, ...apt]
        .map(moved)
        .filter(Boolean)
        .slice(0, MAX_FIXES - 1),
      ...own.flatMap(reshaped),
      ...others.map(moved),
    ],
    () => [...apt, ...others].map((trial) => reshaped(trial).find(Boolean)),
    () => (mayLose ? leastLossFirst(asked, all.map(slower)) : []),
    () => (mayLose ? leastLossFirst(asked, all.flatMap(smaller)) : []),
  ];
  const found = stages.reduce<Candidate[]>(
    (sofar, stage) => (sofar.length > 0 ? sofar : stage().filter((one) => one !== undefined)),
    [],
  );
  const distinct = new Map(found.map((one) => [spell(one.changes), one.work]));
  return {
    fixes: [...distinct].slice(0, MAX_FIXES).map(([fix, kept]) => ({
      fix,
      keepsWork: keeps(kept),
      leaves: describeLoss(asked, kept),
    })),
    fitsIn: all.flatMap((trial) => (moved(trial) && trial.policy.partition?.name) ?? []),
  };
}

/** The same cut in another partition is no other fix. */
function leastLossFirst(asked: Work, found: readonly (Candidate | undefined)[]): Candidate[] {
  const ranked = found
    .flatMap((one) => (one ? { ...one, loss: lossOf(asked, one.work) } : []))
    .sort((a, b) => a.loss - b.loss);
  const limit = (ranked[0]?.loss ?? 0) + MAX_EXTRA_LOSS;
  const cuts = groupBy(
    ranked.filter(({ loss }) => loss <= limit),
    ({ work }) => JSON.stringify(work),
  );
  return [...cuts.values()].map((same) => cyclic(same, 0));
}

/** A partition is less apt where not all may use it, or where the job would keep GPUs from others. */
function trialsFor(given: readonly SbatchOption[], site: Site, { verdict, isRouted }: Submission) {
  const trials = site.policies
    .filter(({ closedAs, partition }) => closedAs === undefined && partition?.nodes.size !== 0)
    .map((policy) => {
      const stays = isRouted && policy === verdict.job.policy;
      const route = stays ? NO_CHANGES : changes({ partition: policy.partition?.name });
      return new Trial(given, site, policy, route);
    });
  const own = trials.filter(({ policy }) => policy === verdict.job.policy);
  const rest = trials.filter((trial) => !own.includes(trial));
  const isApt = ({ policy, work, verdict: { job } }: Trial) =>
    !policy.isRestricted && (work.gpus > 0 || !job.node.gres?.some(({ name }) => name === 'gpu'));
  return { own, apt: rest.filter(isApt), others: rest.filter((trial) => !isApt(trial)) };
}
