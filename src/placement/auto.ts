/**
 * `auto` minimises, in this order: the sum over tasks of the L3 caches, NUMA nodes, packages and
 * GPU neighbourhoods that hold a task's GPU but not all of its CPUs; then the sum of the kinds of
 * boundary (L3, NUMA node, package) that each task's CPUs cross.
 */
import { cyclic, range, sum } from '../collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import type { Machine } from '../slurm/machine.ts';
import type { Gpu } from '../topology/devices.ts';
import { distance, DomainTree, type Domain } from './domains.ts';
import { cutShares, dealShares, type Share } from './shares.ts';
import type { Step } from './step.ts';

export interface AutoPlacement {
  readonly shares: readonly CpuSet[];
  /** Where we chose the pairing: task i takes the GPU at `gpuOrder[i % length]` of the step's. */
  readonly gpuOrder: readonly number[] | undefined;
}

const trees = new WeakMap<Machine['devices'], DomainTree>();

export function domainsOf({ topology, devices }: Machine): DomainTree {
  const neighbourhoods = devices.gpus.flatMap((gpu) => gpu.cpus ?? []);
  const tree = trees.get(devices) ?? new DomainTree(topology, neighbourhoods);
  trees.set(devices, tree);
  return tree;
}

/** A GPU whose place is unknown is as near to one CPU as to any other. */
export function domainOfGpus(tree: DomainTree, gpus: readonly Gpu[]): Domain {
  const cpus = IdSet.union(gpus.flatMap((gpu) => gpu.cpus ?? []));
  return cpus.isEmpty ? tree.root : tree.around(cpus);
}

export function placeAutomatically(
  machine: Machine,
  step: Step,
  mayReorder: boolean,
): AutoPlacement {
  const tree = domainsOf(machine);
  const shares = cutShares(machine.topology, tree, step);
  const { gpus = [], taskGpus } = step;
  const domains = gpus.map((gpu) => domainOfGpus(tree, [gpu]));
  // With more tasks than CPUs no pairing is good, and the search would be long.
  const searches = mayReorder && step.tasks <= step.cpus.size;
  const gpuOrder =
    gpus.length === 0
      ? undefined
      : searches
        ? bestOrder(tree, shares, domains, step.tasks)
        : range(gpus.length);
  const targets = range(step.tasks).map((task) =>
    gpuOrder ? cyclic(domains, cyclic(gpuOrder, task)) : domainOfGpus(tree, taskGpus?.[task] ?? []),
  );
  return { shares: dealShares(tree, shares, targets).map((share) => share.cpus), gpuOrder };
}

/**
 * Every GPU gets as many tasks as every other, and the first few in the order one more. Adding
 * the cheapest each time is optimal, since the cost of an assignment is a valuated matroid.
 */
function bestOrder(
  tree: DomainTree,
  shares: readonly Share[],
  gpus: readonly Domain[],
  tasks: number,
) {
  const evenPart = range(Math.floor(tasks / gpus.length)).flatMap(() => gpus);
  const favoured: number[] = [];
  const rest = range(gpus.length);
  while (favoured.length < tasks % gpus.length) {
    const settled = [...evenPart, ...favoured.map((gpu) => cyclic(gpus, gpu))];
    const choices = [...new Set(rest.map((gpu) => cyclic(gpus, gpu)))].map((domain) => {
      const targets = [...settled, domain];
      const dealt = dealShares(tree, shares, targets);
      return {
        domain,
        far: sum(dealt.map(({ cpus }, task) => distance(cyclic(targets, task), cpus))),
        crossings: sum(dealt.map(({ home }) => home.crossings)),
        company: settled.filter((other) => other === domain).length,
      };
    });
    choices.sort((a, b) => a.far - b.far || a.crossings - b.crossings || a.company - b.company);
    const best = rest.findIndex((gpu) => gpus[gpu] === choices[0]?.domain);
    favoured.push(...rest.splice(best, 1));
  }
  return [...favoured.sort((a, b) => a - b), ...rest];
}
