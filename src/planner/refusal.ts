import { range } from '../base/collections.ts';
import { formatRuns } from '../node/ids/id-set.ts';
import { Problem, unlessProblem } from '../base/problem.ts';
import type { Machine } from '../node/slurm/machine.ts';
import { coresWithin, numaIdsOf } from '../node/topology/topology.ts';
import { resolveList } from './lists.ts';
import {
  countsNumaNodes,
  formatSpec,
  isList,
  Typo,
  type Spec,
  type SpecNumbering,
} from './spec.ts';
import type { Step } from './placement/step.ts';

const PLAIN: Spec = { placement: undefined, numbering: 'machine', hold: 'fence', flags: new Set() };

/** Runs `work`, adding to a refusal the step's CPUs in each numbering and a spec that works. */
export function withAdvice<T>(
  machine: Machine,
  step: Step,
  spec: Spec | undefined,
  work: () => T,
): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof Problem) || error instanceof Typo) throw error;
    const lines = [
      `${error.message}.`,
      describeStep(machine, step),
      suggest(machine, step, spec ?? PLAIN),
    ];
    throw new Problem(error.code, lines.join('\n'));
  }
}

function describeStep({ topology, numbering }: Machine, { cpus, cpusUnknown }: Step): string {
  const positions = (length: number) => formatRuns(range(length));
  const forms = [`machine ${cpus}`, `abstract ${numbering.toAbstract(cpus).toString() || 'none'}`];
  if (!cpusUnknown) {
    forms.push(`relative ${positions(cpus.size)}`);
    forms.push(`relative_core ${positions(coresWithin(topology, cpus).length)}`);
  }
  const subject = cpusUnknown
    ? "Slurm set no cpuset for this step, so a request may only narrow the task's present CPUs"
    : "The step's CPUs here";
  return `${subject}: ${forms.join('; ')} (NUMA node ${numaIdsOf(topology, cpus)}).`;
}

function suggest(machine: Machine, step: Step, spec: Spec): string {
  const { placement } = spec;
  const countsNodes = placement !== undefined && countsNumaNodes(placement.kind);
  if (isList(placement)) {
    // We never guess a numbering, but we can say in which one the same list is valid.
    const candidates: SpecNumbering[] = countsNodes ? ['machine'] : ['abstract', 'machine'];
    if (!step.cpusUnknown) candidates.push('relative');
    const numbering = candidates.find((candidate) =>
      unlessProblem(() => resolveList(machine, step.cpus, candidate, placement)),
    );
    if (numbering) {
      return `If you meant ${numbering} ids, use: ${formatSpec({ ...spec, numbering })}`;
    }
  }
  const ids = countsNodes ? numaIdsOf(machine.topology, step.cpus).ids : step.cpus.ids;
  const numbers = (step.cpusUnknown ? ids : range(ids.length)).slice(0, step.tasks);
  const example: Spec = {
    ...spec,
    numbering: step.cpusUnknown ? 'machine' : 'relative',
    placement: { kind: countsNodes ? 'map_ldom' : 'map_cpu', entries: numbers.map((n) => [n]) },
  };
  return `This would work: ${formatSpec(example)}`;
}
