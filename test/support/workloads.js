// Programs for tasks to run, and ways to wait for the audit to judge them.
import { setTimeout as delay } from 'node:timers/promises';

export const FAST_AUDITS = 'audit.interval = 0.1\naudit.pile_up_after = 0.5\n';

export const SPIN = `sh -c 'while :; do :; done'`;
export const THREADED = `${process.execPath} -e 'setInterval(() => {}, 1e6)'`;

/** Busy children that end with their parent. */
export const spinners = (count) =>
  `sh -c 'for _ in $(seq ${count}); do (while kill -0 $$; do :; done) & done; wait'`;

export const findingsOf = async (daemon) => (await daemon.get('/v1/findings')).findings;

/** Resolves once `count` more audits have run. */
export async function audits(daemon, count) {
  const done = async () =>
    Number(/^affinityd_audits_total (\d+)/m.exec(await daemon.get('/metrics'))[1]);
  for (const goal = (await done()) + count; (await done()) < goal;) await delay(50);
}
