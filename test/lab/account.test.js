import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { dice } from '../differential/dice.js';
import {
  buildPhases,
  drawPhases,
  expectAccount,
  truthOf,
  wordsOf,
} from '../support/drawn-phases.js';
import { as, UNDISTURBED, useGuest } from './guest.js';
import { RELEASES } from './targets.js';

const JOBS = Number(process.env.LAB_ACCOUNT_JOBS ?? 2);

// Abstract 0-7 are machine 0,2,4,6,1,3,5,7.
describe.each(RELEASES)("Slurm $name: a job's account on 2 x 4 x 1", (target) => {
  const guest = useGuest(target, { shape: '2x4x1', setUp: `rm ${UNDISTURBED}` });
  const submit = (options, command) =>
    as('alice', `sbatch --parsable -t9 --mem=100 -o /dev/null ${options} --wrap 'exec ${command}'`);
  beforeAll(async () => {
    buildPhases(guest.share);
    await guest.run('install /lab/phases /usr/local/bin/');
  });
  afterEach(() => guest.cancelJobs());

  test('a service on a CPU of a job is named, and the printed fix ends that', async () => {
    await guest.configure('audit.interference_after = 15');
    const id = await guest.run(submit('-c4', 'phases job /tmp/pid busy:300'));
    await guest.run(`
      until [ -s /tmp/pid ]; do sleep 0.3; done; sleep 4
      systemd-run -q -u backup -p CPUAffinity=2 sh -c 'while :; do :; done'
      sleep 15`);
    await guest.audits(3);
    const [finding] = (await guest.job(id)).findings;
    expect(finding).toMatchObject({
      code: 'interference',
      cause: 'service',
      details: { unit: 'backup.service', user: 'root', command: 'sh', cpus: '2' },
    });
    const told = await guest.run(as('alice', `affinityctl job ${id}`));
    expect([told.includes("not the job's doing"), told.includes('backup')]).toEqual([true, false]);

    const [confine, reserve] = finding.fix.replace(/ +#.*/g, '').split('\n');
    expect([confine, reserve]).toEqual([
      'systemctl set-property backup.service AllowedCPUs=7',
      'CpuSpecList=7',
    ]);
    const took = await guest.run(`${confine}; systemctl show -P CPUUsageNSec backup`);
    await expect.poll(async () => (await guest.job(id)).findings, { interval: 3000 }).toEqual([]);
    const { usage, cpus } = await guest.job(id);
    console.log(
      `taken: ${usage.takenCpuSeconds} CPU-seconds, of which the service had ${took / 1e9}`,
    );
    // The commands of this test, and the daemon, are outsiders too.
    expect(usage.takenCpuSeconds).toBeGreaterThan((0.9 * took) / 1e9);
    expect([cpus, usage.lostCpuSeconds < 0.03 * usage.allocatedCpuSeconds]).toEqual([
      '0,2,4,6',
      true,
    ]);

    await guest.cancelJobs();
    await guest.run(`
      sed -i '/^NodeName/s/$/ ${reserve}/' /etc/slurm/slurm.conf
      systemctl restart slurmctld slurmd
      until [ "$(sinfo -ho %t)" = idle ]; do sleep 0.5; done`);
    expect(await guest.sbatch('--exclusive', 'grep Cpus_allowed_list /proc/self/status')).toMatch(
      /\s0-6$/,
    );
    await guest.run('systemctl stop backup');
  });

  // One job at a time and no restart: on two real cores, an emulated daemon would fall far behind.
  test.each(range(JOBS))('the job drawn from seed %i', async (seed) => {
    const phases = drawPhases(dice(seed), 4, 10);
    const words = `/tmp/pid-${seed} ${wordsOf(phases).join(' ')}`;
    const output = await guest.run(`
      taskset -pc 5 $$ >/dev/null
      for unit in affinityd slurmctld munge; do systemctl set-property --runtime $unit AllowedCPUs=3,5,7; done
      phases outside ${words} >/tmp/taken &
      id=$(${submit('-c2', `phases job ${words}`)})
      wait; while [ -n "$(squeue -h)" ]; do sleep 1; done
      echo $id $(cat /tmp/taken)`);
    const [id, taken] = output.split(' ');
    await expect.poll(() => guest.job(id)).toMatchObject({ running: false });
    const { usage } = await guest.job(id);
    const error = expectAccount(usage, truthOf(phases, 2, Number(taken)), phases);
    console.log(`largest error: ${(100 * error).toFixed(1)}% of the time held`);
  });
});
