// What the benchmarks run on: a private daemon, cgroups laid out as Slurm's, and small C programs.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  copyFileSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { get } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { CAN_MAKE_CPUSETS, SlurmLikeCgroups } from '../test/support/cgroups.js';

export const PROJECT = join(import.meta.dirname, '..');
export const CPU = /Cpus_allowed_list:\t(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1];
/** Root is exempt from the daemon's per-user queue, so it would flatter the figures. */
export const USER = process.getuid() || 65_534;

/** The daemon is measured as its unit runs it. */
const serviceVariables = (build) =>
  Object.fromEntries(
    readFileSync(join(build, 'systemd/affinityd.service'), 'utf8')
      .match(/(?<=^Environment=).*/gm)
      .map((assignment) => assignment.split('=')),
  );

export const which = (name) =>
  execFileSync('sh', ['-c', `command -v ${name} || :`], { encoding: 'utf8' }).trim();
export const quantile = (values, q) =>
  values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * q)];
export const median = (values) => quantile(values, 0.5);

/** Has the rigs work one after another. The order turns round, so that none always goes first. */
export async function inTurn(rigs, turn, work) {
  const results = [];
  for (const rig of turn % 2 === 0 ? rigs : rigs.toReversed()) {
    results[rigs.indexOf(rig)] = await work(rig);
  }
  return results;
}

/** Each rig's samples from all turns. */
export async function sample(rigs, turns, work) {
  const all = [];
  for (let turn = 0; turn < turns; turn++) all.push(await inTurn(rigs, turn, work));
  return rigs.map((_, index) => all.flatMap((results) => results[index]));
}

export const together = (rigs, work) => Promise.all(rigs.map(work));

/** One build's rig. `build` is the folder of a built checkout. */
export class Rig {
  folder = mkdtempSync(join(tmpdir(), 'affinityd-bench-'));
  socket = join(this.folder, 'api.sock');
  #ownCgroups = CAN_MAKE_CPUSETS ? new SlurmLikeCgroups() : undefined;
  /** Those that its daemon watches, which may be another rig's. */
  cgroups = this.#ownCgroups;
  #children = [];

  constructor(build) {
    this.build = build;
    chmodSync(this.folder, 0o755);
    for (const name of ['launch', 'fence', 'threads', 'busy', 'starts']) {
      execFileSync('cc', [
        '-O2',
        '-pthread',
        '-o',
        this.program(name),
        join(import.meta.dirname, `${name}.c`),
      ]);
    }
    copyFileSync(join(build, 'build/Release/affinity-hook'), this.program('hook'));
  }

  program = (name) => join(this.folder, name);

  start(program, args, options) {
    const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'], ...options });
    child.exited = once(child, 'exit');
    this.#children.push(child);
    return child;
  }

  async stopDaemon() {
    this.daemon?.kill();
    await this.daemon?.exited;
  }

  spawnDaemon(settings = '', env = {}) {
    const config = join(this.folder, 'config');
    writeFileSync(config, `${settings}\n${this.cgroups?.config ?? ''}`);
    const args = [
      '--config',
      config,
      '--socket',
      this.socket,
      '--state-dir',
      join(this.folder, 'state'),
    ];
    this.daemon = this.start(process.execPath, [join(this.build, 'dist/affinityd.cjs'), ...args], {
      env: { ...process.env, ...serviceVariables(this.build), ...env },
    });
    this.daemon.stdout.resume();
  }

  /** Replaces any earlier one, and takes over its state. */
  async startDaemon(settings, env) {
    await this.stopDaemon();
    this.spawnDaemon(settings, env);
    while (!(await this.fetch('/healthz').catch(() => undefined))) {
      if (this.daemon.exitCode !== null) throw new Error(`the daemon of ${this.build} ended`);
      await delay(20);
    }
    // It answers before its search for GPUs is over.
    await delay(1000);
  }

