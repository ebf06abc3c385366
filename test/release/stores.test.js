// Series as this release and the last one serve them, in each real store, and what is made of them.
import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { METRICS } from '../../src/cli/prometheus/queries.ts';
import { ctl, ctlJson } from '../support/programs.js';
import { panelsOf, STORES } from '../support/stores.js';

const HOUR = 3600;
const ZERO = (Math.floor(Date.now() / 1000 / HOUR) - 5) * HOUR;
const iso = (hours) => new Date((ZERO + hours * HOUR) * 1000).toISOString();

/**
 * Series that are served from hour `from` to hour `to`, and have grown at steady rates since hour
 * `zero`. A loss is `[code, cause, rate]`, and is a finding if it has a severity too.
 */
function served({ from, to, zero = from, ...labels }, rates, losses = []) {
  const series = [
    ...Object.entries(rates),
    ...losses.flatMap(([code, cause, rate, severity]) => [
      ['lost', rate, { code, cause }],
      ...(severity ? [['held', 1, { code, cause, severity }]] : []),
    ]),
  ].map(([figure, rate, more]) => {
    const all = Object.entries({ instance: 'n1:9876', started: iso(zero), ...labels, ...more });
    const pairs = all.flatMap(([name, value]) => (value === undefined ? [] : `${name}="${value}"`));
    return [`${METRICS[figure]}{${pairs}}`, rate];
  });
  return range((to - from) * 60 + 1).flatMap((minute) => {
    const time = from * HOUR + minute * 60;
    return series.map(([name, rate]) => [name, rate * (time - zero * HOUR), ZERO + time]);
  });
}

const first = (labels, cause) =>
  served({ slurm_job: 1, user: 'u1', zero: 0, ...labels }, { allocated: 4, used: 1 }, [
    ['pile-up', cause, 3, 'warning'],
  ]);
const second = (labels) =>
  served(
    { slurm_job: 2, run: 'b', instance: 'n2:9876', zero: 1, ...labels },
    { allocated: 8, used: 2, taken: 1, allocatedGpus: 4, idleGpus: 1 },
    [
      ['oversubscribed', 'thread-variable', 1, 'warning'],
      ['idle-cores', 'unknown', 1.5],
    ],
  );
const withIdleGpus = (id, user) =>
  served(
    { slurm_job: id, run: id, user, from: 2, to: 3 },
    { allocated: 1, used: 1, taken: 0, allocatedGpus: 2, idleGpus: 2 },
    [['idle-cores', 'unknown', 0]],
  );

const SAMPLES = [
  // Its daemon was upgraded in hour 3, so only the second part has a run and a cause.
  first({ from: 0, to: 3 }),
  first({ from: 3, to: 4, run: 'a' }, 'pinning-variable'),
  // Its daemon lost its state in hour 3, and with it the start and the owner's name.
  second({ from: 1, to: 3, user: 'u2' }),
  second({ from: 3, to: 4, user: 4002, started: iso(3) }),
  // One user, who is known by name in only one job.
  withIdleGpus(3, 'root'),
  withIdleGpus(4, 0),
].flat();

/** In hours. */
function row(key, allocated, used, lost, taken = null, gpus = null, idle = null) {
  const seconds = (hours) => hours && hours * HOUR;
  return {
    key,
    allocatedCpuSeconds: seconds(allocated),
    usedCpuSeconds: seconds(used),
    lostCpuSeconds: seconds(lost),
    takenCpuSeconds: seconds(taken),
    allocatedGpuSeconds: seconds(gpus),
    idleGpuSeconds: seconds(idle),
  };
}

