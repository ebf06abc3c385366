import { createHash } from 'node:crypto';
import { Type, type Static } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import type { Store } from '../../base/journal.ts';
import { Numbering, type SlurmView } from '../slurm/numbering.ts';
import type { Topology } from '../topology/topology.ts';

const InForce = Type.Object({ digest: Type.String() });

/** The numbering that slurm.conf gave when it was last known to be the one that slurmd had read. */
export type NumberingInForce = Static<typeof InForce>;

export function reviveNumbering(stored: unknown): NumberingInForce {
  Value.Assert(InForce, stored);
  return stored;
}

/**
 * slurmd numbers the CPUs when it starts, and an edit of slurm.conf does not reach it before its
 * next start. Says why the file's numbering cannot be taken for slurmd's, if it cannot.
 */
export function doubtAboutNumbering(
  topology: Topology,
  site: SlurmView,
  wasEditedSince: boolean,
  store: Store<NumberingInForce>,
): string | undefined {
  const { abstractToMachine, geometry } = new Numbering(topology, site);
  const text = `${geometry.threadsPerCore} ${abstractToMachine.join()}`;
  const digest = createHash('sha256').update(text).digest('hex');
  const known = store.entries.get('node');
  if (known?.digest === digest) return undefined;
  if (!wasEditedSince) {
    store.set('node', { digest });
    return undefined;
  }
  const change = known ? 'numbers the CPUs differently' : 'has changed';
  return `slurm.conf ${change} since slurmd started; restart slurmd`;
}
