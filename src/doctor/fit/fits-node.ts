import { unlessProblem } from '../../base/problem.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { parseSbatchArguments } from '../../node/slurm/sbatch.ts';
import { capacityOf, capacityOfHardware } from './capacity.ts';
import { fits, judge } from './judge.ts';
import { Options } from './options.ts';
import { siteOfNode } from './site.ts';

/**
 * Whether `fit` accepts these words of sbatch, such as `['--ntasks=4', '--mem=8G']`, for nodes like
 * this one. Without `--nodes`, the job must fit on the fewest that it allows. Where the partition is
 * not given, or is not one of the node's, the job must fit in each of those.
 */
export function fitsNode(machine: Machine, words: readonly string[], partition?: string): boolean {
  const { slurm } = machine;
  const answer = unlessProblem(() => {
    const node = slurm.nodeLine ? capacityOf(slurm.nodeLine, slurm) : capacityOfHardware(machine);
    const site = siteOfNode(slurm, node);
    const typed = parseSbatchArguments(words);
    if (typed.operand || typed.unknown.length > 0) return false;
    const options = new Options(typed.options, slurm.version);
    const named = site.policies.filter((policy) => policy.partition?.name === partition);
    return (named.length > 0 ? named : site.policies).every((policy) =>
      fits(judge(options, site, policy)),
    );
  });
  return answer ?? false;
}
