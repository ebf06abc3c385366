import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  A,
  ALL_CPUS,
  B,
  cpusOfProcess,
  execute,
  HOOK,
  HOOKED_TASK,
  hookForAnyone,
  IS_ROOT,
} from '../support/programs.js';
import { NOBODY, reportedCpus, start, startDaemon, taskVariables } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

const task = (env) => execute('sh', ['-c', HOOKED_TASK], { env });

describe.skipIf(!B)('as a TaskProlog', () => {
  test('binds its parent, and tells Slurm what to export', async () => {
    const { env } = await startDaemon();
    const { stdout } = await task({ ...env, ...taskVariables(`map_cpu:${A},${B}`, 1, 2) });
    expect(stdout).toBe(
      `export AFFINITY_CPUS=${B}\nexport AFFINITY_LOCAL_ID=1\nunset SLURM_AFFINITY_BIND\nCpus_allowed_list:\t${B}\n`,
    );
  });

  test('a refusal fails the task, and stays text', async () => {
    const { env } = await startDaemon();
    const script = `export SLURM_AFFINITY_BIND="$(printf 'x"\\377\\nexport A=1')"; ${HOOKED_TASK}`;
    const { status, stdout } = await execute('sh', ['-c', script], {
      env: { ...env, ...taskVariables('') },
    });
    expect(status).toBe(1);
    expect(stdout).toMatch(/^(print affinityd: .*\n){3}$/);
  });

  test('off binds nothing, and says nothing with the daemon away', async () => {
    const { env } = await startDaemon({ config: `binding.default = "map_cpu:${A}"` });
    for (const where of [env, { AFFINITY_SOCKET: join(scratch(), 'absent') }]) {
      expect(await task({ ...where, ...taskVariables('strict,off') })).toMatchObject({
        status: 0,
        stdout: `Cpus_allowed_list:\t${ALL_CPUS}\n`,
      });
    }
  });

  test('takes back what an enclosing task was given, but not what the user changed', async () => {
    const { stdout } = await task({
      ...taskVariables(''),
      AFFINITY_SOCKET: join(scratch(), 'absent'),
      AFFINITY_EXPORTED: 'OMP_NUM_THREADS=4 nonsense OMP_PLACES=cores',
      OMP_NUM_THREADS: 4,
      OMP_PLACES: 'sockets',
    });
    expect(stdout.match(/^unset .*/gm)).toEqual([
      'unset OMP_NUM_THREADS',
      'unset AFFINITY_EXPORTED',
    ]);
  });

  test('leaves the step of an mpirun alone', async () => {
    const { env } = await startDaemon({ config: 'slurm.version = "22.05"' });
    const lone = { ...env, SLURM_STEP_NUM_TASKS: 2, SLURM_STEP_NUM_NODES: 2 };
    const marked = await task({
      ...env,
      ...taskVariables('strict,cores'),
      SLURM_EXTERNAL_LAUNCHER: 1,
    });
    expect(marked.stdout).toBe(`Cpus_allowed_list:\t${ALL_CPUS}\n`);
    const guessed = await task({ ...lone, ...taskVariables(`map_cpu:${A},${B}`) });
    expect(guessed.stdout).toMatch(new RegExp(`^print .*not applied.*\n.*\t${ALL_CPUS}\n$`));
    const inherited = await task({ ...lone, ...taskVariables('auto'), SLURM_CPUS_PER_TASK: 1 });
    expect(reportedCpus(inherited.stdout)).toEqual([ALL_CPUS]);
    const forced = await task({ ...lone, ...taskVariables(`strict,repair,map_cpu:${A},${B}`) });
    expect(reportedCpus(forced.stdout)).toEqual([A]);
  });

  test('a thawed daemon binds no task that gave up waiting', async () => {
    const daemon = await startDaemon();
    const sleeper = start('sleep', [60]);
    daemon.child.kill('SIGSTOP');
    const env = { ...daemon.env, ...taskVariables(`map_cpu:${A}`), SLURM_TASK_PID: sleeper.pid };
    const result = await execute(HOOK, [], { env: { ...env, AFFINITY_TIMEOUT: 0.2 } });
    expect(result).toMatchObject({ status: 0, stdout: expect.stringContaining('timed out') });
    daemon.child.kill('SIGCONT');
    await expect.poll(() => daemon.log.map((line) => line.code)).toContain('caller-gone');
    expect(cpusOfProcess(sleeper.pid)).toBe(ALL_CPUS);
  });

  test.runIf(IS_ROOT)("one user cannot bind another's process", async () => {
    const daemon = await startDaemon();
    const victim = start('sleep', [60]);
    const env = { ...daemon.env, ...taskVariables(`map_cpu:${A}`), SLURM_TASK_PID: victim.pid };
    const result = await execute(hookForAnyone(), [], { env, uid: NOBODY });
    expect(result).toMatchObject({ status: 1, stdout: expect.stringContaining('another user') });
    expect(cpusOfProcess(victim.pid)).toBe(ALL_CPUS);
  });

  test.runIf(IS_ROOT)('a pid is read in the namespace of the caller', async () => {
    const { env } = await startDaemon();
    const namespace = ['--pid', '--fork', '--mount-proc', 'sh', '-c', HOOKED_TASK];
    const initBefore = cpusOfProcess(1);
    const { stdout } = await execute('unshare', namespace, {
      env: { ...env, ...taskVariables(`map_cpu:${B}`) },
    });
    expect([reportedCpus(stdout), cpusOfProcess(1)]).toEqual([[B], initBefore]);
  });
});

describe('with the daemon away', () => {
  test.each([
    ['cores', 0, /^print affinityd: binding not applied .*Slurm's own binding stays\nCpus/],
    ['Quiet+cores', 0, /^Cpus/],
    ['', 0, /^Cpus/],
    ['cores,strict', 1, /^print .*strict\n$/],
  ])('the request %j exits with %i', async (spec, status, output) => {
    expect(await task(taskVariables(spec))).toMatchObject({
      status,
      stdout: expect.stringMatching(output),
    });
  });

  test.each(['prolog_slurmd', 'epilog_slurmd', 'prolog_slurmctld'])(
    '%s succeeds',
    async (context) => {
      const env = { SLURM_SCRIPT_CONTEXT: context, SLURM_JOB_ID: 1 };
      expect(await execute(HOOK, [], { env })).toMatchObject({ status: 0, stdout: '' });
    },
  );

  test.each([
    'nonsense',
    'HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\nexport AFFINITY_CPUS=1\n',
    'HTTP/1.1 500 Oops\r\ncontent-length: 2\r\n\r\nno',
  ])('the answer %j is not obeyed, and the task runs', async (answer) => {
    const socket = join(scratch(), 'socket');
    const server = createServer((connection) => connection.resume().end(answer)).listen(socket);
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    const result = await task({ ...taskVariables('cores'), AFFINITY_SOCKET: socket });
    expect(result).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/^print .*not applied.*\nCpus/),
    });
  });
});
