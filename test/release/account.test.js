// The account against a known truth, on the real kernel. Nothing else may run on the machine.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { parseStat } from '../../src/node/linux/cpu-time.ts';
import { dice } from '../differential/dice.js';
import { CAN_MAKE_CPUSETS } from '../support/cgroups.js';
import {
  buildPhases,
  drawPhases,
  expectAccount,
  truthOf,
  wordsOf,
} from '../support/drawn-phases.js';
import { A, B, BOTH, execute, start } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { slurmLikeNode } from '../support/slurm-like-node.js';
import { findingsOf, SPIN } from '../support/workloads.js';

const JOBS = Number(process.env.ACCOUNT_JOBS ?? 24);

/** The CPU time of this process's children that have ended, as wait(2) told it. */
function reapedSeconds() {
  const { cpuSeconds, ownCpuSeconds } = parseStat(readFileSync('/proc/self/stat', 'utf8'));
  return cpuSeconds - ownCpuSeconds;
}

describe.runIf(CAN_MAKE_CPUSETS && B)('on two real CPUs', () => {
  test.each(range(JOBS))('the job drawn from seed %i', async (seed) => {
    const node = await slurmLikeNode('audit.interval = 0.2\naudit.pile_up_after = 1');
    const folder = scratch();
    const [program, pidFile] = [buildPhases(folder), join(folder, 'pid')];
    // Up to one audit at the job's end, and one at each edge of a suspension, cannot be placed.
    const phases = drawPhases(dice(seed), 3, 3.2, seed === 0 ? ['busy'] : undefined);
    const reapedBefore = reapedSeconds();
    const outside = execute(program, ['outside', pidFile, ...wordsOf(phases)]);
    const command = [program, 'job', pidFile, ...wordsOf(phases)].join(' ');
    const { jobPath, child } = await node.launch({ step: 'batch', jobCpus: BOTH, command });
    await once(child, 'exit');
    const outsidersSeconds = Number((await outside).stdout);
    const used = reapedSeconds() - reapedBefore - outsidersSeconds;
    await node.cgroups.remove(jobPath);
    await delay(500);
    const { usage, findings } = await node.daemon.get('/v1/jobs/1');
    // The daemon and this test are outsiders too, so all that the job did not get was taken.
    const truth = truthOf(phases, 2, truthOf(phases, 2, 0).usedCpuSeconds - used);
    const error = expectAccount(usage, truth, phases);
    console.log(`largest error: ${(100 * error).toFixed(1)}% of the time held`);
    const isPiled = phases.some(({ kind }) => kind === 'piled');
    expect(findings.map(({ code }) => code)).toEqual(isPiled ? ['pile-up'] : []);
  });

  test('where no cgroup counts, a crash and workers that nobody waits for lose nothing', async () => {
    const node = await slurmLikeNode('audit.interval = 0.2');
    const program = buildPhases(scratch());
    const orphan = `(${program} job /dev/null serial:0.15 &); sleep 0.15`;
    const command = `sh -c '${program} job /dev/null serial:2; for _ in $(seq 40); do ${orphan}; done; exec sleep 60'`;
    await node.launch({ step: 'batch', jobCpus: BOTH, command });
    await delay(2500);
    await node.crashAndRestart();
    await delay(6500);
    const { usedCpuSeconds, unknownCpuSeconds } = (await node.daemon.get('/v1/jobs/1')).usage;
    expect(usedCpuSeconds).toBeGreaterThan(6);
    expect(usedCpuSeconds).toBeLessThan(8.8);
    expect(usedCpuSeconds + unknownCpuSeconds).toBeGreaterThan(7.2);
  });

  test('an outsider is named and priced, and the printed fix ends the finding', async () => {
    const node = await slurmLikeNode('audit.interval = 0.5\naudit.interference_after = 6');
    await node.launch({ step: 'batch', jobCpus: A, command: SPIN });
    await delay(1000);
    const folder = scratch();
    const outsider = start('taskset', ['-c', A, 'sh', '-c', 'while :; do :; done'], {
      cwd: folder,
    });
    const ran = async () =>
      parseInt((await execute('cat', [`/proc/${outsider.pid}/schedstat`])).stdout) / 1e9;
    await delay(7000);
    const [finding] = await findingsOf(node.daemon);
    expect(finding).toMatchObject({
      code: 'interference',
      details: { pid: outsider.pid, user: 'root' },
    });
    const took = await ran();
    await execute('sh', ['-c', /^taskset .*/m.exec(finding.fix)[0]]);
    await delay(3000);
    expect(await findingsOf(node.daemon)).toEqual([]);
    const { usage } = await node.daemon.get('/v1/jobs/1');
    expect(Math.abs(usage.takenCpuSeconds / took - 1)).toBeLessThan(0.1);
    expect(usage.lostCpuSeconds).toBeLessThan(0.2);
  });
});
