import { isAlive } from '../linux/procfs.ts';
import type { SlurmCgroups } from '../linux/slurm-cgroups.ts';
import type { Log } from '../log.ts';
import { messageOf } from '../problem.ts';
import { applyIntent } from './apply.ts';
import type { Intents } from './intents.ts';

/** At start-up: drops the intents of tasks that are gone, and finishes those that were cut short. */
export async function recoverIntents(intents: Intents, cgroups: SlurmCgroups, log: Log) {
  const stale: number[] = [];
  for (const [key, intent] of [...intents.entries]) {
    const { pid, job } = intent;
    if (!isAlive(intent) || cgroups.locate(pid)?.cpusetPath !== intent.cgroup) {
      stale.push(pid);
      intents.delete(key);
    } else if (!intent.applied) {
      try {
        await applyIntent(cgroups.cpusets, intent, true);
        intents.set(key, { ...intent, applied: true });
        log.info({ job, pid }, 'completed an interrupted binding');
      } catch (error) {
        intents.delete(key);
        log.warn({ job, pid, cause: messageOf(error) }, 'cannot complete an interrupted binding');
      }
    }
  }
  if (stale.length > 0) log.info({ pids: stale }, 'intents set aside: task gone or pid reused');
}
