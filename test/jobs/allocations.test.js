import { expect, test } from 'vitest';
import { MAX_ALLOCATIONS } from '../../src/jobs/state/allocations.ts';
import { ALICE, fakeNode } from '../support/fake-node.js';

async function registeredJob(config) {
  const node = await fakeNode({ config });
  const put = (job, fields) => node.services.registrar.register(String(job), fields, 1);
  await put(1, { cpuIds: '2-3' });
  const task = await node.launch({ jobCpus: '' });
  await node.pass(3);
  return { node, put, task };
}

test('what is told later of the same run adds to what is known', async () => {
  const { node, put } = await registeredJob();
  await put(1, { uid: ALICE, gpus: '' });
  await node.pass(3);
  expect(await node.job()).toMatchObject({ cpus: '2-3', uid: ALICE });
});

test("a new run's prolog inherits nothing, even before an audit has seen the old one end", async () => {
  const { node, put } = await registeredJob();
  node.endJob();
  await put(1, { uid: 7 });
  await node.pass(3);
  node.spawnTask({ jobCpus: '' });
  const { cpus, uid } = await node.job();
  expect([cpus, uid]).toEqual([undefined, 7]);
});

test('jobs that never come cannot push out one that runs', async () => {
  const { node, put } = await registeredJob();
  for (let job = 2; job <= MAX_ALLOCATIONS + 1; job++) await put(job, { cpuIds: '7' });
  for (const job of [2, 3]) node.spawnTask({ job, jobCpus: '' });
  const cpus = [(await node.job(1)).cpus, (await node.job(2)).cpus, (await node.job(3)).cpus];
  expect(cpus).toEqual(['2-3', undefined, '7']);
});

test('an allocation is written where Slurm wrote none and the site opts in', async () => {
  const { node, task } = await registeredJob('cgroup.write_allocations = true');
  expect(node.kernel.cpusOf(task.pid)).toBe('2-3');
});
