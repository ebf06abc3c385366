// The fixtures were written by commit 63ce045, and are never written again. Only its boot id and
// the name of its cgroup base were replaced. topology.json is what it read from the capture.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { A, B, BOTH, cpusOfProcess, ctlJson, execute } from '../support/programs.js';
import { start, startDaemon } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { FAST_AUDITS, findingsOf } from '../support/workloads.js';
import { kept } from './kept.js';

const fixture = (name) => join(import.meta.dirname, 'fixtures', name);
const read = (file) => readFileSync(file, 'utf8');
const CAPTURE = fixture('capture.tar.gz');
const STATE = readdirSync(fixture('state'), { recursive: true }).filter((n) => n.includes('.json'));
const ON_CAPTURE = `topology.sysroot = "${CAPTURE}"`;

/** Starts a daemon on the stored state, as if this user had left it during this boot. */
function openState(config, edit = (line) => line) {
  const bootId = read('/proc/sys/kernel/random/boot_id').trim();
  const files = STATE.map((name) => {
    const text = read(fixture(`state/${name}`))
      .replace('00000000-0000-0000-0000-000000000000', bootId)
      .replaceAll(/"uid":\d+/g, `"uid":${process.getuid()}`);
    return [`state/${name}`, text.replaceAll(/.+/g, edit)];
  });
  return startDaemon({ folder: scratch({ config, ...Object.fromEntries(files) }) });
}

test('the capture reads as it did', async () => {
  const topology = await ctlJson(['topology', '--sysroot', CAPTURE, '--slurm-version', '24.11']);
  expect(topology).toMatchObject(kept(JSON.parse(read(fixture('topology.json')))));
});

test('no part of the state is set aside or complained of', async () => {
  const daemon = await openState(ON_CAPTURE);
  expect(await daemon.get('/healthz')).toMatchObject({ status: 'ok' });
  expect(await daemon.stop()).toBe(0);
  expect(daemon.log.filter(({ level }) => level !== 'info')).toEqual([]);
  const names = readdirSync(join(daemon.folder, 'state'), { recursive: true });
  expect(names.filter((name) => name.includes('set-aside'))).toEqual([]);
});

test('every ended job is there with its tasks and findings, also after a second start', async () => {
  const jobs = STATE.filter((name) => name.startsWith('history/')).map(
    (name) => JSON.parse(read(fixture(`state/${name}`))).job,
  );
  expect(jobs.flatMap(({ findings }) => findings)).toMatchObject([{ code: 'drift' }]);
  const first = await openState(ON_CAPTURE);
  await first.stop();
  const daemon = await startDaemon({ folder: first.folder });
  for (const job of jobs) {
    expect(await daemon.get(`/v1/jobs/${job.id}`)).toMatchObject({ ...job, uid: process.getuid() });
  }
});

test("the node's shape is remembered", async () => {
  const changes = async (config) =>
    (await findingsOf(await openState(config))).filter(({ code }) => code === 'topology-changed');
  expect(await changes(ON_CAPTURE)).toEqual([]);
  expect(await changes('')).toMatchObject([{ message: expect.stringContaining('CPUs 0-7') }]);
});

test.skipIf(!B)('a task that was held by repair still is', async () => {
  const { pid } = start('sleep', [600]);
  const startTime = Number(read(`/proc/${pid}/stat`).split(' ')[21]);
  const cgroups = read(`/proc/${pid}/cgroup`);
  const [, cgroup] = /^\d+:[^:]*cpuset[^:]*:(.*)/m.exec(cgroups) ?? /^0::(.*)/m.exec(cgroups);
  const job = `run-${process.pid}`;
  const task = { pid, startTime, cgroup, job, cpus: A, stepCpus: BOTH };
  const daemon = await openState(FAST_AUDITS, (line) => {
    const { value } = JSON.parse(line);
    if (!value?.job?.startsWith('run-') || value.hold !== 'repair') return line;
    return JSON.stringify({ key: String(pid), value: { ...value, ...task } });
  });
  await execute('taskset', ['-pc', BOTH, pid]);
  await expect.poll(() => cpusOfProcess(pid)).toBe(A);
  expect((await daemon.get(`/v1/jobs/${job}`)).steps).toMatchObject([
    { tasks: [{ pid, intended: A, hold: 'repair', source: 'affinityd' }] },
  ]);
});
