// How the time of an `auto` plan grows with the node.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { buildSync } from 'esbuild';
import { compare } from './report.js';
import { median } from './rig.js';

const ENTRY = `
  export { plan } from './src/planner/plan.ts';
  export { reportPlan } from './src/audit/report/plan-report.ts';
  export { withGpusOn } from './test/planner/gpu-machines.js';`;

const SMALL = { shape: '2x192x2', numa: 4, l3: 12, gpus: 16, tasks: 383 };
const LARGE = { shape: '16x256x2', numa: 4, l3: 16, gpus: 64, tasks: 4095 };

/** Only this build is measured, as the first release took half a minute for the large plan. */
export async function plans([rig]) {
  const outfile = join(rig.folder, 'plans.mjs');
  const stdin = { contents: ENTRY, resolveDir: rig.build };
  buildSync({ stdin, bundle: true, format: 'esm', platform: 'node', outfile });
  const { plan, reportPlan, withGpusOn } = await import(pathToFileURL(outfile));

  const [small, large] = [SMALL, LARGE].map(({ shape, gpus, tasks, ...options }) => {
    const nodes = parseInt(shape) * options.numa;
    const homes = Array.from({ length: gpus }, (_, gpu) => Math.floor((gpu * nodes) / gpus));
    const node = withGpusOn(shape, homes, { order: 'split', ...options });
    const cpus = node.topology.online;
    const request = { cpus: String(cpus), tasks, gpus: [...homes.keys()].join(), bind: 'auto' };
    return {
      plan: () => plan(node, { cpus, tasks, gpus: node.devices.gpus }, 'auto'),
      report: () => reportPlan(node, request),
    };
  });
  const rows = {
    plan: 'An auto plan, 4,095 tasks on 8,192 CPUs',
    report: 'The same with its report',
  };
  for (const [work, name] of Object.entries(rows)) {
    const turns = Array.from({ length: 41 }, () => [timeOf(large[work]), timeOf(small[work])]);
    const [ofLarge, ofSmall] = [0, 1].map((side) => [median(turns.map((turn) => turn[side]))]);
    compare(name, ofLarge, '383 tasks on 768 CPUs', ofSmall);
  }
}

function timeOf(work) {
  const start = performance.now();
  work();
  return performance.now() - start;
}
