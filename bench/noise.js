// When the daemon runs beside a settled job, and what that would cost a job on a thousand nodes.
import { execFile } from 'node:child_process';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { SETTLE_MS, TASKS } from './audits.js';
import { ratio, skip, state } from './report.js';
import { together } from './rig.js';

/** After this long, all of the daemon's periodic work repeats. */
const CYCLE_MS = 30_000;
const WINDOW_MS = 2 * CYCLE_MS;
const STARTS_PER_SECOND = 20;
const PROMPT_MS = 100;
const [NODES, STEP_MS] = [1000, 10];
/** How far NTP lets a node's clock stray, either way. */
const SKEW_MS = 1;

/** For each millisecond of the wall clock, modulo the window, the share of it that the daemon ran. */
async function trace(rig) {
  const args = [rig.daemon.pid, WINDOW_MS / 1000];
  const { stdout } = await promisify(execFile)(rig.program('busy'), args, { maxBuffer: 2 ** 26 });
  const busy = new Float64Array(WINDOW_MS);
  for (const [, ms, nanoseconds] of stdout.matchAll(/(\d+) (\d+)/g)) {
    // The kernel adds a run to the count only at its end or at a tick, so it is spread backwards.
    for (let [at, left] = [ms % WINDOW_MS, nanoseconds / 1e6]; left > 0;) {
      const share = Math.min(left, 1 - busy[at]);
      busy[at] += share;
      left -= share;
      at = (at + WINDOW_MS - 1) % WINDOW_MS;
    }
  }
  return busy;
}

const total = (busy) => busy.reduce((sum, share) => sum + share);
const lateShare = (busy) => total(busy.filter((_, ms) => ms % 1000 >= PROMPT_MS)) / total(busy);

/**
 * Each node replays the trace, and its task stands still whenever the daemon runs. A daemon that
 * keeps to the wall clock does so on every node. Any other has a phase of its own on each.
 */
function slowdown(busy) {
  let seed = 1;
  const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  const isOnBeat = lateShare(busy) <= 0.1;
  const shifts = Array.from({ length: NODES }, () =>
    isOnBeat
      ? CYCLE_MS * Math.ceil((random() * WINDOW_MS) / CYCLE_MS) + SKEW_MS * (2 * random() - 1)
      : random() * WINDOW_MS,
  );
  const stepFrom = (start) => {
    let [at, left] = [start, STEP_MS];
    while (left > 1e-9) {
      const speed = 1 - busy[Math.floor(at) % WINDOW_MS];
      const span = Math.min(Math.floor(at) + 1 - at, left / speed);
      at += span;
      left -= span * speed;
    }
    return at - start;
  };
  let [now, steps] = [0, 0];
  for (; now < WINDOW_MS; steps++) now += Math.max(...shifts.map((by) => stepFrom(now + by)));
  return now / (steps * STEP_MS);
}

export async function noise(rigs) {
  const [first] = rigs;
  if (!first.cgroups) return skip('Noise', 'making cgroups takes root');
  for (const rig of rigs) rig.cgroups = first.cgroups;
  await together(rigs, (rig) => rig.startDaemon());
  await first.startJob(2, TASKS, 8, rigs);
  // As a real node's monitoring, health checks and other jobs do.
  first.start(first.program('starts'), [STARTS_PER_SECOND]);
  await delay(SETTLE_MS);
  const traces = await together(rigs, trace);
  const percent = traces.map((busy) => (100 * total(busy)) / WINDOW_MS);
  state('Share of one core over a settled job', percent, '%');
  if (rigs.length > 1) ratio('  that share beside the other build', percent[0] / percent[1], 1);
  const late = traces.map((busy) => 100 * lateShare(busy));
  state('Share of it over 100 ms after a second', late, '%', 10);
  for (const [index, busy] of traces.entries()) {
    if (index === 0) ratio('A job of 1,000 nodes, beside no daemon', slowdown(busy));
    else ratio('  the same under the other build', slowdown(busy));
  }
  const memory = rigs.map((rig) => rig.usage().residentMiB);
  state('Resident memory with 256 tasks', memory, 'MiB', 96);
}
