import { describe, expect, test } from 'vitest';
import { range, sum } from '../../src/base/collections.ts';
import { addPhase } from '../../src/jobs/model/timeline.ts';
import { drawPhases, expectAccount, truthOf } from '../support/drawn-phases.js';
import { ALICE, BASE, BOB, fakeNode } from '../support/fake-node.js';
import { dice } from '../differential/dice.js';

const BATCH = { step: 'batch', jobCpus: '0-3' };
const codesOf = ({ findings }) => findings.map(({ code }) => code);

async function ended(node, job = 1) {
  node.endJob(job);
  await node.pass(1);
  return node.job(job);
}

/** Goes through the phases on four CPUs from `first`, one with each call. */
function actor(node, job, first) {
  const { kernel } = node;
  const { pid, stepPath } = node.spawnTask({ ...BATCH, job, jobCpus: `${first}-${first + 3}` });
  const on = (cpu, more) =>
    kernel.spawn({ parent: pid, busy: 1, cpus: String(first + cpu), ...more });
  const starts = {
    busy: () => node.workers(pid, 4),
    serial: () => node.workers(pid, 1),
    piled: () => [on(0), on(0)],
    oversubscribed: () => node.workers(pid, 12),
    crowded: () => [...range(4).map((cpu) => on(cpu)), on(0, { parent: 1 })],
  };
  let running = [];
  return (kind) => {
    for (const worker of running) kernel.exit(worker);
    kernel.freeze(`${stepPath}/user`, kind === 'suspended');
    running = starts[kind]?.() ?? [];
  };
}

describe('drawn jobs', () => {
  const JOBS = 10;

  test.each(range(20))(`${JOBS} on one node, across a restart, from seed %i`, async (seed) => {
    const roll = dice(seed);
    const node = await fakeNode({ shape: `1x${4 * JOBS}x1` });
    const jobs = range(JOBS).map((index) => ({
      id: index + 1,
      phases: drawPhases(roll, 5, 28, index === 0 ? ['busy'] : undefined),
      act: actor(node, index + 1, 4 * index),
    }));
    const downSeconds = roll.upTo(30);
    const restart = async () => {
      for (const { current } of jobs) current.seconds += downSeconds;
      await node.restart(() => node.clock.pass(1000 * downSeconds));
    };
    const events = jobs.flatMap((job) =>
      [...job.phases, undefined].map((phase, index) => ({
        at: sum(job.phases.slice(0, index).map(({ seconds }) => seconds)),
        isEdge: [phase, job.phases[index - 1]].some((one) => one?.kind === 'suspended'),
        run: () => (phase ? job.act((job.current = phase).kind) : node.endJob(job.id)),
      })),
    );
    // A daemon that stops before it has seen a job suspended or resumed cannot know when that was.
    let restartAt = 10 + roll.upTo(90);
    while (events.some(({ at, isEdge }) => isEdge && at <= restartAt && at > restartAt - 4.1)) {
      restartAt--;
    }
    let now = 0;
    for (const { at, run } of [...events, { at: restartAt, run: restart }].sort(
      (a, b) => a.at - b.at,
    )) {
      await node.pass(at - now);
      now = at;
      await run();
    }
    await node.pass(1);
    for (const { id, phases } of jobs) {
      const job = await node.job(id);
      expectAccount(job.usage, truthOf(phases, 4), phases);
      const kinds = new Set(phases.map(({ kind }) => kind));
      const [piled, tooMany] = ['pile-up', 'oversubscribed'].map((code) =>
        codesOf(job).includes(code),
      );
      expect([piled, tooMany], JSON.stringify(phases)).toEqual([
        kinds.has('piled'),
        kinds.has('oversubscribed'),
      ]);
      if (!kinds.has('crowded')) expect(codesOf(job)).not.toContain('interference');
    }
    expect((await node.job(1)).findings).toEqual([]);
  });
});

