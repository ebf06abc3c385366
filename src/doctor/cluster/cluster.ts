/** Joins what `check` says of each node into one answer for the cluster. */
import { cyclic, groupBy } from '../../base/collections.ts';
import type { Finding } from '../../base/finding.ts';
import { compressHosts } from '../../node/slurm/hostlist.ts';
import type { Diagnosis } from '../check/check.ts';
import { groupByMemory } from '../check/hardware-profile.ts';
import { describeMemoryFault } from '../check/memory-fault.ts';
import type { NotChecked } from '../gaps.ts';
import { checkSiblings, type SharedFinding, type Sibling } from '../check/siblings.ts';

export interface NodeVerdict extends Sibling {
  /** Where its line is in slurm.conf. */
  readonly where: string;
  readonly diagnoses: readonly Diagnosis[];
  readonly notChecked: readonly NotChecked[];
}

export interface NotCheckedNodes extends NotChecked {
  /** A host list. */
  readonly nodes?: string | undefined;
}

/** One fault of several nodes. `finding` is as the first of them has it. */
export interface Fault extends SharedFinding {
  /** Its message, made true of them all. */
  readonly message: string;
}

/** A fix names its node, so it plays no part in whether two findings are the same. */
export function identityOf({ code, severity, file, line, message }: Finding): string {
  return JSON.stringify([code, severity, file, line, message]);
}

export function faultsOf(verdicts: readonly NodeVerdict[]): Fault[] {
  const cases = verdicts.flatMap(({ name, diagnoses }) =>
    diagnoses.map((one) => ({ name, ...one })),
  );
  // No two nodes have just the same memory, so a message that states it would never be shared.
  const alike = groupBy(cases, ({ finding, memory }) =>
    identityOf(
      memory ? { ...finding, message: describeMemoryFault({ ...memory, nodeMiB: 0 }) } : finding,
    ),
  );
  return [...alike.values()]
    .flatMap((some) => groupByMemory(some, ({ memory }) => memory?.nodeMiB ?? 0))
    .map((group) => {
      const { finding, memory } = cyclic(group, 0);
      return {
        finding,
        message: memory
          ? describeMemoryFault(memory, group.at(-1)?.memory?.nodeMiB)
          : finding.message,
        nodes: [...new Set(group.map(({ name }) => name))],
      };
    });
}

export function oddNodesOf(verdicts: readonly NodeVerdict[]): SharedFinding[] {
  return [...byLine(verdicts)].flatMap(([where, siblings]) => checkSiblings(where, siblings));
}

/** What was left open on the nodes that were checked. `nodes` is absent where that is all of them. */
export function notCheckedOf(verdicts: readonly NodeVerdict[]): NotCheckedNodes[] {
  const alone = [...byLine(verdicts).values()].filter(({ length }) => length === 1).flat();
  const cases = [
    ...verdicts.flatMap(({ name, notChecked }) => notChecked.map((one) => ({ name, ...one }))),
    ...alone.map(({ name }) => ({
      name,
      what: 'Differences between nodes',
      why: 'no other node of the same line was checked',
    })),
  ];
  return [...groupBy(cases, ({ what, why }) => `${what}\0${why}`).values()].map((group) => {
    const { what, why } = cyclic(group, 0);
    const names = group.map(({ name }) => name);
    return {
      what,
      why,
      nodes: names.length === verdicts.length ? undefined : compressHosts(names),
    };
  });
}

function byLine(verdicts: readonly NodeVerdict[]): Map<string, NodeVerdict[]> {
  return groupBy(verdicts, ({ where }) => where);
}
