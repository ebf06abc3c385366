/** Who, if anyone, has asked for a process that uses a GPU to be placed. */
import type { TaskIntent } from '../../jobs/state/task-intent.ts';
import { isAlive, readStatus, runsAs } from '../../node/linux/procfs.ts';
import type { SlowReads } from '../../node/linux/slow-reads.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import { isToldToBind } from '../../node/slurm/rank.ts';
import { TaskEnvironment, type Environment } from '../../node/slurm/task-environment.ts';
import type { ChosenSpec } from '../../planner/intent.ts';
import { parseSpec } from '../../planner/spec.ts';
import { chooseRankSpec } from '../decide/ranks.ts';
import type { SitePolicy } from '../decide/site-policy.ts';
import type { Intents } from '../hold/intents.ts';

const MAX_DEPTH = 32;

/** A process's line of descent, within its step and its user. */
export interface Descent {
  /** Its own comes first. They end with that of `holder`. */
  readonly pids: readonly number[];
  /** The nearest intent at or above it. */
  readonly holder: TaskIntent | undefined;
}

export function descentOf(
  cgroups: SlurmCgroups,
  intents: Pick<Intents, 'get'>,
  { pid, uid, step }: { readonly pid: number; readonly uid: number; readonly step: string },
): Descent {
  const { kernel } = cgroups;
  const pids: number[] = [];
  for (let status = readStatus(kernel, pid); status && pids.length < MAX_DEPTH;) {
    if (!runsAs(status, uid) || cgroups.locate(status.pid)?.step?.path !== step) break;
    pids.push(status.pid);
    const holder = intents.get(status.pid);
    if (holder?.step === step && isAlive(kernel, holder)) return { pids, holder };
    status = readStatus(kernel, status.parent);
  }
  return { pids, holder: undefined };
}

/** The same choice as for a rank, but only `auto` can place a process that has no number. */
export async function requestFor(
  slowReads: SlowReads,
  uid: number,
  { pids, holder }: Descent,
  policy: SitePolicy,
): Promise<ChosenSpec | undefined> {
  const variables = await inheritedVariables(slowReads, uid, pids);
  // It may have said `off`, for all we know.
  if (!variables && holder?.ranks?.by !== 'user') return undefined;
  const environment = new TaskEnvironment(variables ?? {});
  const choice = chooseRankSpec({ environment, isWrapped: false, enclosing: holder, policy });
  if (!choice || parseSpec(choice.spec).placement?.kind !== 'auto') return undefined;
  if (choice.by === 'user') return choice;

  if (environment.dependsOnSlurmsBinding) return undefined;
  if (!holder && environment.askedOfSlurm !== 'nothing') return undefined;
  for (const pid of pids) {
    const words = (await slowReads.read(uid, pid, 'cmdline')).split('\0', 1024);
    if (isToldToBind(environment.variables, words)) return undefined;
  }
  return choice;
}

/** Ray's and vLLM's workers set their titles, which wipes their own. */
async function inheritedVariables(
  slowReads: SlowReads,
  uid: number,
  pids: readonly number[],
): Promise<Environment | undefined> {
  for (const pid of pids) {
    const variables = await slowReads.variables(uid, pid);
    if (Object.keys(variables ?? {}).some((name) => name.startsWith('SLURM_'))) return variables;
  }
  return undefined;
}
