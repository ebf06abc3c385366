// One contract for the real kernel and for the fake that the daemon's tests run on.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { mountedHierarchies } from '../../src/node/linux/cgroups.ts';
import { within } from '../../src/base/clock.ts';
import { errnoOf } from '../../src/base/files.ts';
import { LINUX } from '../../src/node/linux/kernel.ts';
import * as proc from '../../src/node/linux/procfs.ts';
import { readCpuTimes, readThreadTimes } from '../../src/node/linux/cpu-time.ts';
import { parseThreadGroups } from '../../src/node/linux/sweep.ts';
import { CAN_MAKE_CPUSETS, SlurmLikeCgroups } from '../support/cgroups.js';
import { FakeKernel } from '../support/fake-kernel.js';
import { ids } from '../support/machines.js';
import { A, ALL_CPUS, B, BOTH, start } from '../support/programs.js';

const UID = process.getuid();

function real() {
  const children = new Map();
  let cgroups;
  const base = () => {
    if (!cgroups) onTestFinished(() => cgroups.remove());
    return (cgroups ??= new SlurmLikeCgroups());
  };
  return {
    kernel: LINUX,
    parent: process.pid,
    wait: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
    async spawn({ cgroup, busy, threads } = {}) {
      const script = `console.log(); ${busy ? 'for (;;);' : 'setInterval(() => {}, 1e6)'}`;
      const [program, ...args] =
        threads || busy ? [process.execPath, '-e', script] : ['sh', '-c', 'echo; read -r _'];
      const child = start(program, args, { env: { COLOUR: 'red' } });
      await once(child.stdout, 'data');
      if (cgroup) writeFileSync(base().file(cgroup, 'cgroup.procs'), String(child.pid));
      children.set(child.pid, child);
      return child.pid;
    },
    kill: (pid) => children.get(pid).kill('SIGKILL') && children.get(pid).exited,
    makeCgroup(name, cpus) {
      base().make(`${base().base}/${name}`, cpus);
      return `${base().base}/${name}`;
    },
    removeCgroup: (path) => base().remove(path),
  };
}

function fake() {
  const kernel = new FakeKernel(ALL_CPUS);
  const parent = kernel.spawn({ uid: UID, name: 'sh' });
  return {
    kernel,
    parent,
    wait: (ms) => kernel.clock.advance(ms),
    spawn({ threads, busy, ...given } = {}) {
      const pid = kernel.spawn({ parent, env: { COLOUR: 'red' }, busy: busy ? 1 : 0, ...given });
      if (threads) kernel.startThread(pid);
      return pid;
    },
    kill: (pid) => kernel.exit(pid),
    makeCgroup: (name, cpus) => (kernel.makeCgroup(`/base/${name}`, { cpus }), `/base/${name}`),
    removeCgroup: (path) => kernel.removeCgroup(path),
  };
}

async function errnoFrom(work) {
  try {
    return await work();
  } catch (error) {
    return errnoOf(error);
  }
}

