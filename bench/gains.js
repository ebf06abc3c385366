// What a user gains on real cores by following the advice of a finding.
import { execFileSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { skip } from './report.js';
import { CPU, PROJECT } from './rig.js';

/** Long enough for either finding. */
const SECONDS = 30;
const CPUS = availableParallelism();

const CASES = {
  'pile-up': {
    mistake: `export OMP_NUM_THREADS=${CPUS} GOMP_CPU_AFFINITY=${CPU}`,
    workers: 1,
    advice: /unset .*/,
  },
  oversubscribed: {
    mistake: 'export OMP_NUM_THREADS=32',
    workers: CPUS,
    advice: /export \S+/,
  },
};

export async function gains([rig]) {
  if (!rig.cgroups || CPUS < 2) return skip('Gains', 'it takes root and two CPUs');
  const solver = rig.program('solver');
  execFileSync('cc', ['-O1', '-fopenmp', '-o', solver, join(PROJECT, 'scripts/solver.c')]);
  await rig.startDaemon();

  async function run(workers, ...lines) {
    const { join: enter, jobPath } = rig.cgroups.task({ job: 5 });
    const script = [enter, ...lines, `${solver} ${SECONDS} & `.repeat(workers), 'wait'].join('\n');
    const output = text(rig.start('/bin/sh', ['-c', script]).stdout);
    await delay((SECONDS - 1) * 1000);
    const { findings } = JSON.parse(await rig.fetch('/v1/findings'));
    const rates = (await output).trim().split('\n').map(parseFloat);
    await rig.cgroups.remove(jobPath);
    return { findings, rate: rates.reduce((sum, rate) => sum + rate) };
  }

  for (const [code, { mistake, workers, advice }] of Object.entries(CASES)) {
    const before = await run(workers, mistake);
    const finding = before.findings.find((one) => one.code === code);
    if (!finding) throw new Error(`the daemon did not find the ${code}`);
    const [fix] = advice.exec(finding.fix);
    const after = await run(workers, mistake, fix);
    if (after.findings.some((one) => one.code === code)) throw new Error(`${fix} did not help`);
    const rates = [before, after].map(({ rate }) => rate.toFixed(1)).join(' and then ');
    console.log(
      `${code}: ${rates} steps a second, ${(after.rate / before.rate).toFixed(2)}x, by ${fix}`,
    );
  }
}
