// What the daemon serves for four hours of known jobs, stored in a real Prometheus and asked back.
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { Metrics } from '../../src/serve/metrics/metrics.ts';
import { CAN_MAKE_CPUSETS } from '../support/cgroups.js';
import { examplesOn, expectShown } from '../support/examples.js';
import { fakeNode } from '../support/fake-node.js';
import { A, ctl, ctlJson } from '../support/programs.js';
import { startPrometheus } from '../support/prometheus.js';
import { scratch } from '../support/scratch.js';
import { slurmLikeNode } from '../support/slurm-like-node.js';
import { panelsOf, STORES } from '../support/stores.js';
import { audits, FAST_AUDITS } from '../support/workloads.js';

const HOUR = 3600;
const ZERO = (Math.floor(Date.now() / 1000 / HOUR) - 5) * HOUR;
const iso = (hours) => new Date((ZERO + hours * HOUR) * 1000).toISOString();
const HOSTILE = '=1+1,"}\\\n\x1b[1m';
const CAUSES = {
  'idle-cores': 'one-thread',
  'pile-up': 'pinning-variable',
  'gpu-far': 'far-binding',
};

/** Times are in hours; `used` and `lost` are in CPUs. The reports look at hours 2 to 4. */
const RUNS = [
  // Over the window's start, at which its node was not scraped. Its owner was learnt in the window.
  {
    id: 1,
    node: 'n3',
    from: 0,
    to: 9,
    cpus: 4,
    used: 1,
    user: 'u1',
    namedAt: 2.5,
    lost: { 'idle-cores': 3 },
  },
  // On two nodes, and requeued on one.
  {
    id: 2,
    squeueId: '12_5',
    node: 'n1',
    from: 2,
    to: 2.5,
    cpus: 8,
    used: 2,
    user: 'u2',
    lost: { 'pile-up': 6 },
  },
  { id: 2, node: 'n2', from: 2, to: 2.5, cpus: 8, used: 8, user: 'u2' },
  {
    id: 2,
    squeueId: '12_5',
    node: 'n1',
    from: 3,
    to: 3.25,
    cpus: 8,
    used: 4,
    user: 'u2',
    lost: { 'pile-up': 4, 'gpu-far': undefined },
  },
  // Between two scrapes.
  {
    id: 3,
    squeueId: '14+1',
    node: 'n2',
    from: 3 + 1 / 512,
    to: 3 + 3 / 512,
    cpus: 256,
    used: 256,
    user: HOSTILE,
  },
  // Ended just before the window, and still served in it.
  { id: 4, node: 'n1', from: 1, to: 1.95, cpus: 8, used: 1, user: 'u4', lost: { 'pile-up': 7 } },
  // On a kernel that counts no use, of a node that then falls silent.
  { id: 5, node: 'n4', from: 2, to: 9, cpus: 2, user: 'u5' },
];
const isScraped = (node, hours) =>
  !(node === 'n3' && hours > 1 && hours < 2.25) && !(node === 'n4' && hours > 3);

function summaryOf({ id, squeueId, from, to, cpus, used, user, namedAt = 0, lost = {} }, hours) {
  const seconds = (Math.min(hours, to) - from) * HOUR;
  const findings = Object.keys(lost).map((code) => ({
    code,
    cause: CAUSES[code],
    severity: 'warning',
    seconds,
  }));
  return {
    id: String(id),
    run: String(from),
    squeueId,
    startedAt: iso(from),
    endedAt: hours >= to ? iso(to) : undefined,
    ...(hours >= namedAt && { user, account: id < 3 ? 'physics' : 'biology', partition: 'cpu' }),
    cpus: `0-${cpus - 1}`,
    usage: {
      allocatedCpuSeconds: cpus * seconds,
      usedCpuSeconds: used && used * seconds,
      takenCpuSeconds: used && 0,
      losses: findings.flatMap(({ code, cause }) =>
        lost[code] ? { code, cause, cpuSeconds: lost[code] * seconds } : [],
      ),
    },
    findings,
  };
}