describe.runIf(B).each([
  ['the real kernel', real, CAN_MAKE_CPUSETS],
  ['the fake', fake, true],
])('%s', (_, world, hasCgroups) => {
  test('tells of a process while it lives, and of nothing after', async () => {
    const { kernel, parent, spawn, kill } = world();
    const before = proc.readLastPid(kernel);
    const pid = await spawn();
    const id = { pid, startTime: proc.readStartTime(kernel, pid) };
    const status = {
      pid,
      parent,
      name: 'sh',
      uid: UID,
      effectiveUid: UID,
      threads: 1,
      stopped: false,
    };
    expect(proc.readStatus(kernel, pid)).toMatchObject({ ...status, namespacePids: [pid] });
    expect(proc.readLastPid(kernel)).not.toBe(before);
    expect(proc.listChildren(kernel, parent)).toContain(pid);
    expect(await proc.findProcesses(kernel, 'sh')).toContain(pid);
    const environ = [`/proc/${pid}/environ`];
    expect((await kernel.readInBackground(environ))[0].split('\0')).toContain('COLOUR=red');
    expect([proc.isAlive(kernel, id), proc.isAlive(kernel, { pid, startTime: -1 })]).toEqual([
      true,
      false,
    ]);

    await kill(pid);
    expect([proc.isAlive(kernel, id), proc.readStatus(kernel, pid)]).toEqual([false, undefined]);
    expect([proc.listThreads(kernel, pid), await kernel.readInBackground(environ)]).toEqual([
      [],
      [''],
    ]);
    expect(await errnoFrom(() => kernel.getAffinity(pid))).toBe('ESRCH');
    expect(await errnoFrom(() => kernel.setAffinity(pid, ids(A)))).toBe('ESRCH');
    expect(await kernel.groupByMask([String(pid)])).toEqual(['']);
  });

  test("a mask is one thread's, is cut down in silence, and may not be empty", async () => {
    const { kernel, spawn } = world();
    const pid = await spawn({ threads: true });
    const tid = proc.listThreads(kernel, pid).at(-1);
    expect(proc.readStatus(kernel, tid).pid).toBe(pid);
    kernel.setAffinity(pid, ids(A));
    kernel.setAffinity(tid, ids(`${B},8000`));
    const [sample] = await kernel.groupByMask([`${pid}\n${tid}\n`]);
    expect(parseThreadGroups(sample).map(({ cpus, tids }) => [String(cpus), tids])).toEqual([
      [A, [pid]],
      [B, [tid]],
    ]);
    expect(await errnoFrom(() => kernel.setAffinity(pid, ids('8000')))).toBe('EINVAL');
  });

  test("a busy thread's time grows, and a sleeping one's does not", async () => {
    const { kernel, spawn, wait } = world();
    const tids = [await spawn({ busy: true }), await spawn()];
    await wait(100);
    const [before, times] = [await readThreadTimes(kernel, tids), await readCpuTimes(kernel)];
    await wait(300);
    const after = await readThreadTimes(kernel, tids);
    expect(tids.map((tid) => after.get(tid).ran > before.get(tid).ran)).toEqual([true, false]);
    const now = await readCpuTimes(kernel);
    expect([...now.keys()]).toEqual(expect.arrayContaining([+A, +B]));
    for (const [cpu, { idle }] of now) expect(idle).toBeGreaterThanOrEqual(times.get(cpu).idle);
  });

  test('timers fire in order unless cancelled, and a wait can be given up', async () => {
    const { kernel, wait } = world();
    const { clock } = kernel;
    const [fired, start] = [[], clock.now()];
    clock.after(20, () => fired.push('late'));
    clock.after(5, () => fired.push('early'));
    clock.after(10, () => fired.push('cancelled'))();
    const given = within(clock, 10, new Promise(() => {}));
    await wait(50);
    expect([fired, await given, clock.now() > start]).toEqual([['early', 'late'], undefined, true]);
  });

  test.runIf(hasCgroups)('a cpuset confines its threads, and is read back', async () => {
    const { kernel, spawn, makeCgroup, removeCgroup } = world();
    const { cpuset } = mountedHierarchies(kernel);
    const [step, task] = [makeCgroup('step', BOTH), makeCgroup('step/task')];
    const pid = await spawn({ cgroup: task });
    expect(proc.parseCgroups(kernel.read(`/proc/${pid}/cgroup`)).get(cpuset.controller)).toBe(task);
    expect([cpuset.children(step), cpuset.threadsBelow(step)]).toEqual([[task], [pid]]);
    await cpuset.write(task, 'cpus', ids(B));
    kernel.setAffinity(pid, ids(BOTH));
    const seen = [
      cpuset.requested(task, 'cpus'),
      cpuset.effective(task, 'cpus'),
      kernel.getAffinity(pid),
    ];
    expect(seen.map(String)).toEqual([B, B, B]);
    expect(await errnoFrom(() => kernel.setAffinity(pid, ids(A)))).toBe('EINVAL');
    await expect(cpuset.write(task, 'mems', ids('1000'))).rejects.toThrow();

    const inode = cpuset.inode(task);
    await removeCgroup(task);
    expect([cpuset.inode(task), cpuset.requested(task, 'cpus')]).toEqual([undefined, undefined]);
    expect(await errnoFrom(() => cpuset.write(task, 'cpus', ids(B)))).toBe('ENOENT');
    expect(cpuset.inode(makeCgroup('step/task'))).not.toBe(inode);
  });

  test.runIf(hasCgroups)('a watch hears of new cgroups and of writes', async () => {
    const { kernel, makeCgroup } = world();
    const { cpuset } = mountedHierarchies(kernel);
    const [job, events, watches] = [makeCgroup('job', BOTH), [], kernel.watchFolders(() => {})];
    onTestFinished(() => watches.keepOnly(new Set()));
    expect(watches.add(cpuset.folder(job), (...event) => events.push(event))).toBe(true);
    await cpuset.write(job, 'cpus', ids(A));
    makeCgroup('job/step');
    await expect
      .poll(() => events)
      .toEqual(
        expect.arrayContaining([
          [false, 'cpuset.cpus'],
          [true, 'step'],
        ]),
      );
  });
});

test('a process that ends while /proc is listed takes no other out of the list', async () => {
  const churn = 'echo; while :; do for _ in 1 2 3 4 5 6 7 8; do true & done; wait; done';
  await once(start('sh', ['-c', churn]).stdout, 'data');
  const lists = Array.from({ length: 5000 }, () => LINUX.subfolders('/proc'));
  expect(lists.filter((names) => !names.includes(String(process.pid)))).toHaveLength(0);
});
