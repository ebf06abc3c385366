import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { applyIntent } from '../../src/bind/hold/apply.ts';
import { mountedHierarchies } from '../../src/node/linux/cgroups.ts';
import { FolderWatches } from '../../src/node/linux/folder-watches.ts';
import { LINUX } from '../../src/node/linux/kernel.ts';
import { readStartTime } from '../../src/node/linux/procfs.ts';
import { CAN_MAKE_CPUSETS } from '../support/cgroups.js';
import { cpusOf, ids, sysfsOf } from '../support/machines.js';
import {
  A,
  ALL_CPUS,
  B,
  BOTH,
  cpusOfProcess,
  CTL,
  execute,
  HOOKED_TASK,
  IS_ROOT,
  masksOfThreads,
  NOBODY,
  reportedCpus,
  start,
  startDaemon,
  taskVariables,
} from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { slurmLikeNode } from '../support/slurm-like-node.js';
import { audits, FAST_AUDITS, findingsOf } from '../support/workloads.js';

const bindThrough = async (daemon) => {
  const env = { ...daemon.env, ...taskVariables(`strict,repair,map_cpu:${A}`) };
  return reportedCpus((await execute('sh', ['-c', HOOKED_TASK], { env })).stdout);
};

describe('state', () => {
  test('a state folder that cannot be made costs only the saving', async () => {
    const daemon = await startDaemon({ folder: scratch({ config: '', state: 'a file' }) });
    expect(await bindThrough(daemon)).toEqual([A]);
    expect(await daemon.get('/healthz')).toMatchObject({ status: 'degraded' });
  });

  // The mount exists only in the daemon's own mount namespace.
  const canMount =
    IS_ROOT && execFileSync('sh', ['-c', 'unshare -m true 2>&1 && echo yes || :']).includes('yes');
  test.runIf(canMount).each([
    [
      'full',
      'mount -t tmpfs -o size=4k none "$0" && head -c 4096 /dev/zero >"$0/filler"',
      'ENOSPC',
    ],
    ['read-only', 'mount -t tmpfs -o ro none "$0"', 'EROFS'],
  ])('so does a %s one', async (_, mount, cause) => {
    const folder = scratch({ config: '', 'state/x': '' });
    const wrapper = ['unshare', '-m', 'sh', '-c', `${mount} && exec "$@"`, join(folder, 'state')];
    const daemon = await startDaemon({ folder, wrapper });
    expect(await bindThrough(daemon)).toEqual([A]);
    expect((await daemon.get('/healthz')).problems).toEqual([expect.stringContaining(cause)]);
  });

  test.runIf(B)('an intent whose pid has gone to another process is set aside', async () => {
    const daemon = await startDaemon({ config: FAST_AUDITS });
    const { pid } = start('sleep', [600]);
    await daemon.call('POST', '/v1/bindings', { pid, spec: `map_cpu:${A}`, localId: 0 });
    await daemon.stop();
    const file = join(daemon.folder, 'state/intents.jsonl');
    writeFileSync(file, readFileSync(file, 'utf8').replaceAll(/"startTime":\d+/g, '"startTime":1'));
    await execute('taskset', ['-pc', B, pid]);
    const { log } = await startDaemon({ folder: daemon.folder });
    expect(log).toContainEqual(expect.objectContaining({ pids: [pid] }));
    expect(cpusOfProcess(pid)).toBe(B);
  });
});

test('a burst that may have overflowed the queue of events asks for a rescan', async () => {
  const folder = scratch();
  let overflows = 0;
  const watches = new FolderWatches(() => overflows++);
  onTestFinished(() => watches.keepOnly(new Set()));
  watches.add(folder, () => {});
  mkdirSync(join(folder, 'one'));
  await delay(50);
  expect(overflows).toBe(0);
  const queueLength = Number(readFileSync('/proc/sys/fs/inotify/max_queued_events', 'utf8'));
  for (let events = 0; events <= queueLength; events += 2) {
    mkdirSync(join(folder, 'x'));
    rmSync(join(folder, 'x'), { recursive: true });
  }
  await expect.poll(() => overflows).toBeGreaterThan(0);
});

test.runIf(B)('without a daemon, run holds its tasks itself', async () => {
  const task = `taskset -pc ${B} $$ >/dev/null; until grep -q "list:.${A}$" /proc/$$/status; do sleep 0.1; done`;
  const { status } = await execute(process.execPath, [
    CTL,
    'run',
    '-n',
    1,
    '--bind',
    `repair,map_cpu:${A}`,
    'sh',
    '-c',
    task,
  ]);
  expect(status).toBe(0);
});

test.runIf(B)('the daemon moves to the cores that Slurm reserves', async () => {
  const cpus = ids(ALL_CPUS).ids.at(-1) + 1;
  const folder = scratch({
    ...sysfsOf(cpusOf(`1x${cpus}x1`)),
    'slurm.conf': `NodeName=localhost CoresPerSocket=${cpus} CpuSpecList=${B}`,
  });
  const { child } = await startDaemon({
    config: `topology.sysroot = "${folder}"\nslurm.conf = "${folder}/slurm.conf"`,
  });
  expect(new Set(masksOfThreads(child.pid).values())).toEqual(new Set([B]));
});

