import type { Finding, FindingCode, Severity } from '../../base/finding.ts';
import type { Draft, Edit } from '../../node/slurm/conf-draft.ts';
import { placeOf } from '../../node/slurm/conf-edit.ts';
import type { Machine } from '../../node/slurm/machine.ts';

export const INVALID = 'Slurm marks the node invalid.';
export const FATAL = 'slurmd does not start.';

/** A node, with Slurm's files as they stand after the edits so far. */
export interface Subject extends Machine {
  readonly draft: Draft;
}

/** Hardware that the node line promises and the node lacks, so that it should take no jobs. */
export interface Shortfall {
  readonly unit: 'CPUs' | 'MiB' | 'GPUs';
  readonly has: number;
  readonly needs: number;
}

/** A node line whose RealMemory is too high or missing. */
export interface MemoryFault {
  readonly nodeMiB: number;
  readonly configuredMiB: number | undefined;
  readonly nodeInvalid: boolean;
}

/** A finding about Slurm's files. `check` prints its edits as the fix, and `conf` makes them. */
export interface ConfFault extends Omit<Finding, 'fix'> {
  readonly edits: readonly Edit[];
  /** Printed before the edits. Where there are none, it is the command that mends the node. */
  readonly advice?: string | undefined;
  /** A site may want it so, and `conf` leaves it. */
  readonly mayBeMeant?: boolean;
  readonly shortfall?: Shortfall | undefined;
  readonly memory?: MemoryFault;
}

interface Parts extends Partial<Omit<ConfFault, 'code' | 'severity'>> {
  readonly message: string;
  /** Whether Slurm will not bring the node up. */
  readonly nodeInvalid: boolean;
  readonly severity?: Severity;
}

export function faultAt(line: { where: string }, code: FindingCode, parts: Parts): ConfFault {
  const { nodeInvalid, severity = nodeInvalid ? 'error' : 'warning', details, ...rest } = parts;
  const place = placeOf(line);
  return { code, severity, ...place, edits: [], ...rest, details: { ...details, nodeInvalid } };
}

/** One node's hardware cannot show whether it or its line is wrong. */
export function adviceIfShared({ draft, slurm }: Subject): string | undefined {
  if (!slurm.nodeLine || draft.othersOn(slurm.nodeLine).length === 0) return undefined;
  return `# The line is shared: mend ${draft.nodes ?? 'the node'}, or else configure it apart from the others.`;
}
