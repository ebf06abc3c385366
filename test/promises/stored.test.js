// Each release's daemon wrote its folder of state, which is never written again. Only the boot id
// and the name of the cgroup base were replaced. topology.json is what 0.1.0 read from its capture.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { A, B, BOTH, cpusOfProcess, ctlJson, execute } from '../support/programs.js';
import { start, startDaemon } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { FAST_AUDITS, findingsOf } from '../support/workloads.js';
import { kept } from './kept.js';

const fixture = (name) => join(import.meta.dirname, 'fixtures', name);
const read = (file) => readFileSync(file, 'utf8');
const CAPTURE = fixture('capture.tar.gz');
const ON_CAPTURE = `topology.sysroot = "${CAPTURE}"`;

/** The files that a release left, as if this user had left them during this boot. */
function stateOf(release) {
  const folder = fixture(`state-${release}`);
  const names = readdirSync(folder, { recursive: true }).filter((name) => name.includes('.json'));
  const ours = (text) =>
    text
      .replace(
        '00000000-0000-0000-0000-000000000000',
        read('/proc/sys/kernel/random/boot_id').trim(),
      )
      .replaceAll(/"uid":\d+/g, `"uid":${process.getuid()}`);
  return names.map((name) => {
    const text = ours(read(join(folder, name)));
    return [name.startsWith('running/') ? checkpointName(JSON.parse(text)) : name, text];
  });
}

/** As 0.2.0 named it. The name depends on the boot id. */
function checkpointName({ bootId, key, inode }) {
  const digest = createHash('sha256').update([bootId, key, inode].join()).digest('hex');
  return `running/${digest.slice(0, 16)}.json`;
}

function openState(release, config, edit = (line) => line) {
  const files = stateOf(release).map(([name, text]) => [
    `state/${name}`,
    text.replaceAll(/.+/g, edit),
  ]);
  return startDaemon({ folder: scratch({ config, ...Object.fromEntries(files) }) });
}

/** CHANGELOG.md gives its upgrade step. */
const withoutAlias = (job) =>
  Object.fromEntries(Object.entries(job).filter(([key]) => key !== 'lostCpuSeconds'));

test('the capture reads as it did', async () => {
  const topology = await ctlJson(['topology', '--sysroot', CAPTURE, '--slurm-version', '24.11']);
  expect(topology).toMatchObject(kept(JSON.parse(read(fixture('topology.json')))));
});

describe.each([
  ['0.1.0', ['11'], ['drift']],
  ['0.2.0', ['21', '23', '22'], ['job-overlap', 'drift', 'drift']],
])('the state of %s', (release, ids, codes) => {
  test('is neither set aside nor complained of', async () => {
    const daemon = await openState(release, ON_CAPTURE);
    expect(await daemon.get('/healthz')).toMatchObject({ status: 'ok' });
    expect(await daemon.stop()).toBe(0);
    const complaints = daemon.log.filter(({ level, job }) => level !== 'info' && !job);
    expect(complaints).toEqual([]);
    const names = readdirSync(join(daemon.folder, 'state'), { recursive: true });
    expect(names.filter((name) => name.includes('set-aside'))).toEqual([]);
  });

  // A job in running/ has ended meanwhile, as its cgroup is gone.
  test('gives every job with its tasks, use and findings, also after a second start', async () => {
    const jobs = stateOf(release)
      .filter(([name]) => /^(history|running)\//.test(name))
      .map(([name, text]) => {
        const job = withoutAlias(JSON.parse(text).job);
        return name.startsWith('running/') ? { ...job, endedAt: expect.any(String) } : job;
      });
    expect(jobs.map(({ id }) => id)).toEqual(ids);
    expect(jobs.flatMap(({ findings }) => findings.map(({ code }) => code))).toEqual(codes);
    const first = await openState(release, ON_CAPTURE);
    await first.stop();
    const daemon = await startDaemon({ folder: first.folder });
    for (const job of jobs) {
      expect(await daemon.get(`/v1/jobs/${job.id}`)).toMatchObject({
        ...job,
        uid: process.getuid(),
      });
    }
  });

  test.skipIf(!B)('a task that was held by repair still is', async () => {
    const { pid } = start('sleep', [600]);
    const startTime = Number(read(`/proc/${pid}/stat`).split(' ')[21]);
    const cgroups = read(`/proc/${pid}/cgroup`);
    const [, cgroup] = /^\d+:[^:]*cpuset[^:]*:(.*)/m.exec(cgroups) ?? /^0::(.*)/m.exec(cgroups);
    const job = `run-${process.pid}`;
    const task = {
      pid,
      startTime,
      cgroup,
      job,
      cpus: A,
      stepCpus: BOTH,
      step: undefined,
      run: undefined,
    };
    const daemon = await openState(release, FAST_AUDITS, (line) => {
      const { value } = JSON.parse(line);
      if (value?.hold !== 'repair') return line;
      return JSON.stringify({ key: String(pid), value: { ...value, ...task } });
    });
    await execute('taskset', ['-pc', BOTH, pid]);
    await expect.poll(() => cpusOfProcess(pid)).toBe(A);
    expect((await daemon.get(`/v1/jobs/${job}`)).steps).toMatchObject([
      { tasks: [{ pid, intended: A, hold: 'repair', source: 'affinityd' }] },
    ]);
  });
});

test('the runs that 0.2.0 was still exporting stay in the metrics', async () => {
  const now = `"endedAt":"${new Date().toISOString()}"`;
  const daemon = await openState('0.2.0', '', (line) => line.replace(/"endedAt":"[^"]*"/, now));
  const series = (await daemon.get('/metrics')).matchAll(
    /^affinityd_job_allocated_cpu_seconds_total{.*slurm_job="(\d+)".*} (.*)/gm,
  );
  const runs = [...series].map(([, job, seconds]) => `${job}: ${Number(seconds).toFixed(1)}`);
  expect(runs.sort()).toEqual(['21: 7.6', '22: 10.5', '23: 2.8', '23: 7.3']);
});

test("the node's shape is remembered", async () => {
  const changes = async (config) =>
    (await findingsOf(await openState('0.1.0', config))).filter(
      ({ code }) => code === 'topology-changed',
    );
  expect(await changes(ON_CAPTURE)).toEqual([]);
  expect(await changes('')).toMatchObject([{ message: expect.stringContaining('CPUs 0-7') }]);
});
