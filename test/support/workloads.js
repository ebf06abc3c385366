// Programs for tasks to run, and ways to wait for the audit to judge them.
import { once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { A, CTL, start } from './programs.js';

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

export const HOSTILE_NAME = `<b>'"\x1b[1m\n&`;

/** Starts a bound task with that name, outside any cgroup, and gives the id of its run. */
export async function startHostileTask(daemon) {
  const task = ['sh', '-c', 'printf %s "$0" >/proc/$$/comm; echo named; read -r _', HOSTILE_NAME];
  const run = start(
    process.execPath,
    [CTL, 'run', '-n', 1, '--bind', `map_cpu:${A}`, ...task],
    daemon,
  );
  await once(run.stdout, 'data');
  const name = async () => (await daemon.get(`/v1/jobs/run-${run.pid}`)).steps[0].tasks[0].name;
  while (!(await name()).startsWith('<')) await delay(100);
  return `run-${run.pid}`;
}
