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

function digestOf({ abstractToMachine, geometry }: Numbering): string {
  const text = `${geometry.threadsPerCore} ${abstractToMachine.join()}`;
  return createHash('sha256').update(text).digest('hex');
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
  const digest = digestOf(new Numbering(topology, site));
  const known = store.entries.get('node');
  if (known?.digest === digest) return undefined;
  // Most edits are to partitions and the like. With nothing to compare, as after an upgrade, a file
  // that takes the hardware as it is must not cost the node's jobs their abstract ids.
  const hardware = { version: site.version, parameters: new Set<string>() };
  if (!wasEditedSince || (!known && digest === digestOf(new Numbering(topology, hardware)))) {
    store.set('node', { digest });
    return undefined;
  }
  const change = known ? 'numbers the CPUs differently' : 'has changed';
  return `slurm.conf ${change} since slurmd started; restart slurmd`;
}