describe.runIf(CAN_MAKE_CPUSETS && B)('in the middle of a binding', () => {
  /** Applies a fence, with `interfere` run just before the cpuset is written. */
  async function interfered(interfere, changes = {}) {
    const { launch, cgroups } = await slurmLikeNode();
    const task = await launch({ jobCpus: BOTH });
    const { cpuset } = mountedHierarchies();
    const write = cpuset.write.bind(cpuset);
    cpuset.write = async (...args) => {
      cpuset.write = write;
      await interfere(task, cgroups);
      return write(...args);
    };
    const intent = {
      pid: task.pid,
      startTime: readStartTime(LINUX, task.pid),
      cgroup: task.path,
      ownsCgroup: true,
      hold: 'fence',
      cpus: ids(B),
    };
    await expect(
      applyIntent({ cpusets: cpuset, kernel: LINUX }, { ...intent, ...changes }, [task.pid]),
    ).rejects.toThrow('the kernel refused');
    return { task, cgroups };
  }

  test('the cgroup is removed', () => interfered((task, cgroups) => cgroups.remove(task.path)));

  test('the process exits, and its cpuset is put back', async () => {
    const { task, cgroups } = await interfered(
      ({ child }) => child.kill('SIGKILL') && child.exited,
    );
    expect(cgroups.cpus(task.path)).toBe(BOTH);
  });

  test("the pid is another process's, which is left as it was", async () => {
    const { task, cgroups } = await interfered(() => {}, { startTime: 1 });
    expect([cpusOfProcess(task.pid), cgroups.cpus(task.path)]).toEqual([BOTH, BOTH]);
  });
});

describe.runIf(CAN_MAKE_CPUSETS && B)('under running tasks', () => {
  test('threads born during a repair are caught by the next', async () => {
    const { launch } = await slurmLikeNode(FAST_AUDITS);
    const folder = scratch();
    execFileSync('cc', [
      '-pthread',
      '-o',
      join(folder, 'breed'),
      join(import.meta.dirname, 'breed.c'),
    ]);
    const { pid, child } = await launch({
      spec: `repair,map_cpu:${A}`,
      jobCpus: BOTH,
      command: `taskset -c ${B} ${folder}/breed`,
    });
    await once(child.stderr, 'data');
    await expect.poll(() => new Set(masksOfThreads(pid).values())).toEqual(new Set([A]));
  });

  test("a step that loses a task's CPU is reported, and not fought", async () => {
    const { launch, cgroups, daemon } = await slurmLikeNode(FAST_AUDITS);
    const { path, stepPath, pid } = await launch({ spec: `map_cpu:${B}`, jobCpus: BOTH });
    daemon.child.kill('SIGSTOP');
    for (const cgroup of [path, stepPath]) cgroups.write(cgroup, A);
    daemon.child.kill('SIGCONT');
    await expect.poll(() => findingsOf(daemon)).toMatchObject([{ code: 'cpuset-mismatch' }]);
    expect([cgroups.cpus(stepPath), cpusOfProcess(pid)]).toEqual([A, A]);
  });

  test('a caller that lies about its job, step, local id or CPUs gains nothing', async () => {
    const { launch, daemon, cgroups } = await slurmLikeNode(FAST_AUDITS);
    const asUser = `setpriv --reuid=${NOBODY} --regid=${NOBODY} --clear-groups`;
    const other = await launch({ job: 2, uid: NOBODY, jobCpus: B, command: `${asUser} sleep 600` });
    const own = cgroups.task({ uid: NOBODY, jobCpus: A });
    const claim = async (fields) => {
      const body = JSON.stringify({ pid: '$$', localId: 0, ...fields }).replace(
        '"$$"',
        () => `'$$'`,
      );
      const curl = `curl -s --unix-socket ${daemon.socket} -H content-type:application/json -d '${body}' localhost/v1/bindings`;
      const { stdout } = await execute('sh', ['-c', `${own.join}; exec ${asUser} ${curl}`]);
      return JSON.parse(stdout);
    };
    const lies = {
      SLURM_JOB_ID: '2',
      SLURM_STEP_ID: '7',
      SLURM_CPU_BIND_LIST: B,
      SLURM_CPU_BIND_TYPE: 'map_cpu:',
    };
    expect(await claim({ spec: 'none', env: lies, localId: 900 })).toMatchObject({
      job: '1',
      step: '0',
      cpus: A,
    });
    expect(await claim({ spec: `map_cpu:${B}`, env: lies })).toMatchObject({
      code: 'outside-allocation',
    });
    expect(await claim({ spec: 'none', cpus: BOTH })).toMatchObject({ code: 'outside-allocation' });
    expect(await claim({ spec: 'none', pid: other.pid })).toMatchObject({ code: 'forbidden' });
    expect(await claim({ spec: 'none', job: 2 })).toMatchObject({ code: 'bad-request' });
    await audits(daemon, 2);
    expect(cpusOfProcess(other.pid)).toBe(B);
  });
});
