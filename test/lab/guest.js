import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { afterAll, beforeAll, inject } from 'vitest';
import { LAUNCHER_DISK, LAUNCHER_SET_UP } from './launchers.js';
import { imageFolder } from './targets.js';

const HERE = import.meta.dirname;
const SET_UP_MS = 200_000;

/** On an emulated CPU, a test's own commands really do disturb a job. This file keeps that from being raised. */
export const UNDISTURBED = '/etc/affinityd/conf.d/lab.toml';

/** Installs affinityd from the second disk, and wires the hook in as the README says. */
const INSTALL = `
  mount -m -o ro /dev/vdb /mnt/payload
  cd /mnt/payload
  cp -r usr/bin usr/local /usr/ && cp -r usr/lib/systemd /usr/lib/ && cp -r etc /
  mkdir -p /etc/affinityd/conf.d && echo audit.interference_after = 3600 >${UNDISTURBED}
  mount -m --bind usr/lib/affinityd /usr/lib/affinityd
  printf '%s=/usr/bin/affinity-hook\\n' TaskProlog TaskEpilog Prolog Epilog >/etc/slurm/site.lines`;

const LAUNCHER_DRIVE = [
  ...['-drive', `id=launchers,file=${LAUNCHER_DISK},format=raw,if=none,readonly=on`],
  ...['-device', 'virtio-blk-pci,bus=pcie.0,drive=launchers'],
];

/** A QEMU machine with real Slurm, which runs one shell script at a time. */
class Guest {
  #scripts = 0;
  #queue;

  async boot({ suite, cgroup }, { shape, order = 'roundrobin', gpus = 0, numa = 1, launchers }) {
    this.#queue = Promise.resolve();
    this.folder = mkdtempSync(join(tmpdir(), 'affinityd-guest-'));
    this.share = join(this.folder, 'share');
    mkdirSync(this.share);
    const port = join(this.folder, 'agent.sock');
    const ready = new Promise((resolve) => {
      // run-guest boots again after a panic, so more than one QEMU may connect.
      this.server = createServer(async (socket) => {
        const replies = createInterface({ input: socket })[Symbol.asyncIterator]();
        if ((await replies.next()).value === 'ready') resolve({ socket, replies });
      }).listen(port);
    });
    this.qemu = spawn(join(HERE, 'run-guest'), [
      ...['-t', shape, '-n', order, '-g', gpus, '-m', numa, '-d', this.share, '-T', 3600],
      ...(cgroup === 1 ? ['-1'] : []),
      ...[imageFolder(suite), join(HERE, 'agent')],
      ...['-drive', `id=payload,file=${inject('payloadDisk')},format=raw,if=none,readonly=on`],
      ...['-device', 'virtio-blk-pci,bus=pcie.0,drive=payload'],
      ...(launchers ? LAUNCHER_DRIVE : []),
      ...['-chardev', `socket,id=agent,path=${port}`],
      ...['-device', 'virtio-serial-pci,bus=pcie.0', '-device', 'virtserialport,chardev=agent'],
    ]);
    let log = '';
    this.qemu.stderr.on('data', (text) => (log += text));
    this.exited = once(this.qemu, 'exit');
    this.agent = await Promise.race([ready, this.exited.then(() => undefined)]);
    if (!this.agent) throw new Error(`the guest did not boot:\n${log}`);
    if (launchers) await this.run(LAUNCHER_SET_UP);
  }

  async shutDown() {
    this.qemu.kill();
    await this.exited;
    this.server.close();
    rmSync(this.folder, { recursive: true });
  }

  /** The end of its console, and of what its scripts have printed. */
  lastWords() {
    const { stdout } = spawnSync('sh', ['-c', 'tail -v .run/console .run/output script-*.[oe]*'], {
      cwd: this.share,
    });
    return `Its last words:\n${stdout}`;
  }