  variables(spec, tasks = 1) {
    const ranks = Array.from({ length: tasks }, (_, rank) => rank).join();
    return {
      AFFINITY_SOCKET: this.socket,
      SLURM_SCRIPT_CONTEXT: 'prolog_task',
      SLURM_STEP_ID: '0',
      SLURM_GTIDS: ranks,
      SLURM_AFFINITY_BIND: spec,
    };
  }

  /** Milliseconds of wall and CPU time for each round. */
  async launch(command, { spec = '', rounds = 1, tasks = 1, uid = USER, step = 0, env } = {}) {
    const leaves = Array.from({ length: tasks }, (_, task) => this.cgroups?.task({ step, task }));
    const prefix = this.cgroups ? this.cgroups.file(leaves[0].stepPath, 'task_') : '-';
    const options = { env: { ...this.variables(spec, tasks), ...env }, maxBuffer: 2 ** 26 };
    const { stdout } = await promisify(execFile)(
      this.program('launch'),
      [rounds, tasks, uid, prefix, ...command],
      options,
    );
    return stdout
      .trim()
      .split('\n')
      .map((line) => {
        const [wall, cpu, bound] = line.split(' ').map(Number);
        return { wall: wall / 1e6, cpu: cpu / 1e6, bound };
      });
  }

  /** A job of sleeping tasks, bound by the daemon of each of `rigs`. Gives the function that ends it. */
  async startJob(job, tasks, threads, rigs = [this], hold = 'fence', more = {}) {
    const hooks = rigs
      .map(
        (rig) =>
          `AFFINITY_SOCKET=${rig.socket} SLURM_TASK_PID=$$ ${rig.program('hook')} >/dev/null`,
      )
      .join(' && ');
    const children = [];
    for (let task = 0; task < tasks; task++) {
      const script = `${this.cgroups.task({ job, task }).join}; ${hooks} && exec ${this.program('threads')} ${threads}`;
      const env = {
        ...this.variables(`strict,${hold},threads`, tasks),
        SLURM_LOCALID: task,
        ...more,
      };
      children.push(this.start('/bin/sh', ['-c', script], { env }));
      await once(children.at(-1).stdout, 'data');
    }
    return () => this.cgroups.remove(this.cgroups.task({ job }).jobPath);
  }

  async fetch(path, where = { socketPath: this.socket }) {
    const [response] = await once(get({ ...where, path, agent: false }), 'response');
    return text(response);
  }

  /** What the kernel has counted of the daemon, over all its threads. */
  usage() {
    const proc = `/proc/${this.daemon.pid}`;
    const read = (file) => readFileSync(`${proc}/${file}`, 'utf8');
    const threads = readdirSync(`${proc}/task`).map((tid) =>
      read(`task/${tid}/schedstat`).split(' '),
    );
    const total = (field) => threads.reduce((sum, fields) => sum + Number(fields[field]), 0);
    const descriptors = readdirSync(`${proc}/fdinfo`);
    const watchesOf = (fd) => {
      try {
        return read(`fdinfo/${fd}`).match(/^inotify/gm) ?? [];
      } catch (error) {
        // A connection that has just been closed.
        if (error.code === 'ENOENT') return [];
        throw error;
      }
    };
    return {
      cpuMs: total(0) / 1e6,
      wakeUps: total(2),
      residentMiB: Number(/VmRSS:\s*(\d+)/.exec(read('status'))[1]) / 1024,
      peakMiB: Number(/VmHWM:\s*(\d+)/.exec(read('status'))[1]) / 1024,
      descriptors: descriptors.length,
      watches: descriptors.flatMap((fd) => watchesOf(fd)).length,
    };
  }

  async close() {
    for (const child of this.#children) child.kill('SIGKILL');
    await Promise.all(this.#children.map((child) => child.exited));
    await this.#ownCgroups?.remove();
    rmSync(this.folder, { recursive: true });
  }
}