async function site(args) {
  const { services } = await fakeNode();
  const metrics = new Metrics(services);
  const summaries = vi.spyOn(services.runs, 'recent', 'get');
  const samples = [];
  for (let minute = 0; minute <= 240; minute++) {
    const hours = minute / 60;
    for (const node of ['n1', 'n2', 'n3', 'n4'].filter((name) => isScraped(name, hours))) {
      const served = RUNS.filter(
        (run) => run.node === node && hours >= run.from && hours < run.to + 1 / 6,
      );
      summaries.mockReturnValue(served.map((run) => summaryOf(run, hours)));
      const text = await metrics.render('monitoring');
      for (const [, name, labels, value] of text.matchAll(/^(affinityd_job_\w+)\{(.*) (.*)/gm)) {
        samples.push([`${name}{instance="${node}:9876",${labels}`, value, ZERO + minute * 60]);
      }
    }
  }
  const { url, query } = await STORES.Prometheus(samples, args);
  return { url, query, at: ['--prometheus', url, '--until', iso(4)] };
}

const usage = (allocated, used, lost) => ({
  allocatedCpuSeconds: allocated * HOUR,
  usedCpuSeconds: used && used * HOUR,
  lostCpuSeconds: lost && lost * HOUR,
});
const row = (key, ...hours) => ({
  key,
  ...usage(...hours),
  takenCpuSeconds: hours[1] && 0,
  allocatedGpuSeconds: null,
  idleGpuSeconds: null,
});

test('a report counts each second of the window once', async () => {
  const { at } = await site();
  const rows = async (by, since = '2h') =>
    (await ctlJson(['report', ...at, '--since', since, '--by', by])).rows;
  // What job 1 did while its node was away counts when Prometheus first sees it.
  expect(await rows('user')).toEqual([
    row('u1', 12, 3, 9),
    row('u2', 10, 6, 4),
    row('u5', 2, null, 0),
    row(HOSTILE, 1, 1, 0),
  ]);
  expect(await rows('account')).toEqual([row('physics', 22, 9, 13), row('biology', 3, 1, 0)]);
  expect(await rows('partition')).toEqual([row('cpu', 25, 10, 13)]);
  expect(await rows('node')).toEqual([
    row('n3', 12, 3, 9),
    row('n1', 6, 2, 4),
    row('n2', 5, 5, 0),
    row('n4', 2, null, 0),
  ]);
  expect(await rows('code')).toEqual([
    row('idle-cores', 12, 3, 9),
    row('pile-up', 6, 2, 4),
    row('gpu-far', 2, 1, null),
  ]);

  const [earlier] = (await ctlJson(['report', ...at, '--until', iso(2), '--by', 'code'])).rows;
  expect(earlier).toEqual(row('pile-up', 7.6, 0.95, 6.65));
  expect(await rows('code', '7d')).toContainEqual(row('idle-cores', 16, 4, 12));
});

test.each(examplesOn('prometheus'))('$page shows the output of $commands', async (example) => {
  const { url } = await site();
  const run = async (command) => {
    const words = command.split(' ').filter((word) => word !== '--prometheus');
    return (await ctl([...words.slice(1), '--prometheus', url])).stdout;
  };
  // The staged jobs ran in the last few hours.
  await expectShown(example, run, (text) => text.replace(/\d{4}-\d\d-\d\dT\d\d/g, 'HOUR'));
});

test('a name stays text in the table and in CSV, and the URL may come from the config', async () => {
  const { url } = await site();
  const config = join(scratch({ config: `report.prometheus = "${url}/"` }), 'config');
  const report = (...more) =>
    ctl(['report', '--config', config, '--until', iso(4), '--since', '2h', ...more]);
  const { stdout, stderr } = await report();
  expect(stdout.split('\n').slice(2)).toEqual([
    'user                 allocated  used  lost  lost%  taken',
    'u1                   12.0       3.0   9.0   75%    0.0',
    'u2                   10.0       6.0   4.0   40%    0.0',
    'u5                   2.0        -     0.0   0%     -',
    '=1+1,"}\\\\x0a\\x1b[1m  1.0        1.0   0.0   0%     0.0',
    '(all jobs)           25.0       10.0  13.0  52%    0.0',
    '',
  ]);
  expect(stderr).toContain('"used" leaves out 1 job');
  expect((await report('--csv')).stdout.split('\n')).toEqual([
    'key,allocatedCpuSeconds,usedCpuSeconds,lostCpuSeconds,takenCpuSeconds,allocatedGpuSeconds,idleGpuSeconds',
    'u1,43200,10800,32400,0,,',
    'u2,36000,21600,14400,0,,',
    'u5,7200,,0,,,',
    `"'=1+1,""}\\\\x0a\\x1b[1m",3600,3600,0,0,,`,
    '',
  ]);
  // A login node has no daemon.
  expect((await ctl(['job', '12_5', '--config', config])).stdout).toContain('Job 12_5 (2)');
});

test('a job is shown over all its nodes and runs, by any of its ids', async () => {
  const { at } = await site();
  const job = (id) => ctlJson(['job', id, ...at]);
  const requeued = await job('12_5');
  expect(requeued).toMatchObject({
    id: '2',
    user: 'u2',
    state: 'ended',
    startedAt: iso(2),
    endedAt: iso(3.25),
    ...usage(10, 6, 4),
    nodes: [
      { node: 'n1', runs: 2, cpus: '0-7', ...usage(6, 2, 4) },
      { node: 'n2', runs: 1, ...usage(4, 4, 0) },
    ],
    findings: [
      { code: 'pile-up', seconds: 0.75 * HOUR, lostCpuSeconds: 4 * HOUR, nodes: ['n1'] },
      { code: 'gpu-far', seconds: 0.25 * HOUR, lostCpuSeconds: null },
    ],
  });
  for (const id of ['2', '2.0', '12_5.batch']) expect(await job(id), id).toEqual(requeued);
  expect(await job('14+1')).toMatchObject({ id: '3', state: 'ended', ...usage(1, 1, 0) });
  expect(await job('1')).toMatchObject({ state: 'running', user: 'u1', ...usage(16, 4, 12) });
  expect(await job('5')).toMatchObject({ state: 'unknown', ...usage(2, null, 0) });

  const { stdout } = await ctl(['job', '12_5', ...at]);
  expect(stdout).toContain('warning: pile-up\n  On n1 for 45 min. It cost 4.0 CPU-hours.');
  expect(stdout).toContain('warning: gpu-far\n  On n1 for 15 min. Its cost is not known.');
  expect((await ctl(['job', '3', ...at])).stdout).not.toContain('\x1b');
});

test('no data is an error, and so is a query that Prometheus gives up', async () => {
  const { url, at } = await site(['--query.max-samples=5']);
  for (const [args, status, message] of [
    [['job', '99', ...at], 1, 'has no data on job 99'],
    [['report', '--prometheus', url, '--since', '10m'], 1, 'no data on any job in the last 10m'],
    [['report', ...at], 2, 'refused the query: query processing would load too many samples'],
    [['report', '--prometheus', `${url}/other`], 2, '(HTTP 404). Is the URL right?'],
  ]) {
    expect(await ctl(args)).toEqual({
      status,
      stdout: '',
      stderr: expect.stringContaining(message),
    });
  }
});

test("the dashboard's ranking agrees with the report, and its page of a job with the job", async () => {
  const { query } = await site();
  const panels = (file, variables) =>
    panelsOf(file, query, ZERO + 4 * HOUR, { __range: '2h', __rate_interval: '4m', ...variables });
  for (const by of ['user', 'account', 'partition', 'instance']) {
    expect(await panels('dashboard.json', { instance: '.*', by })).toMatchObject({
      'CPU-hours by $by': [25, 10, 13, 0],
      'CPU-hours lost, by finding and cause': [13],
      'The jobs that lost the most CPU-hours': [13],
    });
  }
  expect(await panels('job.json', { job: '1' })).toMatchObject({
    'CPU-hours allocated': [16],
    'CPU-hours used': [4],
    'CPU-hours lost': [12],
    'Where its CPU-hours went': expect.arrayContaining([4]),
    CPUs: [4, 1, 3, 0],
    'CPU-hours by node': [16, 4, 12, 0],
    Findings: [4, 12],
  });
  const allocated = async (job) => (await panels('job.json', { job }))['CPU-hours allocated'];
  expect([await allocated('2'), await allocated('14+1'), await allocated('')]).toEqual([
    [10],
    [1],
    [null],
  ]);
});

test.runIf(CAN_MAKE_CPUSETS)(
  'a real job that ended before any scrape, under a daemon since killed, counts in full',
  async () => {
    const node = await slurmLikeNode(`${FAST_AUDITS}http.listen = "0"`);
    const env = { SLURM_ARRAY_JOB_ID: '12', SLURM_ARRAY_TASK_ID: '5' };
    // The kernel ends it after two seconds on a CPU, however busy the machine is.
    const command = "prlimit --cpu=2 sh -c 'while :; do :; done'";
    const task = await node.launch({ spec: `map_cpu:${A}`, jobCpus: A, env, command });
    await task.child.exited;
    await audits(node.daemon, 2);
    await node.cgroups.remove(task.jobPath);
    await expect.poll(() => node.daemon.get('/metrics')).toContain('job_end_timestamp_seconds{');
    await node.crashAndRestart();

    const target = new URL(node.daemon.log.find(({ listen }) => listen).listen).host;
    const { url, query } = await startPrometheus({
      config: `scrape_configs: [{ job_name: a, scrape_interval: 1s, static_configs: [targets: ['${target}']] }]`,
    });
    await expect.poll(() => query('affinityd_build_info')).toHaveLength(1);
    const { rows } = await ctlJson(['report', '--prometheus', url]);
    expect(rows).toMatchObject([{ key: 'root', usedCpuSeconds: expect.closeTo(2, 0) }]);
    const [{ allocatedCpuSeconds, usedCpuSeconds, lostCpuSeconds }] = rows;
    expect(allocatedCpuSeconds).toBeGreaterThan(1.5);
    // Its CPU idles for the audits after its task's end.
    expect(lostCpuSeconds).toBeLessThanOrEqual(
      Math.max(0, allocatedCpuSeconds - usedCpuSeconds) + 0.01,
    );
    expect(await ctlJson(['job', '12_5', '--prometheus', url])).toMatchObject({
      id: '1',
      state: 'ended',
      usedCpuSeconds: rows[0].usedCpuSeconds,
    });
  },
);
