// The daemon's real parts on a fake kernel: no root, no real process and no sleeping.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { parseConfig } from '../../src/settings/config.ts';
import { openServices } from '../../src/serve/service/services.ts';
import { FakeKernel } from './fake-kernel.js';
import { cpusOf, filesOf } from './machines.js';
import { scratch } from './scratch.js';

export const [ALICE, BOB] = [1000, 1001];
export const ROOT = { uid: 0 };
export const OPENMP = { name: 'solver', maps: '0-1 r-xp 0 0:0 1 /usr/lib/libgomp.so.1\n' };
export const BASE = '/system.slice/slurmstepd.scope';

/** By default CPUs 0-3 are socket and NUMA node 0, and CPUs 4-7 are 1. */
export async function fakeNode({
  config = '',
  shape = '2x4x1',
  slurm = {},
  askDrivers,
  kernel: given,
  ...hardware
} = {}) {
  const options = { order: 'linear', ...hardware };
  const folder = scratch({
    ...filesOf(shape, options),
    'slurm.conf': 'TaskPlugin=task/affinity',
    ...slurm,
  });
  const cpus = cpusOf(shape, options);
  const kernel =
    given ?? new FakeKernel(`0-${cpus.length - 1}`, `0-${Math.max(...cpus.map((c) => c.node))}`);
  const node = new FakeNode(kernel, folder, askDrivers);
  await node.start(config);
  onTestFinished(() => node.services.close());
  return node;
}

class FakeNode {
  log = [];
  notified = [];
  /** The system's name for each uid. Slurm has it in a task's variables, so the first task tells. */
  users = new Map();
  #stepds = new Map();

  constructor(kernel, folder, askDrivers) {
    Object.assign(this, { kernel, folder, askDrivers, clock: kernel.clock });
    kernel.clock.settle = () => this.services.node.current(Infinity);
  }

  settings(config = this.config) {
    this.config = config;
    const source = config.includes('topology.') ? '' : `topology.sysroot = "${this.folder}"`;
    const paths = `socket = "${this.folder}/api.sock"\nstate_dir = "${this.folder}/state"\n${source}`;
    const version = config.includes('slurm.version') ? '' : 'slurm.version = "24.11.5"';
    return parseConfig(
      `${paths}\n${version}\nslurm.conf = "${this.folder}/slurm.conf"\n${config}`,
      'config',
    );
  }

  async start(config) {
    const writer = (level) => [level, (fields, msg) => this.log.push({ level, msg, ...fields })];
    const log = Object.fromEntries(['debug', 'info', 'warn', 'error'].map(writer));
    this.services = await openServices(
      this.settings(config),
      this.kernel,
      log,
      async (...call) => this.notified.push(call),
      async (uid) => this.users.get(uid),
      this.askDrivers,
    );
  }

  async restart(meanwhile = () => undefined) {
    await this.services.close();
    await meanwhile();
    await this.start();
  }

  reload = (config) => this.services.reload(this.settings(config));
  pass = (seconds) => this.clock.advance(seconds * 1000);
  job = (id = 1, viewer = ROOT) => this.services.jobs.one(viewer, String(id));
  findings = () => this.services.jobs.findings(ROOT);
  codes = () => this.findings().map(({ code }) => code);
  lines = (msg) => this.log.filter((line) => line.msg === msg);
  problems = () => Object.values(this.services.health()).filter(Boolean);
  endJob = (job = 1) => this.kernel.removeCgroup(`${BASE}/job_${job}`);

  writeFiles(files) {
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(this.folder, path)), { recursive: true });
      writeFileSync(join(this.folder, path), String(text));
    }
  }

  /** Makes a task as slurmstepd would, up to the moment of its hook. */
  spawnTask({ job = 1, step = 0, task = 0, tasks = 1, leaf = `task_${task}`, ...given } = {}) {
    const { jobCpus = '0-7', stepCpus = jobCpus, spec, env, uid = ALICE, ...process } = given;
    const { kernel } = this;
    const stepPath = `${BASE}/job_${job}/step_${step}`;
    const cgroup = `${stepPath}/user/${leaf}`;
    kernel.makeCgroup(dirname(stepPath), { cpus: jobCpus });
    kernel.makeCgroup(`${stepPath}/user`, { cpus: stepCpus });
    for (const path of [cgroup, `${stepPath}/slurm`]) kernel.makeCgroup(path);
    if (!kernel.threads.has(this.#stepds.get(stepPath))) {
      this.#stepds.set(stepPath, kernel.spawn({ name: 'slurmstepd', cgroup: `${stepPath}/slurm` }));
    }
    const variables = {
      SLURM_LOCALID: String(task),
      SLURM_GTIDS: range(tasks).join(),
      ...(spec && { SLURM_AFFINITY_BIND: spec }),
      ...env,
    };
    if (env?.SLURM_JOB_USER && !this.users.has(uid)) this.users.set(uid, env.SLURM_JOB_USER);
    const parent = this.#stepds.get(stepPath);
    return {
      cgroup,
      stepPath,
      pid: kernel.spawn({ ...process, parent, uid, cgroup, env: variables }),
    };
  }

  /** Calls from a child of `from`, as the hook does, and obeys the answer. */
  async call(from, request, { hungUp = () => false, ...caller } = {}) {
    const { kernel } = this;
    const pid = kernel.spawn({ parent: from, name: 'affinity-hook', ...caller.process });
    const { uid = kernel.process(pid).uid } = caller;
    const launched = await this.services.launch({ pid, uid, hungUp }, request);
    kernel.exit(pid);
    const env = kernel.threads.get(request.pid)?.process.env ?? {};
    Object.assign(env, launched.outcome?.export);
    for (const name of launched.outcome?.unset ?? []) delete env[name];
    return { ...launched, code: launched.error?.code };
  }

  async launch(options, caller) {
    const task = this.spawnTask(options);
    const { pid } = task;
    return {
      ...task,
      ...(await this.call(pid, { pid, env: { ...this.kernel.process(pid).env } }, caller)),
    };
  }

  /** Busy children of a task. */
  workers = (parent, count, more) =>
    range(count).map(() => this.kernel.spawn({ parent, busy: 1, ...more }));
}
