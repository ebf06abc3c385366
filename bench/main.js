// Usage: npm run bench [-- [--against REVISION] PART...]     docs/performance.md has the method.
import { availableParallelism, release } from 'node:os';
import { parseArgs } from 'node:util';
import { buildRevision } from '../scripts/build-revision.js';
import { audits, idle, soak } from './audits.js';
import { cluster } from './cluster.js';
import { fit } from './fit.js';
import { gains } from './gains.js';
import { gpus } from './gpus.js';
import { launches, startUp } from './launches.js';
import { noise } from './noise.js';
import { plans } from './plans.js';
import { heading, missed } from './report.js';
import { restart } from './restart.js';
import { PROJECT, Rig } from './rig.js';

/** These have goals, and run by default. */
const USUAL = { launches, noise, gpus, restart, fit };
const PARTS = { ...USUAL, 'start-up': startUp, plans, audits, gains, cluster, idle, soak };
const { values, positionals } = parseArgs({
  options: { against: { type: 'string' } },
  allowPositionals: true,
});
const { against } = values;
const wanted = positionals.length > 0 ? positionals : Object.keys(USUAL);
if (!wanted.every((name) => name in PARTS)) {
  throw new Error(`the parts are ${Object.keys(PARTS).join(', ')}`);
}
const builds = against === undefined ? [PROJECT] : [PROJECT, buildRevision(against)];

console.log(`${availableParallelism()} CPUs, Linux ${release()}, Node ${process.version}`);
if (against !== undefined) heading(against);
const rigs = [];
let closing = Promise.resolve();
/** The later ones may be watching the first one's cgroups. An interrupt may call this twice. */
function closeRigs() {
  for (const rig of rigs.splice(0).reverse()) closing = closing.then(() => rig.close());
  return closing;
}
process.once('SIGINT', () => closeRigs().finally(() => process.exit(130)));
for (const name of wanted) {
  try {
    for (const build of builds) rigs.push(new Rig(build));
    await PARTS[name]([...rigs]);
  } finally {
    await closeRigs();
  }
}
if (missed.length > 0) {
  console.log(`Missed: ${missed.join('; ')}`);
  process.exitCode = 1;
}
