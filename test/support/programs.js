// The built programs, run as a user would run them.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { request } from 'node:http';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { IdSet } from '../../src/node/ids/id-set.ts';
import { scratch } from './scratch.js';

export const PROJECT = join(import.meta.dirname, '../..');

/** The programs of a built checkout. */
export const programsIn = (folder) => ({
  ctl: join(folder, 'dist/affinityctl.cjs'),
  daemon: join(folder, 'dist/affinityd.cjs'),
  hook: join(folder, 'build/Release/affinity-hook'),
});

/** With PROGRAMS=FOLDER, the tests run another checkout's build in place of this one's. */
export const {
  ctl: CTL,
  daemon: DAEMON,
  hook: HOOK,
} = programsIn(resolve(process.env.PROGRAMS ?? PROJECT));
export const IS_ROOT = process.getuid() === 0;
export const NOBODY = 65_534;

const { PATH, LD_PRELOAD, ASAN_OPTIONS, UBSAN_OPTIONS } = process.env;
/** No test may reach a daemon that is really installed on this machine. */
const BASE_ENV = {
  PATH,
  LD_PRELOAD,
  ASAN_OPTIONS,
  UBSAN_OPTIONS,
  AFFINITY_SOCKET: '/nonexistent/api.sock',
};

export const installed = (program) => !spawnSync(program, ['--version']).error;

export function cpusOfProcess(pid) {
  return /Cpus_allowed_list:\t(.*)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1];
}

export const ALL_CPUS = cpusOfProcess('self');
/** Two CPUs that we may use. `B` is undefined on a machine with one. */
export const [A, B] = IdSet.parse(ALL_CPUS).ids.map(String);

export const BOTH = String(IdSet.parse(`${A},${B ?? A}`));

export function masksOfThreads(pid) {
  return new Map(readdirSync(`/proc/${pid}/task`).map((tid) => [tid, cpusOfProcess(tid)]));
}

/** Starts a process that is killed when the test ends. */
export function start(program, args, { env, ...options } = {}) {
  const child = spawn(program, args.map(String), { env: { ...BASE_ENV, ...env }, ...options });
  child.exited = once(child, 'exit');
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await child.exited;
  });
  return child;
}

export async function execute(program, args, { input, ...options } = {}) {
  const child = start(program, args, options);
  if (input !== undefined) child.stdin.on('error', () => {}).end(input);
  const [stdout, stderr, [status]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    child.exited,
  ]);
  return { status, stdout, stderr };
}

export const ctl = (args, options) => execute(process.execPath, [CTL, ...args], options);

export async function ctlJson(args, options) {
  const [command, ...rest] = args;
  return JSON.parse((await ctl([command, '--json', ...rest], options)).stdout);
}

/** Starts a private daemon. Given the `folder` of an earlier one, it takes over that one's state. */
export async function startDaemon({
  config = '',
  folder = scratch({ config }),
  args = [],
  wrapper = [],
  daemon = DAEMON,
  env,
} = {}) {
  const socket = join(folder, 'run/api.sock');
  const paths = [
    '--config',
    join(folder, 'config'),
    '--socket',
    socket,
    '--state-dir',
    join(folder, 'state'),
  ];
  const [program, ...words] = [...wrapper, process.execPath, daemon, ...paths, ...args];
  const child = start(program, words, { env });
  const log = [];
  await new Promise((resolve, reject) => {
    createInterface({ input: child.stdout }).on('line', (line) => {
      log.push(JSON.parse(line));
      if (log.at(-1).msg === 'ready') resolve();
    });
    text(child.stderr).then((message) => reject(new Error(message)));
  });

  async function call(method, path, body) {
    const headers = body === undefined ? {} : { 'content-type': 'application/json' };
    const outgoing = request({ socketPath: socket, method, path, headers, agent: false });
    const [response] = await once(
      outgoing.end(typeof body === 'object' ? JSON.stringify(body) : body),
      'response',
    );
    const type = response.headers['content-type'];
    const content = await text(response);
    return {
      status: response.statusCode,
      type,
      body: type?.includes('json') ? JSON.parse(content) : content,
    };
  }

  /** Gives the body that another user gets. Needs root. */
  async function callAs(uid, method, path, body) {
    const data = body ? ['-H', 'content-type: application/json', '-d', JSON.stringify(body)] : [];
    const args = ['-sS', '--unix-socket', socket, '-X', method, ...data, `localhost${path}`];
    return JSON.parse((await execute('curl', args, { uid, gid: uid })).stdout);
  }

  async function stop(signal = 'SIGTERM') {
    child.kill(signal);
    return (await child.exited)[0];
  }

  const get = async (path) => (await call('GET', path)).body;
  return { child, folder, socket, log, call, callAs, get, stop, env: { AFFINITY_SOCKET: socket } };
}

/** The variables with which Slurm calls a TaskProlog. */
export function taskVariables(spec, localId = 0, tasks = 1) {
  return {
    SLURM_SCRIPT_CONTEXT: 'prolog_task',
    SLURM_LOCALID: localId,
    SLURM_GTIDS: Array.from({ length: tasks }, (_, rank) => rank).join(),
    SLURM_AFFINITY_BIND: spec,
  };
}

/** A shell script that calls the hook as slurmstepd does, then reports the task's CPUs. */
export const hookedTask = (hook = HOOK) =>
  `SLURM_TASK_PID=$$ ${hook} || exit; grep Cpus_allowed_list /proc/$$/status`;
export const HOOKED_TASK = hookedTask();

/** The bytes that the hook sends. */
export const hooksCall = (body) =>
  `POST /v1/bindings HTTP/1.1\r\nHost: localhost\r\nAccept: text/plain\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`;

/** The project may lie in a folder that other users cannot enter. */
export function hookForAnyone() {
  const hook = join(scratch(), 'hook');
  copyFileSync(HOOK, hook);
  return hook;
}

export const reportedCpus = (output) =>
  [...output.matchAll(/Cpus_allowed_list:\t(.*)/g)].map((match) => match[1]);
