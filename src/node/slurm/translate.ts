import { IdSet } from '../ids/id-set.ts';
import type { AbstractCpu, CpuSet } from '../ids/ids.ts';
import { Problem } from '../../base/problem.ts';
import type { Machine } from './machine.ts';

export const ID_KINDS = ['abstract', 'core', 'machine', 'mask'] as const;
export type IdKind = (typeof ID_KINDS)[number];

/** Rewrites a set of ids in another numbering. An id without a counterpart is refused. */
export function translate(machine: Machine, from: IdKind, to: IdKind, value: string): string {
  const { numbering } = machine;
  const isSlurms = (kind: IdKind) => kind === 'abstract' || kind === 'core';
  const printSlurms = (ids: IdSet<AbstractCpu>) => {
    const cores = numbering.coresOf(ids);
    return String(to === 'core' ? cores : ids);
  };
  const printKernels = (cpus: CpuSet) => (to === 'mask' ? cpus.toMask() : String(cpus));

  if (isSlurms(from)) {
    const ids =
      from === 'core'
        ? numbering.threadsOf(nonEmpty(IdSet.parse(value)))
        : nonEmpty(IdSet.parse<AbstractCpu>(value));
    return isSlurms(to) ? printSlurms(ids) : printKernels(onlineCpusOf(machine, ids));
  }
  const cpus: CpuSet = nonEmpty(from === 'mask' ? IdSet.parseMask(value) : IdSet.parse(value));
  requireOnline(machine, cpus);
  return isSlurms(to) ? printSlurms(abstractIdsOf(machine, cpus)) : printKernels(cpus);
}

export function requireOnline({ topology }: Machine, cpus: CpuSet): void {
  const missing = cpus.without(topology.online);
  if (missing.isEmpty) return;
  throw new Problem('no-such-id', `no machine CPU ${missing}: online are ${topology.online}`);
}

export function onlineCpusOf({ numbering, topology }: Machine, ids: IdSet<AbstractCpu>): CpuSet {
  const cpus = numbering.toMachine(ids);
  const offline = cpus.without(topology.online);
  if (offline.isEmpty) return cpus;
  throw new Problem(
    'irregular-numbering',
    `Slurm's numbering of this node is irregular: it maps abstract CPU ` +
      `${numbering.toAbstract(offline).intersect(ids)} to machine CPU ${offline}, which is not online`,
  );
}

function abstractIdsOf({ numbering }: Machine, cpus: CpuSet): IdSet<AbstractCpu> {
  const ids = numbering.toAbstract(cpus);
  const unnumbered = cpus.without(numbering.toMachine(ids));
  if (unnumbered.isEmpty) return ids;
  throw new Problem('no-such-id', `Slurm has no id for machine CPU ${unnumbered} on this node`);
}

function nonEmpty<Id extends number>(ids: IdSet<Id>): IdSet<Id> {
  if (ids.isEmpty) {
    throw new Problem('bad-request', 'there is nothing to translate: the set is empty');
  }
  return ids;
}
