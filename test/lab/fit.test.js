// What fit and check say of a job and a node, beside what real Slurm then does.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { RECORDED } from '../differential/answers.js';
import { LAUNCH_CASES, PROGRAMS } from '../doctor/launch-cases.js';
import { siteFrom } from '../doctor/sites.js';
import { as, shellQuote, useGuest } from './guest.js';
import { ADD_NETWORK } from './launchers.js';
import { RELEASES } from './targets.js';

const PARTITIONS = [
  'PartitionName=main Nodes=ALL Default=YES DefMemPerCPU=100',
  'PartitionName=bare Nodes=ALL',
  'PartitionName=capped Nodes=ALL MaxMemPerNode=500',
  'PartitionName=tied Nodes=ALL MaxMemPerCPU=250',
  'PartitionName=whole Nodes=ALL DefMemPerCPU=100 OverSubscribe=EXCLUSIVE Hidden=YES',
];
/** Other ways to say exclusive. That of 24.11 gives no whole nodes until 26.05. */
const EXCLUSIVE = {
  22.05: 'Shared=EXCLUSIVE',
  24.11: 'ExclusiveTopo=YES',
  26.05: 'Exclusive=NODE',
};

describe.each(RELEASES)('Slurm $name', (target) => {
  const partitions = [
    ...PARTITIONS,
    `PartitionName=alone Nodes=ALL DefMemPerCPU=100 ${EXCLUSIVE[target.release]}`,
  ];
  const guest = useGuest(target, {
    shape: '1x2x2',
    gpus: 2,
    // The hook would only slow these jobs down.
    setUp: `
      : >/etc/slurm/site.lines
      ${ADD_NETWORK}
      sed -i '/^DefMemPerCPU/d; /^PartitionName/d' /lab/.run/slurm.conf
      printf '%s\\n' SlurmctldParameters=enable_configless ${partitions.map(shellQuote).join(' ')} >>/lab/.run/slurm.conf`,
  });
  const json = async (script) => JSON.parse((await guest.attempt(script)).stdout);

  test('each trap of a launch line is real in the releases that it names, and its fix ends it', async () => {
    const applies = ({ releases }) => releases?.includes(target.release) ?? true;
    const jobs = LAUNCH_CASES.flatMap((one) => [
      one.job,
      ...(applies(one) && one.mended ? [one.mended] : []),
    ]);
    const folder = join(guest.share, 'jobs');
    mkdirSync(folder);
    for (const [name, body] of [
      ...Object.entries(PROGRAMS),
      ...jobs.map(([, body], at) => [at, body]),
    ]) {
      writeFileSync(join(folder, String(name)), `#!/bin/bash\n${body}\n`, { mode: 0o755 });
    }
    const submit = jobs.map(([options], at) => `sbatch -Q -t2 -o ${at}.out ${options} ./${at}`);
    const output = await guest.run(`
      cp -r /lab/jobs /tmp/; cd /tmp/jobs; chmod -R a+rwx .
      ${as('alice', submit.join('\n'))}
      while [ -n "$(squeue -h)" ]; do sleep 2; done
      grep '' *.out`);
    const printedBy = (job) =>
      (output.match(new RegExp(`(?<=^${jobs.indexOf(job)}\\.out:).*`, 'gm')) ?? []).join('\n');
    for (const one of LAUNCH_CASES) {
      const { trap, job, shows, mended } = one;
      if (!applies(one)) {
        expect.soft(printedBy(job), `no ${trap}`).toBe('ran');
        continue;
      }
      expect.soft(printedBy(job), trap).toMatch(shows);
      if (mended) {
        expect.soft(printedBy(mended), `${trap}, mended`).toBe('ran\n'.repeat(mended[2]).trim());
      }
    }
  }, 400_000);

  test.each([
    '-p bare -n1',
    '-p capped -n1',
    '-p tied -n1',
    '-p tied -n1 -c1 --mem=700',
    '-p whole -n1',
    '-p alone -n1',
    '-n1 --gres=gpu:1',
  ])('with %s, a job holds what fit says, and as many run at once', async (options) => {
    const slurmConf = readFileSync(join(guest.share, '.run/slurm.conf'), 'utf8');
    const site = await siteFrom(slurmConf, { version: RECORDED[target.release] });
    const { cpus, memoryMiB, jobsPerNode = 0 } = site.fit(options);
    const output = await guest.run(`
      for _ in {0..${jobsPerNode}}; do ${as('alice', `salloc -Q --no-shell -I ${options}`)} || true; done
      squeue -ah -t R -O tres-alloc:80`);
    await guest.cancelJobs();
    const held = output.match(/cpu=\d+,mem=\d+/g) ?? [];
    expect(held).toEqual(Array(jobsPerNode).fill(`cpu=${cpus},mem=${memoryMiB}`));
  });

  test('on a configless login node, fit answers as it does from the file', async () => {
    const ask = as('alice', 'affinityctl fit --json -p whole -n2 --gres=gpu:1 --mem-per-cpu=300');
    const fromFile = await json(ask);
    const asked = await json(`
      unshare -m bash <<'EOF'
      for folder in /etc/slurm /run/slurm; do [ ! -d $folder ] || mount -t tmpfs none $folder; done
      mount --bind /dev/null /usr/sbin/slurmd
      export SLURM_CONF_SERVER=127.0.0.1
      ${ask}
EOF`);
    expect(fromFile).toMatchObject({ fits: false, fitsIn: expect.arrayContaining(['main']) });
    expect(asked).toEqual(fromFile);
  });

  test('a capture of the node gets the verdict of the node', async () => {
    await guest.run('affinityctl capture /tmp/node.tar.gz');
    const live = await json('affinityctl check --json');
    const captured = await json(
      'affinityctl check --json --sysroot /tmp/node.tar.gz --slurm-conf /etc/slurm/slurm.conf',
    );
    expect(captured).toEqual(live);
    expect(live).toMatchObject({
      wired: false,
      findings: [
        { code: 'plain-job-refused' },
        { code: 'one-job-per-node' },
        { code: 'task-plugin' },
      ],
    });
  });
});