describe('time adds up across breaks', () => {
  async function rounds(node, pid, count, [workers, seconds], pause) {
    for (let round = 0; round < count; round++) {
      const pids = node.workers(pid, workers);
      await node.pass(seconds);
      pids.forEach((worker) => node.kernel.exit(worker));
      await node.pass(pause);
    }
    return ended(node);
  }

  test('four rounds of too many workers are oversubscribed', async () => {
    const node = await fakeNode();
    const { pid } = node.spawnTask({ ...BATCH, jobCpus: '0-1' });
    expect(codesOf(await rounds(node, pid, 4, [8, 12], 3))).toEqual(['oversubscribed']);
  });

  test('a rare burst of them is not', async () => {
    const node = await fakeNode();
    const { pid } = node.spawnTask({ ...BATCH, jobCpus: '0-1' });
    node.workers(pid, 2);
    expect(codesOf(await rounds(node, pid, 8, [8, 4], 120))).toEqual([]);
  });

  test('short bursts between long sleeps leave idle cores', async () => {
    const node = await fakeNode({ config: 'audit.idle_after = 60' });
    const { pid } = node.spawnTask(BATCH);
    expect(codesOf(await rounds(node, pid, 6, [3, 2], 14))).toEqual(['idle-cores']);
  });

  test('a serial start is taken back once the job has needed its cores', async () => {
    const node = await fakeNode({ config: 'audit.idle_after = 20' });
    const { pid } = node.spawnTask({ ...BATCH, jobCpus: '0-7' });
    node.workers(pid, 1);
    await node.pass(27);
    expect(node.codes()).toEqual(['idle-cores']);
    const job = await rounds(node, pid, 1, [7, 40], 0);
    expect([
      codesOf(job),
      job.timeline.flatMap(({ kind, seconds }) => (seconds > 5 ? kind : [])),
    ]).toEqual([[], ['serial', 'busy']]);
    expect(job.usage.lostCpuSeconds).toBeCloseTo(7 * 27, -1.3);
  });
});

describe('too many threads', () => {
  const OPENMP = {
    maps: '7f00-7f01 r-xp 0 0:1 1 /usr/lib/libgomp.so.1\n',
    env: { OMP_NUM_THREADS: '3' },
  };

  test.each([
    ['three that spin for each other on two CPUs', '0-1', 3, OPENMP, ['oversubscribed']],
    ['two of those', '0-1', 2, OPENMP, []],
    ['three that do not', '0-1', 3, {}, []],
    ["Java's pool and its main thread on one CPU", '0', 2, { name: 'java' }, []],
  ])('%s', async (_, jobCpus, threads, program, codes) => {
    const node = await fakeNode();
    const { pid } = node.spawnTask({ ...BATCH, jobCpus, busy: 1, ...program });
    for (let more = 1; more < threads; more++) node.kernel.startThread(pid, { busy: 1 });
    await node.pass(30);
    expect(node.codes()).toEqual(codes);
  });
});

describe('all idle time is lost', () => {
  const GPUS = { gpus: ['0-3', '4-7'], slurm: { 'gres.conf': 'Name=gpu File=/dev/nvidia[0-1]' } };
  const WITH_GPU = { env: { CUDA_VISIBLE_DEVICES: '0' } };

  test.each([
    ['one core that sleeps', { jobCpus: '0' }, 1, []],
    ['two', { jobCpus: '0-1' }, 2, ['idle-cores']],
    ['a job that sleeps beside its GPU', WITH_GPU, 4, ['idle-cores']],
    ['one that feeds its GPU', { ...WITH_GPU, busy: 1 }, 0, []],
    ['an allocation with no step', { step: 'extern', uid: 0 }, 4, []],
    ['a shell', { step: 0, tty: 34816, env: { SLURM_PTY_PORT: '4000' } }, 4, []],
    [
      'a script that was submitted from one',
      { env: { SLURM_PTY_PORT: '4000' } },
      4,
      ['idle-cores'],
    ],
  ])('%s', async (_, task, lostCpus, codes) => {
    const node = await fakeNode({ ...GPUS, config: 'audit.idle_after = 30\naudit.interval = 4' });
    node.spawnTask({ ...BATCH, ...task });
    await node.pass(50);
    const { usage, findings } = await ended(node);
    expect(usage.lostCpuSeconds / 48).toBeCloseTo(lostCpus, 1);
    expect(sum((usage.losses ?? []).map(({ cpuSeconds }) => cpuSeconds))).toBeCloseTo(
      usage.lostCpuSeconds,
    );
    expect(codesOf({ findings }).filter((code) => code === 'idle-cores')).toEqual(codes);
  });
});

