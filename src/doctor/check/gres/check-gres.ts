import type { ConfFault, Subject } from '../conf-fault.ts';
import { checkCores } from './check-cores.ts';
import { checkCount, checkGresTypes } from './check-count.ts';
import { checkFiles } from './check-files.ts';
import { checkLinks } from './check-links.ts';
import { checkLost } from './check-lost.ts';
import { checkRecords } from './check-records.ts';
import { checkShares } from './check-shares.ts';
import { gresInForce, takeInventory } from './inventory.ts';

/** Counts and links mean nothing until slurmd can read the lines and finds their files. */
export function checkGres(subject: Subject): ConfFault[] {
  const gres = gresInForce(subject.slurm);
  if (!gres) return [];
  const inventory = takeInventory(subject, gres);
  const fatal = [...checkRecords(subject, inventory), checkFiles(subject, inventory) ?? []].flat();
  const count = fatal.length === 0 ? checkCount(subject, inventory) : undefined;
  const isSettled = fatal.length === 0 && count?.severity !== 'error';
  return [
    ...fatal,
    count ?? [],
    checkLost(subject, inventory) ?? [],
    checkGresTypes(subject) ?? [],
    ...checkCores(subject, inventory),
    ...(isSettled ? [...checkLinks(inventory), ...checkShares(subject, inventory)] : []),
  ].flat();
}