  /** Runs a script as root, and gives its status and output. */
  attempt(script) {
    const name = `script-${++this.#scripts}`;
    writeFileSync(join(this.share, name), script);
    return (this.#queue = this.#queue.then(async () => {
      this.agent.socket.write(`${name}\n`);
      const status = Number((await this.agent.replies.next()).value);
      const read = (ending) => readFileSync(join(this.share, `${name}.${ending}`), 'utf8');
      return { status, stdout: read('out'), stderr: read('err') };
    }));
  }

  /** Runs a script that must succeed, and gives its standard output. */
  async run(script) {
    const { status, stdout, stderr } = await this.attempt(`set -e\n${script}`);
    if (status !== 0) throw new Error(`${script}\nexited with ${status}:\n${stdout}${stderr}`);
    return stdout.trim();
  }

  /** What alice would see of a command in her terminal. */
  async transcript(command) {
    return (await this.attempt(`${as('alice', command)} 2>&1`)).stdout;
  }

  /** Makes an allocation for alice, and gives its job id. */
  async allocate(options) {
    const output = await this.run(as('alice', `salloc --no-shell -I60 ${options} 2>&1`));
    return Number(/Granted job allocation (\d+)/.exec(output)[1]);
  }

  /** The abstract CPUs that the controller gave a job, for each node. */
  async cpuIds(job) {
    const details = await this.run(`scontrol -d show job ${job}`);
    return [...details.matchAll(/CPU_IDs=(\S+)/g)].map((match) => match[1]);
  }

  /** Runs srun as alice, with a spec. `tasks` holds what `where` printed. */
  async srun(spec, options) {
    const request = spec === undefined ? '' : `SLURM_AFFINITY_BIND='${spec}'`;
    const result = await this.attempt(as('alice', `${request} srun ${options}`));
    return { ...result, ...tasksIn(result.stdout) };
  }

  /** Runs a batch script of alice's to its end, and gives all that it printed. */
  sbatch(options, script) {
    const submit = `sbatch --parsable -t5 -o /tmp/sbatch.out ${options} --wrap ${shellQuote(script)}`;
    // Asking squeue again and again would keep an emulated CPU busy, and disturb the job.
    return this.run(`
      rm -f /tmp/sbatch.out; id=$(${as('alice', submit)})
      while [ -n "$(squeue -h -n wrap)" ]; do
        sleep 0.3
        while [ -d /var/lib/slurm/slurmd/job$(printf %05d $id) ]; do sleep 0.3; done
      done
      cat /tmp/sbatch.out`);
  }

  /** Restarts affinityd with these settings. */
  async configure(toml) {
    await this.run(
      `echo ${shellQuote(toml)} >/etc/affinityd/affinityd.toml; systemctl restart affinityd`,
    );
  }

  /**
   * Restarts Slurm as node1 and node2, for the rest of this guest's life. Each has all of the
   * guest's CPUs, and both use the one affinityd.
   */
  async startTwoNodes(...lines) {
    await this.run(`
      systemctl stop slurmd slurmctld
      rm -rf /var/lib/slurm/slurmctld/*
      mkdir -p /var/lib/slurm/slurmd/node{1,2}
      echo 127.0.0.2 node2 >>/etc/hosts
      cp /lab/.run/cgroup.conf /etc/slurm/
      shape=$(grep -oP '^NodeName.* \\KSockets=.*' /lab/.run/slurm.conf)
      grep -hv '^NodeName\\|^Slurmd' /lab/.run/slurm.conf /etc/slurm/site.lines >/etc/slurm/slurm.conf
      printf '%s\\n' SlurmdSpoolDir=/var/lib/slurm/slurmd/%n SlurmdPidFile=/run/slurmd-%n.pid \\
        "NodeName=node[1-2] NodeHostname=node1,node1 NodeAddr=127.0.0.1,127.0.0.1 Port=[17001-17002] $shape" >>/etc/slurm/slurm.conf
      for line in ${lines.map(shellQuote).join(' ')}; do
        sed -i "/^\${line%%=*}=/d" /etc/slurm/slurm.conf; echo "$line" >>/etc/slurm/slurm.conf
      done
      systemctl start slurmctld
      for node in node1 node2; do
        own=$([ ! -d /run/$node ] || echo -p BindPaths=/run/$node:/run/affinityd)
        systemd-run -u slurmd-$node -p Delegate=yes $own unshare -u sh -c "hostname $node; exec slurmd -D -N $node"
      done
      for _ in {1..80}; do [ "$(sinfo -ho %t/%D)" = idle/2 ] && exit; sleep 0.5; done
      exit 1`);
  }

  /** The same, but each node has a daemon of its own in /run/NODE, and the guest itself has none. */
  async startTwoDaemons(toml) {
    await this.run('systemctl stop affinityd; rm -rf /run/affinityd/*; mkdir /run/node{1,2}');
    await this.startTwoNodes();
    await this.run(`
      for node in node1 node2; do
        printf '%s\\n' ${shellQuote(toml)} "slurm.node = '$node'" \\
          "cgroup.base = '/system.slice/\${node}_slurmstepd.scope'" >/etc/affinityd/$node.toml
        systemd-run -u affinityd-$node -p Type=notify affinityd --config /etc/affinityd/$node.toml \\
          --socket /run/$node/api.sock --state-dir /var/lib/affinityd-$node
      done`);
  }

  /** Starts a command of alice's, and leaves it running once `tasks` tasks say "spinning". */
  async start(command, tasks = 1) {
    await this.run(`
      log=$(mktemp); ${as('alice', command)} >$log 2>&1 &
      until [ "$(grep -o spinning $log | wc -l)" = ${tasks} ]; do
        kill -0 $! && ((SECONDS < 120)) || { cat $log; exit 1; }
        sleep 0.3
      done`);
  }

  async get(path) {
    return JSON.parse(
      await this.run(`curl -sS --unix-socket /run/affinityd/api.sock localhost${path}`),
    );
  }

  job(id) {
    return this.get(`/v1/jobs/${id}`);
  }

  /** Waits until so many more audits have ended. On a busy host, an emulated one can take seconds. */
  async audits(count) {
    await this.run(`
      ended() { curl -sS --unix-socket /run/affinityd/api.sock localhost/metrics | sed -n 's/^affinityd_audits_total //p'; }
      last=$(($(ended) + ${count})); sleep ${count}
      until (($(ended) >= last)); do ((SECONDS < 60)); sleep 1; done`);
  }

  async cancelJobs() {
    await this.run(
      `scancel -u alice; scancel -u bob; while [ -n "$(squeue -h)" ]; do sleep 0.3; done`,
    );
  }

  /** Restarts Slurm with these lines in cgroup.conf and in slurm.conf. */
  async restartSlurm({ cgroupConf, lines = [] } = {}) {
    await this.run(`
      ${cgroupConf ? `printf '%s\\n' ${cgroupConf} >` : 'cp /lab/.run/cgroup.conf '}/etc/slurm/cgroup.conf
      lab-slurm ${lines.map(shellQuote).join(' ')}`);
  }
}

