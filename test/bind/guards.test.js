// What keeps a binding inside its allocation, and a cpuset from needless writes.
import { expect, test } from 'vitest';
import { BASE, fakeNode } from '../support/fake-node.js';

function recordWrites({ kernel }) {
  const writes = [];
  kernel.before = (call, path) => void (call === 'write' && writes.push(path));
  return writes;
}

test('the CPUs that a call names must be among those of its step', async () => {
  const node = await fakeNode();
  const { pid } = node.spawnTask({ stepCpus: '0-3' });
  const call = (cpus) => node.call(pid, { pid, localId: 0, spec: 'repair,none', cpus });
  expect(await call('3-4')).toMatchObject({ code: 'outside-allocation' });
  expect((await call('2-3')).outcome.cpus).toBe('2-3');
});

test('a cpuset that is already right is not written again', async () => {
  const node = await fakeNode();
  const { pid } = await node.launch({ spec: 'map_cpu:1' });
  const writes = recordWrites(node);
  const { result } = await node.call(pid, { pid, localId: 0, spec: 'map_cpu:1' });
  expect([result, writes]).toEqual(['bound', []]);
});

test('a fence is not restored with a CPU that Slurm has taken from the step', async () => {
  const node = await fakeNode();
  const { cgroup, stepPath } = await node.launch({ spec: 'mask_cpu:0x3' });
  for (const path of [`${stepPath}/user`, cgroup]) {
    await node.kernel.write(`/sys/fs/cgroup${path}/cpuset.cpus`, '1-2');
  }
  const writes = recordWrites(node);
  await node.pass(10);
  expect([node.codes(), writes]).toEqual([['cpuset-mismatch'], []]);
});

test('an allocation is written only where Slurm wrote no cpuset', async () => {
  const node = await fakeNode({ config: 'cgroup.write_allocations = true' });
  const cpusOfJob = async (job, jobCpus) => {
    await node.services.registrar.register(String(job), { cpuIds: '6' }, 1);
    return node.kernel.cpusetOf((await node.launch({ job, jobCpus })).cgroup);
  };
  expect([await cpusOfJob(1, '0-1'), await cpusOfJob(2, '')]).toEqual(['0-1', '6']);
});

test.each(['batch', 'extern', 'interactive'])('the %s step is never bound', async (step) => {
  const node = await fakeNode();
  const { pid, result } = await node.launch({ step, spec: 'map_cpu:1' });
  expect([result, node.kernel.cpusOf(pid)]).toEqual(['left_alone', '0-7']);
});

test('a task that is only observed stays where it has gone', async () => {
  const node = await fakeNode();
  const { pid } = await node.launch({ spec: 'observe,map_cpu:1' });
  node.kernel.taskset(pid, '2');
  await node.pass(10);
  expect(node.kernel.cpusOf(pid)).toBe('2');
});

test("a user's own cgroup is not Slurm's, whatever its name", async () => {
  const { kernel, services } = await fakeNode();
  const cgroup = `/user.slice/mine${BASE}/job_1/step_0/user/task_0`;
  kernel.makeCgroup(cgroup);
  const location = services.node.view.cgroups.locate(kernel.spawn({ cgroup }));
  expect(location).toMatchObject({ step: undefined, underSlurm: false });
});
