// Runs a script as Slurm would run a batch job or a task, on real cgroups and under a real daemon.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { writeInput } from './inputs.js';

const PROJECT = join(import.meta.dirname, '../..');
const CACHE = process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache');

const binOf = (prefix) => join(CACHE, `affinityd-${prefix}`, 'bin');

export const isInstalled = ({ prefix = 'apps' }) => existsSync(binOf(prefix));

/** Thresholds of a second or so, so that a job of three shows what one of an hour would. */
const QUICK_AUDITS = {
  'audit.interval': 0.25,
  'audit.pile_up_after': 1,
  'audit.oversubscribed_after': 1.25,
  'audit.idle_after': 2,
  // Other work on the machine is no fault of the job's.
  'audit.ignore': ['interference'],
};

export const settingsFor = ({ settings }) =>
  Object.entries({ ...QUICK_AUDITS, ...settings })
    .map(([key, value]) => `${key} = ${JSON.stringify(value)}`)
    .join('\n');

/** A job has no network but its own loopback, and its programs ask for none. */
const OFFLINE = {
  RAY_USAGE_STATS_ENABLED: 0,
  RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: 0,
  GOTOOLCHAIN: 'local',
  GOPROXY: 'off',
  GLOO_SOCKET_IFNAME: 'lo',
  OMPI_MCA_pml: 'ob1',
  OMPI_MCA_btl: 'self,sm',
  UCX_TLS: 'self,sm',
};

export class Jobs {
  #folder = mkdtempSync(join(tmpdir(), 'affinityd-apps-'));
  #made = new Set();
  #lastId = 0;

  /** `cpus` are the two that jobs get. */
  constructor(cpus) {
    this.cpus = cpus;
    // Python writes its bytecode beside them.
    cpSync(join(import.meta.dirname, 'programs'), join(this.#folder, 'programs'), {
      recursive: true,
    });
    mkdirSync(join(this.#folder, 'data'));
  }

  close = () => rmSync(this.#folder, { recursive: true, force: true });

  /**
   * `node` has the `cgroups`, the daemon's `socket`, and `get` for its API. With a `spec`, even an
   * empty one, the script is a task of srun and calls the hook first.
   */
  async run(node, job) {
    const { script, spec, seconds = 2.5 } = job;
    const task = spec !== undefined;
    const [id, cpus] = [++this.#lastId, this.cpus.slice(0, job.cpus ?? 2)];
    const cwd = join(this.#folder, String(id));
    mkdirSync(cwd);
    const cgroup = node.cgroups.task({ job: id, step: task ? 0 : 'batch', jobCpus: cpus.join() });
    const variables = {
      ...this.#variables(job),
      AFFINITY_SOCKET: node.socket,
      RUN_SECONDS: seconds,
      FIRST_CPU: cpus[0],
      SECOND_CPU: cpus[1],
      SLURM_LOCALID: 0,
      SLURM_GTIDS: 0,
      SLURM_JOB_PARTITION: 'main',
      SLURM_CPUS_ON_NODE: cpus.length,
      SLURM_CPUS_PER_TASK: cpus.length,
      ...(task && { SLURM_STEP_ID: 0 }),
      ...(spec && { SLURM_AFFINITY_BIND: spec }),
    };
    const lines = [
      'set -e; ip link set lo up',
      cgroup.join,
      // As from slurmstepd, the script gets its variables by an exec.
      ...(task ? [HOOK_CALL] : []),
      `exec bash -ec '. "$0"; eval "$1"' "$0" "$1"`,
    ];
    const words = [
      'bash',
      '-c',
      lines.join('\n'),
      join(import.meta.dirname, 'functions.sh'),
      script,
    ];
    const child = spawn('unshare', ['--net', ...words], {
      cwd,
      env: variables,
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    const output = Promise.all([text(child.stdout), text(child.stderr)]);
    const [status] = await once(child, 'exit');
    await node.cgroups.remove(cgroup.jobPath);
    const [stdout, stderr] = await output;
    const printed = (name) =>
      [...stdout.matchAll(new RegExp(`^${name}: (.*?) *$`, 'gm'))].map(([, value]) => value);
    return {
      ...(await ended(node, id)),
      status,
      result: [...new Set(printed('result'))].join(),
      rate: printed('rate').reduce((sum, rate) => sum + Number(rate), 0),
      output: `${script}\n${stdout}${stderr.slice(-3000)}`,
    };
  }

  #variables({ prefix = 'apps', input = [] }) {
    const data = join(this.#folder, 'data');
    const variables = {
      ...OFFLINE,
      PATH: [binOf(prefix), join(PROJECT, 'daemon'), process.env.PATH].join(':'),
      HOME: this.#folder,
      TMPDIR: this.#folder,
      DATA: data,
      PROGRAMS: join(this.#folder, 'programs'),
      HOOK: join(PROJECT, 'build/Release/affinity-hook'),
      PYTHONPATH: join(this.#folder, 'programs'),
      GOCACHE: join(CACHE, 'affinityd-go-build'),
      OMPI_ALLOW_RUN_AS_ROOT: 1,
      OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: 1,
    };
    for (const name of [input].flat().filter((one) => !this.#made.has(one))) {
      execFileSync('unshare', ['--net', 'bash', '-ec', writeInput(name, data)], {
        cwd: data,
        env: variables,
        stdio: 'pipe',
      });
      this.#made.add(name);
    }
    return variables;
  }
}

const HOOK_CALL = `
  answer=$(SLURM_SCRIPT_CONTEXT=prolog_task SLURM_TASK_PID=$$ "$HOOK")
  while read -r verb rest; do
    case $verb in export | unset) $verb "$rest" ;; print) echo "$rest" ;; esac
  done <<<"$answer"`;

async function ended(node, id) {
  for (let tries = 0; tries < 100; tries++) {
    const run = await node.get(`/v1/jobs/${id}`);
    if (run.running === false) return { run, findings: run.findings ?? [] };
    await delay(50);
  }
  throw new Error(`the daemon does not know that job ${id} has ended`);
}