/** Boots a guest for the enclosing `describe`, with Slurm and, unless `bare`, affinityd. */
export function useGuest(target, { setUp = '', bare = false, ...machine }) {
  const guest = new Guest();
  const script = bare ? [] : [INSTALL, setUp, 'systemctl start affinityd'];
  const comesUp = () => {
    const work = guest
      .boot(target, machine)
      .then(() => guest.run(`${script.join('\n')}\nlab-slurm`));
    return Promise.race([work.then(() => true), delay(SET_UP_MS, false, { ref: false })]);
  };
  // An emulated machine hangs now and then. A set-up that fails outright is not tried again.
  beforeAll(async () => {
    if (await comesUp()) return;
    console.error(`The guest hangs, and is started again. ${guest.lastWords()}`);
    await guest.shutDown();
    if (!(await comesUp())) throw new Error(`the guest hangs again. ${guest.lastWords()}`);
  }, 2.5 * SET_UP_MS);
  afterAll(() => guest.shutDown());
  return guest;
}

export function shellQuote(text) {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

/** Wraps a script to run as an ordinary user. The deadline allows for an emulated CPU. */
export function as(user, script) {
  const identity = `setpriv --reuid=${user} --regid=${user} --init-groups`;
  return `${identity} env HOME=/home/${user} USER=${user} AFFINITY_TIMEOUT=30 bash -c ${shellQuote(script)}`;
}

/** The lines that `where` printed, by node and task, and just their CPUs. */
export function tasksIn(output) {
  const tasks = (output.match(/^\{"task".*$/gm) ?? []).map((line) => JSON.parse(line));
  tasks.sort((a, b) => a.node.localeCompare(b.node) || a.task - b.task);
  return { tasks, cpus: tasks.map((task) => task.cpus) };
}
