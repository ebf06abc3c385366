// Usage: npm run bench [-- PART...]     docs/performance.md has the method.
import { availableParallelism, release } from 'node:os';
import { audits, idle, soak } from './audits.js';
import { launches, startUp } from './launches.js';
import { Rig } from './rig.js';

const PARTS = { launches, 'start-up': startUp, audits, idle, soak };
const wanted = process.argv.length > 2 ? process.argv.slice(2) : ['launches', 'start-up', 'audits'];
if (!wanted.every((name) => name in PARTS)) {
  throw new Error(`the parts are ${Object.keys(PARTS).join(', ')}`);
}

console.log(`${availableParallelism()} CPUs, Linux ${release()}, Node ${process.version}`);
const rig = new Rig();
process.once('SIGINT', () => rig.close().finally(() => process.exit(130)));
try {
  for (const name of wanted) await PARTS[name](rig);
} finally {
  await rig.close();
}