test('a busy moment does not decide how many cores a job needs', async () => {
  const node = await fakeNode({ config: 'audit.idle_after = 20' });
  const { pid } = node.spawnTask({ ...BATCH, busy: 1 });
  await node.pass(4);
  const starters = node.workers(pid, 3);
  await node.pass(2);
  starters.forEach((starter) => node.kernel.exit(starter));
  await node.pass(60);
  expect(node.findings()).toMatchObject([
    { fix: expect.not.stringContaining('quiet part'), details: { neededCores: 1 } },
  ]);
});

test("nor does Slurm's work before the job's first task", async () => {
  const node = await fakeNode({ config: 'audit.idle_after = 4\naudit.interval = 1' });
  const { kernel } = node;
  const cgroup = `${BASE}/job_1/step_batch/slurm`;
  await node.services.close();
  kernel.makeCgroup(`${BASE}/job_1`, { cpus: '0-3' });
  kernel.makeCgroup(cgroup);
  const stepd = kernel.spawn({ name: 'slurmstepd', cgroup, busy: 1 });
  await node.pass(3);
  await node.start();
  await node.pass(0.1);
  kernel.exit(stepd);
  node.spawnTask({ ...BATCH, busy: 1 });
  await node.pass(8);
  expect(node.findings()).toMatchObject([{ details: { busyCores: 1, neededCores: 1 } }]);
});

test('the program that left cores idle is named, also where an outsider ran beside it', async () => {
  const node = await fakeNode({ config: 'audit.idle_after = 20' });
  const { pid } = node.spawnTask(BATCH);
  const [unpacker] = node.workers(pid, 1, { name: 'tar' });
  await node.pass(4);
  node.kernel.exit(unpacker);
  node.workers(pid, 1, { name: 'solver', cpus: '0' });
  node.kernel.spawn({ busy: 1, cpus: '3' });
  await node.pass(60);
  expect(node.findings().find(({ code }) => code === 'idle-cores').program).toBe('solver');
});

test.for([
  ['was crowded by outsiders', [0, 1, 2, 3], [0, 0, 1, 1, 2, 2, 3, 3]],
  ['was piled up', [0, 0, 0, 0], []],
  ['was piled up beside an outsider', [0, 0, 0, 0], [3]],
])('a parallel part that %s counts with the cores it wanted', async ([, cpus, crowded]) => {
  const node = await fakeNode({ config: 'audit.idle_after = 20' });
  const { kernel } = node;
  const { pid } = node.spawnTask(BATCH);
  const running = [
    ...cpus.map((cpu) => kernel.spawn({ parent: pid, busy: 1, cpus: `${cpu}` })),
    ...crowded.map((cpu) => kernel.spawn({ busy: 1, cpus: `${cpu}` })),
  ];
  await node.pass(20);
  for (const one of running) kernel.exit(one);
  await node.pass(200);
  expect(node.findings().find(({ code }) => code === 'idle-cores').details.neededCores).toBe(4);
});

test("an outsider on another of the job's CPUs does not excuse a pile-up", async () => {
  const node = await fakeNode();
  node.workers(node.spawnTask(BATCH).pid, 2, { cpus: '0' });
  node.kernel.spawn({ busy: 1, cpus: '2' });
  await node.pass(30);
  expect(node.findings()[0]).toMatchObject({
    code: 'pile-up',
    lostCpuSeconds: expect.closeTo(30, -0.7),
  });
});

test('the last moments of a pile-up are stranded too, though its threads are gone', async () => {
  const node = await fakeNode();
  const act = actor(node, 1, 0);
  act('piled');
  await node.pass(41.7);
  act('asleep');
  await node.pass(6);
  expect((await ended(node)).usage.strandedCpuSeconds).toBeCloseTo(41.7, 0);
});

test('suspended time is not held', async () => {
  const node = await fakeNode();
  const { pid, stepPath } = node.spawnTask(BATCH);
  node.workers(pid, 4);
  await node.pass(15);
  node.kernel.freeze(`${stepPath}/user`);
  await node.pass(360);
  const { usage, suspended, findings } = await node.job();
  expect([suspended, findings, usage.lostCpuSeconds]).toEqual([true, [], expect.closeTo(0, 0)]);
  expect([usage.allocatedCpuSeconds, usage.suspendedSeconds]).toEqual([
    expect.closeTo(60, 0),
    expect.closeTo(360, -0.7),
  ]);
});

