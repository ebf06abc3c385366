import { IdSet } from '../node/ids/id-set.ts';
import type { AbstractCpu, CpuSet, MachineCpu } from '../node/ids/ids.ts';
import { Problem } from '../base/problem.ts';
import type { Machine } from '../node/slurm/machine.ts';
import { onlineCpusOf } from '../node/slurm/translate.ts';
import { coresWithin, inLogicalOrder, numaNodesOf } from '../node/topology/topology.ts';
import { countsNumaNodes, formatEntry } from './spec.ts';
import type { Entry, ListPlacement, SpecNumbering } from './spec.ts';

/** What the numbers in a list count. `cpusOf` is undefined for a number outside the step. */
interface Vocabulary {
  readonly noun: string;
  readonly cpusOf: (number: number) => CpuSet | undefined;
}

/** The CPUs of every entry, also of those that no task will use: one bad entry refuses all. */
export function resolveList(
  machine: Machine,
  stepCpus: CpuSet,
  numbering: SpecNumbering,
  { kind, entries }: ListPlacement,
): CpuSet[] {
  const { noun, cpusOf } = countsNumaNodes(kind)
    ? numaVocabulary(machine, stepCpus, numbering)
    : cpuVocabulary(machine, stepCpus, numbering);

  const resolve = (entry: Entry) =>
    IdSet.union(
      entry.map((number) => {
        const cpus = cpusOf(number);
        if (cpus) return cpus;
        throw new Problem(
          'outside-allocation',
          `${kind} entry ${formatEntry(kind, entry)} names ${noun} ${number}, which is outside this step`,
        );
      }),
    );
  // `entry*count` repeats one object.
  const resolved = new Map([...new Set(entries)].map((entry) => [entry, resolve(entry)]));
  return entries.flatMap((entry) => resolved.get(entry) ?? []);
}

function cpuVocabulary(machine: Machine, stepCpus: CpuSet, numbering: SpecNumbering): Vocabulary {
  const single = (cpu: MachineCpu | undefined) =>
    cpu !== undefined && stepCpus.has(cpu) ? IdSet.of([cpu]) : undefined;
  switch (numbering) {
    case 'machine':
      return { noun: 'machine CPU', cpusOf: (number) => single(number as MachineCpu) };
    case 'abstract':
      return {
        noun: 'abstract CPU',
        cpusOf: (id) => single(cpuBehind(machine, id as AbstractCpu)),
      };
    case 'relative': {
      const ordered = inLogicalOrder(machine.topology, stepCpus);
      return { noun: 'relative CPU', cpusOf: (position) => single(ordered[position]) };
    }
    case 'relative_core': {
      const cores = coresWithin(machine.topology, stepCpus);
      return { noun: 'relative core', cpusOf: (position) => cores[position] };
    }
  }
}

function numaVocabulary(machine: Machine, stepCpus: CpuSet, numbering: SpecNumbering): Vocabulary {
  const nodes = numaNodesOf(machine.topology, stepCpus);
  const relative = numbering === 'relative';
  const nodeOf = (number: number) =>
    relative ? nodes[number] : nodes.find(({ id }) => id === number);
  return {
    noun: relative ? 'relative NUMA node' : 'NUMA node',
    cpusOf: (number) => nodeOf(number)?.cpus.intersect(stepCpus),
  };
}

/** Refuses an id that Slurm's broken map sends to an offline CPU, or to another id's CPU. */
function cpuBehind(machine: Machine, id: AbstractCpu): MachineCpu | undefined {
  if (id >= machine.numbering.abstractToMachine.length) return undefined;
  const cpus = onlineCpusOf(machine, IdSet.of([id]));
  const claimants = machine.numbering.toAbstract(cpus);
  if (claimants.size === 1) return cpus.ids[0];
  throw new Problem(
    'irregular-numbering',
    `abstract CPU ${id} cannot be honoured: Slurm's numbering of this node is irregular, ` +
      `and maps all of ${claimants} to machine CPU ${cpus}`,
  );
}
