import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { ALICE, BOB, fakeNode, ROOT } from '../support/fake-node.js';

const SERVICE = { name: 'rsync', cgroup: '/system.slice/backup.service' };

/** A settled job with a worker on each of its CPUs. In this order, CPU 7 is Slurm's 7, and 6 its 3. */
async function settledJob({ cpus = [1, 3, 5, 7], ...options } = {}) {
  const node = await fakeNode({ order: 'interleaved', ...options });
  const { kernel } = node;
  node.users.set(BOB, 'u2');
  const { pid } = node.spawnTask({ step: 'batch', jobCpus: cpus.join() });
  const workers = cpus.map((cpu) => kernel.spawn({ parent: pid, busy: 1, cpus: String(cpu) }));
  await node.pass(45);
  const intrude = ({ cgroup = '/', ...process } = SERVICE) => {
    kernel.makeCgroup(cgroup);
    return kernel.spawn({ busy: 1, cpus: '3', cgroup, ...process });
  };
  return { node, kernel, pid, workers, intrude };
}

describe('is raised within a minute, with its cause and the time taken', () => {
  test.each([
    ['service', SERVICE, 0.5],
    ['login', { uid: BOB, cgroup: '/user.slice/user-1001.slice/session-4.scope' }, 0.5],
    ['escaped', { uid: BOB, env: { SLURM_JOB_ID: '7', SLURM_LOCALID: '0' } }, 0.5],
    ['process', { busy: 0.12 }, 0.107],
    ['interrupts', { kind: 'irq', cpu: 3, share: 0.2 }, 0.2],
    ['hypervisor', { kind: 'steal', cpu: 3, share: 0.11 }, 0.11],
  ])('%s', async (cause, outsider, share) => {
    const { node, kernel, intrude } = await settledJob();
    if (outsider.kind) kernel.belowProcesses.push(outsider);
    else intrude(outsider);
    await node.pass(59);
    const { usage, findings } = await node.job();
    expect(findings).toMatchObject([{ code: 'interference', cause, details: { cpus: '3' } }]);
    expect(usage.takenCpuSeconds / (59 * share)).toBeCloseTo(1, 1);
    expect(usage.lostCpuSeconds).toBeCloseTo(0, 0);
  });
});

test('only root learns who it was, and how to confine it', async () => {
  const { node, kernel, intrude } = await settledJob();
  const pid = intrude({ ...SERVICE, uid: BOB, name: 'rs\x1bync' });
  await node.pass(60);
  const details = { pid, command: 'rs\x1bync', user: 'u2', unit: 'backup.service' };
  const [forRoot] = (await node.job(1, ROOT)).findings;
  expect(forRoot).toMatchObject({ details, message: expect.stringContaining('"rs\\x1bync"') });
  expect(node.findings()).toEqual([forRoot]);
  expect(node.lines('finding')).toMatchObject([{ forRoot: { details } }]);
  expect(forRoot.fix.replace(/ +#.*/g, '').split('\n')).toEqual([
    'systemctl set-property backup.service AllowedCPUs=6',
    'CpuSpecList=3',
  ]);

  const { jobs } = node.services;
  const seenByOthers = async () =>
    JSON.stringify(
      await Promise.all(
        [{ uid: ALICE }, 'monitoring'].flatMap((viewer) => [
          jobs.findings(viewer),
          jobs.running(viewer),
          jobs.ended(viewer),
          node.job(1, viewer),
        ]),
      ),
    );
  expect(await seenByOthers()).toContain("not the job's doing");
  expect(await seenByOthers()).not.toMatch(/backup|ync|u2/);

  await kernel.write(`/sys/fs/cgroup${SERVICE.cgroup}/cpuset.cpus`, '6');
  await node.pass(20);
  expect(node.codes()).toEqual([]);
  node.endJob();
  await node.pass(1);
  expect(await seenByOthers()).not.toMatch(/backup|ync|u2/);
});

test('workers that wait for the one that is held up are not blamed', async () => {
  const { node, kernel, workers, intrude } = await settledJob({ config: 'audit.idle_after = 20' });
  range(6).forEach(() => intrude());
  for (const pid of workers) kernel.threads.get(pid).busy = kernel.cpusOf(pid) === '3' ? 1 : 1 / 7;
  await node.pass(120);
  const { usage, findings } = await node.job();
  expect(findings.map(({ code }) => code)).toEqual(['interference']);
  expect(usage.idleCpuSeconds + usage.strandedCpuSeconds).toBeGreaterThan(300);
  expect(usage.lostCpuSeconds).toBeLessThan(5);
});

test('too many threads beside outsiders leave no core idle', async () => {
  const { node, pid, intrude } = await settledJob({
    cpus: [1, 3],
    config: 'audit.idle_after = 20',
  });
  node.workers(pid, 6);
  for (const cpu of range(16)) intrude({ cpus: cpu % 2 ? '1' : '3' });
  await node.pass(120);
  expect(node.codes().sort()).toEqual(['interference', 'oversubscribed']);
});

test('an outsider that comes for 4 s in every 15 is found', async () => {
  const { node, kernel, intrude } = await settledJob();
  const thread = kernel.threads.get(intrude());
  for (const [busy, seconds] of range(4).flatMap(() => [
    [1, 4],
    [0, 11],
  ])) {
    thread.busy = busy;
    await node.pass(seconds);
  }
  expect(node.lines('finding')).toMatchObject([{ code: 'interference', cause: 'service' }]);
});

test.each([
  ['work on other CPUs', { cpus: '0' }, {}],
  ['less than a tenth of a CPU', { busy: 0.06 }, {}],
  ['a single burst', { seconds: 12 }, {}],
  ['a site that shares cores', {}, { slurm: { 'slurm.conf': 'SelectTypeParameters=CR_CPU' } }],
  ['a site that says it does', {}, { config: 'audit.oversubscribed = true' }],
])('nothing is raised for %s', async (_, { seconds = 70, ...outsider }, site) => {
  const { node, kernel, intrude } = await settledJob(site);
  const pid = intrude({ ...SERVICE, ...outsider });
  const touched = [];
  kernel.before = (call, tid) => void (call === 'setAffinity' && touched.push(tid));
  await node.pass(seconds);
  kernel.exit(pid);
  await node.pass(50);
  expect([node.lines('finding'), touched]).toEqual([[], []]);
});
