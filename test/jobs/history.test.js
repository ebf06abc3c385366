import { cpSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { SYSTEM_CLOCK } from '../../src/base/clock.ts';
import { range, sum } from '../../src/base/collections.ts';
import { dropped } from '../../src/base/dropped.ts';
import { JsonFolder } from '../../src/base/json-folder.ts';
import { mergeRuns } from '../../src/jobs/model/merge-runs.ts';
import { History } from '../../src/jobs/runs/history.ts';
import { overQuota, QUOTAS } from '../../src/jobs/runs/quota.ts';
import { Metrics } from '../../src/serve/metrics/metrics.ts';
import { ALICE, BOB, fakeNode, ROOT } from '../support/fake-node.js';
import { scratch } from '../support/scratch.js';

const BUSY = { step: 'batch', jobCpus: '0', busy: 1 };
const MIB = 2 ** 20;

function openHistory(folder = scratch(), entries = new Map()) {
  const index = {
    entries,
    set: (key, value) => entries.set(key, value),
    delete: (key) => entries.delete(key),
  };
  return Object.assign(new History(folder, index, SYSTEM_CLOCK, { write() {} }), {
    folder,
    kept: entries,
  });
}

const endedAt = (id) => new Date(1000 * parseInt(id.replace('run-', ''))).toISOString();
const runOf = (id, uid, more) => ({ id, uid, running: false, endedAt: endedAt(id), ...more });
const fill = (history, uid, ids) => Promise.all(ids.map((id) => history.add(runOf(id, uid))));
const has = (history, ids) => Promise.all(ids.map(async (id) => Boolean(await history.get(id))));

describe('bounds', () => {
  test("each user's last 1,000 jobs are kept, and a damaged one is set aside", async () => {
    const history = openHistory();
    await fill(history, ALICE, ['1']);
    await fill(
      history,
      BOB,
      range(QUOTAS.jobs.count + 1).map((id) => String(id + 10)),
    );
    writeFileSync(join(history.folder, '12.json'), '{"form');
    const reopened = openHistory(history.folder, history.kept);
    expect(await has(reopened, ['1', '10', '11', '12'])).toEqual([true, false, true, false]);
    expect(readdirSync(history.folder)).toContain('12.json.set-aside');
  });

  test('runs outside Slurm push out only the runs of the same user', async () => {
    const history = openHistory();
    await fill(history, ALICE, ['1', 'run-1']);
    await fill(history, BOB, ['2', ...range(110).map((pid) => `run-${pid + 2}`)]);
    expect(await has(history, ['1', 'run-1', '2', 'run-2'])).toEqual([true, true, true, false]);
  });

  test('a job and a user have a bound in bytes, and what is dropped is counted', async () => {
    const note = { result: 'refused', reason: 'x'.repeat(600) };
    const tasks = range(1024).map((pid) => ({
      pid,
      name: '',
      actual: '',
      threads: 0,
      strays: 0,
      gpus: [],
      note,
    }));
    const steps = range(8).map((name) => ({ name: String(name), running: false, tasks }));
    const [history, before] = [openHistory(), dropped.get('history_jobs') ?? 0];
    await history.add(runOf('1', ALICE));
    for (const id of range(40)) await history.add(runOf(String(id + 2), BOB, { steps }));
    const sizes = readdirSync(history.folder).map(
      (name) => statSync(join(history.folder, name)).size,
    );
    expect([Math.max(...sizes) <= MIB, sum(sizes) <= 32.1 * MIB]).toEqual([true, true]);
    expect(dropped.get('history_jobs') - before).toBe(41 - sizes.length);
    const last = await history.get('41');
    expect(sum(last.steps.map((step) => step.tasks.length)) + last.droppedTasks).toBe(8 * 1024);
    expect(await has(history, ['1', '2'])).toEqual([true, false]);
  });

  test('past the total, whoever has the most loses their oldest', () => {
    const all = range(10_001).map((id) => ({
      ...runOf(String(id), id < 9100 ? id % 100 : 100),
      bytes: 1,
    }));
    expect(overQuota(all, all[0])).toEqual(['9100']);
  });
});

describe('a list of the last jobs', () => {
  test('reads only the files that it shows', async () => {
    const history = openHistory();
    await fill(history, ALICE, range(200).map(String));
    const read = vi.spyOn(JsonFolder.prototype, 'read');
    const listed = await openHistory(history.folder, history.kept).latest(ALICE);
    expect([listed.length, listed[0].id, read.mock.calls.length]).toEqual([50, '199', 50]);
    read.mockRestore();
  });

  test('has those that no index knows', async () => {
    const history = openHistory();
    await fill(history, ALICE, ['9', '10']);
    await fill(history, BOB, ['11']);
    const listed = await openHistory(history.folder).latest(ALICE);
    expect(listed.map(({ id }) => id)).toEqual(['10', '9']);
  });
});

test("two users' jobs with one id are not merged", () => {
  const usage = { allocatedCpuSeconds: 5, lostCpuSeconds: 0 };
  const later = runOf('1', BOB, { usage });
  expect(mergeRuns(runOf('1', ALICE, { usage, account: 'physics' }), later)).toEqual(later);
});

describe('the state folder', () => {
  const inState = (node, name) => join(node.folder, 'state', name);
  const written = (node) => node.services.jobs.ended(ROOT).then(() => node.restart());

  test('a crash between the history and the checkpoint counts a job once', async () => {
    const node = await fakeNode();
    node.spawnTask(BUSY);
    await node.pass(33);
    const copy = scratch();
    await node.restart(() => cpSync(inState(node, 'running'), copy, { recursive: true }));
    await node.pass(4);
    node.endJob();
    await node.pass(1);
    await node.restart(() => cpSync(copy, inState(node, 'running'), { recursive: true }));
    await written(node);
    const used = [await node.job(), ...node.services.runs.recent].map(
      ({ usage }) => usage.usedCpuSeconds,
    );
    expect(used).toEqual([expect.closeTo(36, 0), expect.closeTo(36, 0)]);
    expect(readdirSync(inState(node, 'running'))).toEqual([]);
  });

  test('a checkpoint of an unknown format is set aside', async () => {
    const node = await fakeNode();
    await node.restart(() => node.writeFiles({ 'state/running/a.json': '{"format":9}' }));
    expect(readdirSync(inState(node, 'running'))).toEqual(['a.json.set-aside']);
  });

  test('a job that ends on a full disk keeps its checkpoint, and is written once there is room', async () => {
    const node = await fakeNode();
    const obstacle = inState(node, 'history/draft');
    mkdirSync(obstacle, { recursive: true });
    node.spawnTask(BUSY);
    await node.pass(5);
    node.endJob();
    await node.pass(1);
    await expect.poll(() => node.problems()).toEqual([expect.stringContaining('EISDIR')]);
    await expect
      .poll(() => readdirSync(inState(node, 'running')))
      .toEqual([expect.stringMatching(/json$/)]);
    expect(await node.job()).toMatchObject({
      running: false,
      usage: { usedCpuSeconds: expect.closeTo(5, 0) },
    });
    rmSync(obstacle, { recursive: true });
    await node.pass(6);
    await expect.poll(() => readdirSync(inState(node, 'running'))).toEqual([]);
    expect([readdirSync(inState(node, 'history')), node.problems()]).toEqual([['1.json'], []]);
  });

  test('a run keeps its series through a restart that has lost all state', async () => {
    const node = await fakeNode();
    const used = async () =>
      /^(affinityd_job_used_cpu_seconds_total\S+) (.*)/m.exec(
        await new Metrics(node.services).render(ROOT),
      );
    await node.pass(0.7);
    node.spawnTask(BUSY);
    await node.pass(20);
    const [, series] = await used();
    await node.restart(() => rmSync(inState(node, ''), { recursive: true }));
    await node.pass(13.5);
    const [, same, seconds] = await used();
    expect([same, Number(seconds)]).toEqual([series, expect.closeTo(33.3, 0)]);
  });
});

describe('who a job is', () => {
  const ARRAY = { SLURM_ARRAY_JOB_ID: '100', SLURM_ARRAY_TASK_ID: '1' };
  const register = (node, job, uid, env) =>
    node.services.registrar.register(String(job), { uid, env }, 1);

  test("a task's claim hides neither the Prolog's word nor the asker's own job", async () => {
    const node = await fakeNode();
    node.users.set(ALICE, 'u1').set(BOB, 'u2');
    node.spawnTask({ job: 90, jobCpus: '0', uid: BOB, env: { ...ARRAY, SLURM_JOB_USER: 'u1' } });
    node.spawnTask({ job: 101, jobCpus: '1', env: ARRAY });
    await node.pass(5);
    expect(await node.job('100_1', { uid: ALICE })).toMatchObject({ id: '101', user: 'u1' });
    expect(await node.job(90)).toMatchObject({ user: 'u2' });
    await register(node, 101, ALICE, ARRAY);
    await node.pass(3);
    [101, 90].forEach(node.endJob);
    await node.pass(3);
    await node.restart();
    expect(await node.job('100_1')).toMatchObject({ id: '101' });
  });

  test("an array's task keeps its id, though the Prolog lacks it and a job that it submitted inherits it", async () => {
    const node = await fakeNode();
    for (const job of [107, 101]) {
      await register(node, job, ALICE, { SLURM_JOB_USER: 'u1' });
      node.spawnTask({ job, jobCpus: String(job - 100), env: ARRAY });
    }
    await node.pass(5);
    expect(await node.job('100_1', { uid: ALICE })).toMatchObject({ id: '101', squeueId: '100_1' });
  });

  test('one uid has one name, even for a job that ended before it was known', async () => {
    const node = await fakeNode();
    node.spawnTask(BUSY);
    await node.pass(5);
    node.endJob();
    await node.pass(1);
    await register(node, 2, ALICE, { SLURM_JOB_USER: 'u1' });
    expect(node.services.runs.recent).toMatchObject([{ id: '1', user: 'u1' }]);
  });

  test('every run whose Prolog was called reaches the history, however short', async () => {
    const node = await fakeNode();
    for (const seconds of [5, 0]) {
      await register(node, 1, ALICE, { SLURM_JOB_USER: 'u1' });
      node.spawnTask(BUSY);
      await node.pass(seconds);
      node.endJob();
      node.services.registrar.forget('1');
      await node.pass(3);
    }
    expect(await node.job()).toMatchObject({
      user: 'u1',
      running: false,
      earlierRuns: [{ cpus: '0' }],
    });
  });
});