test('a step of the wall clock adds nothing, even while the daemon is down', async () => {
  const node = await fakeNode();
  const { clock } = node;
  const stepAnHour = () => {
    const before = clock.wallTime;
    clock.wallTime = () => before() + 3_600_000;
  };
  node.spawnTask({ ...BATCH, jobCpus: '0', busy: 1 });
  await node.pass(3);
  stepAnHour();
  await node.pass(2);
  await node.restart(stepAnHour);
  await node.pass(2);
  expect((await ended(node)).usage.allocatedCpuSeconds).toBeCloseTo(7, 0);
});

test('short jobs are counted almost whole', async () => {
  const node = await fakeNode();
  node.spawnTask({ ...BATCH, job: 99, jobCpus: '7', uid: BOB });
  for (const job of range(20)) {
    node.spawnTask({ ...BATCH, job: job + 1, jobCpus: '0', busy: 1 });
    await node.pass(4.1);
    node.endJob(job + 1);
  }
  await node.pass(1);
  const jobs = await node.services.jobs.ended({ uid: ALICE });
  expect(sum(jobs.map(({ usage }) => usage.usedCpuSeconds))).toBeGreaterThan(0.95 * 20 * 4.1);
});

test('where no cgroup counts, a large job is added up seldom, and its waiting is not lost', async () => {
  const node = await fakeNode();
  const { kernel } = node;
  const read = kernel.read.bind(kernel);
  kernel.read = (path) => (path.endsWith('cpu.stat') ? undefined : read(path));
  node.workers(node.spawnTask(BATCH).pid, 40, { cpus: '0' });
  await node.pass(75);
  const { usage, findings } = await node.job();
  const shares = [usage.usedCpuSeconds, usage.strandedCpuSeconds, findings[0].lostCpuSeconds];
  expect(shares.map((part) => part / usage.allocatedCpuSeconds)).toEqual(
    [0.25, 0.75, 0.75].map((share) => expect.closeTo(share, 1)),
  );
});

test('without schedstat, waiting is unknown and the daemon says so', async () => {
  const node = await fakeNode();
  const { kernel } = node;
  const read = kernel.readInBackground.bind(kernel);
  kernel.readInBackground = async (paths) =>
    (await read(paths)).map((text, index) => (paths[index].endsWith('schedstat') ? '' : text));
  node.workers(node.spawnTask(BATCH).pid, 4, { cpus: '0' });
  await node.pass(20);
  const { usage } = await node.job();
  expect([usage.waitedSeconds, usage.strandedCpuSeconds]).toEqual([undefined, undefined]);
  expect(node.problems()).toEqual([expect.stringContaining('schedstat')]);
});

test('a thread that only sleeps is no drift', async () => {
  const node = await fakeNode();
  const { pid } = await node.launch({ spec: 'observe,map_cpu:0', busy: 1 });
  const helper = node.kernel.startThread(pid);
  node.kernel.taskset(helper, '0-7');
  await node.pass(10);
  expect(node.codes()).toEqual([]);
  node.kernel.threads.get(helper).busy = 1;
  await node.pass(6);
  expect(node.codes()).toEqual(['drift']);
});

test('the memory map of a process that spans the node is not read', async () => {
  const node = await fakeNode();
  const read = new Set();
  node.kernel.before = (_, path) => void (/numa_maps/.test(path) && read.add(path));
  node.spawnTask({ anonymousMiB: 200 });
  const { pid } = node.spawnTask({ task: 1, cpus: '0', anonymousMiB: 200 });
  await node.pass(10);
  expect([...read]).toEqual([`/proc/${pid}/numa_maps`]);
});

test('a timeline stays short, and keeps its time and its long phases', () => {
  const phase = (index) => ({
    kind: index % 2 ? 'busy' : 'idle',
    seconds: index === 101 ? 5000 : 2,
    usedCpuSeconds: 1,
    neededCoreSeconds: 2,
    program: `step${index}`,
  });
  const timeline = range(1000)
    .map(phase)
    .reduce((all, one) => addPhase(all, one), []);
  const total = (key) => sum(timeline.map((one) => one[key]));
  expect([timeline.length, total('seconds'), total('usedCpuSeconds')]).toEqual([24, 6998, 1000]);
  expect(total('neededCoreSeconds')).toBe(2000);
  expect(timeline.map(({ program }) => program)).toContain('step101');
});