describe.each(Object.entries(STORES))('%s', (_, fill) => {
  async function site(samples = SAMPLES) {
    const { url, query } = await fill(samples);
    const at = ['--prometheus', url, '--until', iso(4)];
    const report = (...options) => ['report', ...at, '--since', '2h', ...options];
    return { at, query, report };
  }

  test('a run counts once, whatever became of its labels', async () => {
    const { at, report } = await site();
    const rows = async (...options) => (await ctlJson(report(...options))).rows;
    const [one, two] = [
      [8, 2, 6],
      [16, 4, 5, 2, 8, 2],
    ];
    expect(await rows()).toEqual([
      row('u1', ...one),
      row('u2', ...two),
      row('root', 2, 2, 0, 0, 4, 4),
    ]);
    expect(await rows('--by', 'code')).toEqual([
      row('pile-up', ...one),
      row('idle-cores', ...two.with(2, 3)),
      row('oversubscribed', ...two.with(2, 2)),
    ]);
    expect(await rows('--by', 'cause')).toEqual([
      row('pinning-variable', ...one),
      row('(unknown)', ...two.with(2, 3)),
      row('thread-variable', ...two.with(2, 2)),
    ]);
    expect(await rows('--by', 'job', '--top', 2)).toEqual([
      { ...row('1', ...one), user: 'u1' },
      { ...row('2', ...two), user: 'u2' },
    ]);
    const keys = async (order) => (await rows('--sort', order)).map(({ key }) => key);
    expect(await keys('idle-gpus')).toEqual(['root', 'u2', 'u1']);
    expect(await keys('taken')).toEqual(['u2', 'u1', 'root']);
    expect(await ctl(report('--by', 'job', '--top', 2))).toMatchObject({
      stdout: `CPU-hours and GPU-hours of 4 jobs on 2 nodes in the 2h before ${iso(4)}

job         user  allocated  used  lost  lost%  taken  GPUs  idle-GPUs
1           u1    8.0        2.0   6.0   75%    -      -     -
2           u2    16.0       4.0   5.0   31%    2.0    8.0   2.0
(all jobs)        26.0       8.0   11.0  42%    2.0    12.0  6.0
`,
      stderr: '2 more rows can be had with --top.\n',
    });

    expect(await ctlJson(['job', '1', ...at])).toMatchObject({
      nodes: [{ runs: 1, allocatedCpuSeconds: 16 * HOUR }],
      findings: [
        {
          code: 'pile-up',
          cause: 'pinning-variable',
          fix: expect.stringContaining('GOMP_CPU_AFFINITY'),
          lostCpuSeconds: 12 * HOUR,
        },
      ],
    });
    expect(await ctlJson(['job', '2', ...at])).toMatchObject({
      user: 'u2',
      startedAt: iso(1),
      nodes: [{ runs: 1, allocatedCpuSeconds: 24 * HOUR, lostCpuSeconds: 7.5 * HOUR }],
      findings: [{ code: 'oversubscribed' }],
    });
  });

  test('the dashboards agree', async () => {
    const { query } = await site();
    const variables = { __range: '2h', __rate_interval: '4m', instance: '.*', by: 'user' };
    const panels = (file, more) =>
      panelsOf(file, query, ZERO + 4 * HOUR, { ...variables, ...more });
    expect(await panels('dashboard.json')).toMatchObject({
      'CPU-hours by $by': [26, 8, 11, 2],
      'CPU-hours lost, by finding and cause': [11],
      'The jobs that lost the most CPU-hours': [11],
      'GPU-hours by $by': [12, 6],
      'CPU-hours taken from jobs, by node': [2],
      'The jobs with the most idle GPU-hours': [6],
    });
    expect(await panels('job.json', { job: 1 })).toMatchObject({
      'CPU-hours by node': [16, 4, 12, null],
      Findings: [4, 12],
    });
    expect(await panels('job.json', { job: 2 })).toEqual({
      'CPU-hours allocated': [24],
      'CPU-hours used': [6],
      'CPU-hours lost': [7.5],
      'CPU-hours taken': [3],
      'GPU-hours allocated': [12],
      'GPU-hours idle': [3],
      'Where its CPU-hours went': [6, 3, null, null],
      CPUs: [8, 2, 2.5, 1],
      GPUs: [4, 1],
      'CPU-hours by node': [24, 6, 7.5, 3],
      Findings: [3, 7.5],
    });
  });

  test('a window that reaches back past the data says how much of it they cover', async () => {
    const { at, report } = await site();
    const { stdout, stderr } = await ctl(report('--since', '30d', '--json'));
    const early = (ZERO - Date.parse(JSON.parse(stdout).dataSince) / 1000) / 60;
    expect(early).toBeGreaterThanOrEqual(0);
    expect(early).toBeLessThanOrEqual(10);
    expect(stderr).toMatch(
      /^This covers only 4\.[0-2] h of the 30d: Prometheus has nothing before/,
    );
    expect(await ctl(report('--since', '4h'))).toMatchObject({ status: 0, stderr: '' });
    expect((await ctl(['job', '99', ...at])).stderr).toContain('Its data begin at');
  });

  // Together their ids are past what VictoriaMetrics takes in a query, and they fill several pages.
  test('21,000 jobs that were all running when the window began', async () => {
    const ids = [7, ...range(20_999).map((index) => 10_000_000 + index)];
    const at = (hour) => (id) =>
      served(
        { slurm_job: id, run: 'a', user: `u${id % 2}`, from: hour, to: hour, zero: 0 },
        { allocated: 1 },
      );
    const samples = [...ids.flatMap(at(1)), ...ids.flatMap(at(3))];
    const { report } = await site(samples);
    expect((await ctlJson(report())).rows).toEqual(
      ['u0', 'u1'].map((user) => row(user, 2 * 10_500, null, 0)),
    );
  });
});
