/** Makes a fault's edits, and those that they call for in turn. */
import { Draft, type Edit, type LineChange } from '../../node/slurm/conf-draft.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { Numbering } from '../../node/slurm/numbering.ts';
import { MAX_GPUS } from '../../node/topology/devices.ts';
import { checkNodeLine } from './check-node-line.ts';
import type { ConfFault, Subject } from './conf-fault.ts';
import { checkGres } from './gres/check-gres.ts';

/** Each edit ends a fault, and a node has a few for each GPU at the most. */
const MAX_EDITS = 4 * MAX_GPUS;

export interface Step {
  readonly reason: string;
  readonly changes: readonly LineChange[];
}

export function subjectOf(machine: Machine, nodes?: string): Subject {
  return { ...machine, draft: new Draft(machine.slurm, nodes) };
}

/** Those that depend on the node's hardware or on its own lines. */
export function faultsOfNode(subject: Subject): ConfFault[] {
  return [...checkNodeLine(subject), ...checkGres(subject)];
}

export function edited(subject: Subject, edits: readonly Edit[]): Subject {
  const draft = subject.draft.with(edits);
  const { slurm } = draft;
  return { ...subject, draft, slurm, numbering: new Numbering(subject.topology, slurm) };
}

/** Mends one fault at a time, since each edit changes what the next must be. */
export function mend(start: Subject, faultsOf: (subject: Subject) => readonly ConfFault[]) {
  const steps: Step[] = [];
  const tried = new Set<string>();
  let subject = start;
  while (steps.length < MAX_EDITS) {
    const fault = faultsOf(subject).find(
      (one) => one.edits.length > 0 && !one.mayBeMeant && !tried.has(identityOf(one)),
    );
    if (!fault) break;
    tried.add(identityOf(fault));
    const next = edited(subject, fault.edits);
    steps.push({ reason: fault.message, changes: next.draft.changesSince(subject.draft) });
    subject = next;
  }
  return { subject, steps };
}

export function identityOf({ file, line, message }: ConfFault): string {
  return `${file ?? ''}:${line ?? ''} ${message}`;
}
