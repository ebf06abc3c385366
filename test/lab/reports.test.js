// What reaches a user's own files. Each fault is staged, and then run again with its printed fix.
import { once } from 'node:events';
import { copyFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { range, sum } from '../../src/base/collections.ts';
import { CTL, execute } from '../support/programs.js';
import { startPrometheus } from '../support/prometheus.js';
import { as, useGuest } from './guest.js';
import { RELEASES } from './targets.js';

const SETTINGS = [
  'audit.oversubscribed_after = 6',
  'audit.idle_after = 12',
  'audit.interval = 1',
  'audit.pile_up_after = 4',
];
const TWO_NODE_JOB = 100;
const spin = (seconds, program = 'omp-spin') => `timeout ${seconds} ${program} >/dev/null 2>&1`;

describe.each(RELEASES)('Slurm $name: reports on 2 x 2 x 1', (target) => {
  const guest = useGuest(target, {
    shape: '2x2x1',
    order: 'linear',
    setUp: `printf '%s\\n' ${SETTINGS.map((line) => `'${line}'`).join(' ')} >/etc/affinityd/affinityd.toml`,
  });

  const codesIn = (output) =>
    [...output.matchAll(/^affinityd: ([a-z-]+)(?: \(.*?\))?:/gm)].map(([, code]) => code);
  const fixIn = (output) => /Next time: (.*?)( {3}#.*)?$/m.exec(output)[1];

  test('a typo is told once, on stderr', async () => {
    const { stdout, stderr } = await guest.srun('atuo', '-n4 echo result');
    expect([stdout, stderr.match(/did you mean "auto"\?/g).length]).toEqual(['', 1]);
  });

  test("a healthy job's file is untouched, unless it asks for a summary", async () => {
    const script = `srun true; OMP_NUM_THREADS=2 ${spin(14)}; echo done`;
    expect(await guest.sbatch('-c2', script)).toBe('done');
    const output = await guest.sbatch(
      '-c2 --array=5 --export=ALL,SLURM_AFFINITY_REPORT=always',
      'sleep 2',
    );
    const [, id] =
      /^affinityd: Job (\d+_5) on node1 used \d+% .* No findings\.$/.exec(output) ??
      expect.fail(output);
    expect(await guest.run(as('alice', `affinityctl job ${id}; affinityctl jobs`))).toMatch(
      new RegExp(`^${id} +alice`, 'm'),
    );
  });

  test('nor is that of a healthy make -j, or of MPI', async () => {
    copyFileSync('/usr/bin/make', join(guest.share, 'make'));
    const rules = `all: $(addprefix t,${range(24).join(' ')})\nt%%:; @timeout 2 sha1sum /dev/zero || :`;
    const script = `printf '${rules}' | /lab/make -j4 -f -; ${spin(14, 'mpirun.mpich -n 4 mpi-spin')}; :`;
    expect(await guest.sbatch('-n4', script)).toBe('');
  });

  test('oversubscribed', async () => {
    const workers = `${spin(14)} & ${spin(14)}; wait`;
    const output = await guest.sbatch('-c2', `export OMP_NUM_THREADS=4; ${workers}`);
    expect(
      [codesIn(output), output.includes('2 processes was started with OMP_NUM_THREADS=4')],
      output,
    ).toEqual([['oversubscribed'], true]);
    expect(await guest.sbatch('-c2', `${fixIn(output)}; ${workers}`)).toBe('');
  });

  test('idle-cores', async () => {
    const script = `OMP_NUM_THREADS=1 ${spin(18)}; :`;
    const output = await guest.sbatch('-c4', script);
    expect(codesIn(output), output).toEqual(['idle-cores']);
    expect(await guest.sbatch(fixIn(output), script)).toBe('');
  });

  test("a pile-up of OpenMP's making in unbound ranks", async () => {
    const script = (fix) =>
      `export OMP_NUM_THREADS=1 OMP_PROC_BIND=close; ${fix}; mpirun.mpich -n 2 sh -c 'exec ${spin(14)}'; :`;
    const output = await guest.sbatch('-n2 -m block:block', script(':'));
    expect([codesIn(output), output.includes('OpenMP')], output).toEqual([['pile-up'], true]);
    expect(await guest.sbatch('-n2 -m block:block', script(fixIn(output)))).toBe('');
  });

  test('a request before mpirun', async () => {
    const mpirun = 'mpirun.mpich -n 2 sleep 4';
    const output = await guest.sbatch('-n2', `export SLURM_AFFINITY_BIND=strict,cores; ${mpirun}`);
    expect(codesIn(output), output).toEqual(['request-ignored']);
    expect(await guest.sbatch('-n2', `${fixIn(output)}; ${mpirun}`)).toBe('');
  });

  test('memory-remote in a script', async () => {
    const program = `OMP_NUM_THREADS=1 timeout 10`;
    const output = await guest.sbatch(
      '-c1',
      `${program} numactl --preferred=1 omp-spin 80 >/dev/null; :`,
    );
    expect(codesIn(output), output).toEqual(['memory-remote']);
    expect(
      await guest.sbatch(
        '-c1',
        `${program} ${fixIn(output).replace('...', 'omp-spin 80')} >/dev/null; :`,
      ),
    ).toBe('');
  });

  test('a long job is warned while it runs', async () => {
    await guest.configure(
      [...SETTINGS, 'report.notify = true', 'report.notify_after = 1'].join('\n'),
    );
    const script = `OMP_NUM_THREADS=2 taskset -c 0 omp-spin >/dev/null &
      until grep -q pile-up /tmp/sbatch.out || [ $((i += 1)) = 60 ]; do sleep 1; done; kill $!; echo last`;
    expect(await guest.sbatch('-c2', script)).toMatch(/affinityd: pile-up.*--respread[^]*^last$/m);
  });

  test('on two nodes, the first tells all and the second a line', async () => {
    await guest.configure([...SETTINGS, 'audit.ignore = ["idle-cores"]'].join('\n'));
    await guest.startTwoNodes(`FirstJobId=${TWO_NODE_JOB}`);
    const task = `sh -c 'OMP_NUM_THREADS=2 taskset -c $((2 * SLURM_NODEID)) ${spin(30)}; :'`;
    const output = await guest.sbatch('-N2 --ntasks-per-node=1 -c4', `srun ${task}`);
    expect(output.split('\n'), output).toEqual([
      expect.stringMatching(/on node2 .*: pile-up/),
      expect.stringContaining('on node1'),
      expect.stringContaining('pile-up'),
      expect.stringContaining('Next time'),
    ]);
  });

  test('and a login node gets the sum of both from Prometheus', async () => {
    // The guest has no network, so its metrics are relayed.
    const relay = createServer(async (_, response) => {
      const metrics = 'curl -sS --unix-socket /run/affinityd/api.sock localhost/metrics';
      response.end(`${await guest.run(metrics)}\n`);
    }).listen(0, '127.0.0.1');
    onTestFinished(() => relay.close());
    await once(relay, 'listening');
    const static_configs = [{ targets: [`127.0.0.1:${relay.address().port}`] }];
    const scrape_configs = [{ job_name: 'affinityd', scrape_interval: '5s', static_configs }];
    const { url, query } = await startPrometheus({ config: JSON.stringify({ scrape_configs }) });
    const ends = `affinityd_job_end_timestamp_seconds{slurm_job="${TWO_NODE_JOB}"}`;
    await expect.poll(() => query(ends)).toHaveLength(2);

    const ask = async (...words) => {
      const args = [CTL, ...words, '--prometheus', url, '--json'];
      return JSON.parse((await execute(process.execPath, args)).stdout);
    };
    const job = await ask('job', String(TWO_NODE_JOB));
    expect(job).toMatchObject({ state: 'ended', user: 'alice', findings: [{ code: 'pile-up' }] });
    // For 30 s, each node held four CPUs and used one, where two threads wanted one each.
    expect(job.allocatedCpuSeconds).toBeGreaterThan(2 * 4 * 30);
    // Each node's loss is what its CPUs really idled, which the other node and Slurm make less.
    const lost = `affinityd_job_lost_cpu_seconds_total{slurm_job="${TWO_NODE_JOB}"}`;
    const losses = await query(`sum by (run) (${lost})`);
    expect(losses).toHaveLength(2);
    expect(job.lostCpuSeconds).toBeCloseTo(sum(losses.map(({ value }) => Number(value[1]))), 0);
    expect(job.findings[0].lostCpuSeconds).toBeGreaterThan(0);
    expect(job.findings[0].lostCpuSeconds).toBeLessThan(1.2 * 2 * 30);
    const { rows } = await ask('report', '--by', 'user');
    expect(rows).toMatchObject([{ key: 'alice' }]);
    expect(rows[0].lostCpuSeconds).toBeGreaterThanOrEqual(job.lostCpuSeconds);
  });
});
