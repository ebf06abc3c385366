// What each mistake of test/apps costs, and how much of that the printed fix wins back.
import { readFileSync } from 'node:fs';
import { follow } from '../test/apps/follow.js';
import { HEALTHY } from '../test/apps/healthy.js';
import { isInstalled, Jobs, settingsFor } from '../test/apps/jobs.js';
import { MISTAKES } from '../test/apps/mistakes.js';
import { missed, skip } from './report.js';
import { CPU, median } from './rig.js';

/** GAINS is a pattern for the names of the mistakes to run. */
const { GAINS = '', ROUNDS = 3 } = process.env;
/** A mistake that leaves more of the speed than this is only named. */
const HARMLESS = 0.8;
const GOAL = 0.9;

export async function gains([rig]) {
  const hasNext = new RegExp(`Cpus_allowed_list:\t${CPU}-`).test(
    readFileSync('/proc/self/status', 'utf8'),
  );
  if (!rig.cgroups || !hasNext) return skip('Gains', 'it takes root and two neighbouring CPUs');
  const jobs = new Jobs([CPU, String(Number(CPU) + 1)]);
  const get = async (path) => JSON.parse(await rig.fetch(path));
  async function run(job) {
    const outcome = await jobs.run({ cgroups: rig.cgroups, socket: rig.socket, get }, job);
    if (outcome.result !== job.result) throw new Error(`a job failed:\n${outcome.output}`);
    return outcome;
  }
  try {
    for (const job of MISTAKES.filter(({ name, byHand }) => byHand && name.match(GAINS))) {
      if (isInstalled(job)) {
        await rig.startDaemon(settingsFor(job));
        console.log(await measure(job, run));
      } else skip(job.name, 'test/apps/install has not installed its program');
    }
  } finally {
    jobs.close();
  }
}

/** The three versions of the job take turns, so that all meet the same noise. */
async function measure(job, run) {
  const byHand = HEALTHY.find(({ name }) => name === job.byHand);
  const rounds = [];
  while (rounds.length < ROUNDS) {
    const { rate, findings } = await run(job);
    if (findings.length === 0) throw new Error(`the daemon found nothing in "${job.name}"`);
    const fixed = await run(follow(job, findings[0].fix));
    const best = await run(byHand);
    rounds.push([rate / best.rate, fixed.rate / best.rate]);
  }
  const [before, after] = [0, 1].map((at) => median(rounds.map((round) => round[at])));
  const percent = (share) => `${Math.round(100 * share)}%`.padStart(5);
  const name = job.name.padEnd(72);
  if (before > HARMLESS) return `${name} ${percent(before)} of the speed by hand`;
  if (after < GOAL) missed.push(job.name);
  const verdict = `goal ${percent(GOAL).trim()}${after >= GOAL ? '' : ', MISSED'}`;
  return `${name} ${percent(before)} of the speed by hand, ${percent(after)} after our fix  ${verdict}`;
}
