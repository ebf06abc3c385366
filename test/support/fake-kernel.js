// Processes, threads and a cgroup v2 tree in memory, behind the port of src/node/linux/kernel.ts.
import { constants } from 'node:os';
import { basename, dirname } from 'node:path';
import { groupBy } from '../../src/base/collections.ts';
import { IdSet } from '../../src/node/ids/id-set.ts';
import { FakeClock } from './fake-clock.js';

const MOUNT = '/sys/fs/cgroup';

export const systemError = (name) =>
  Object.assign(new Error(name), { errno: -constants.errno[name] });

export class FakeKernel {
  clock = new FakeClock();
  bootId = 'first';
  /** Called with each call's name and arguments before it takes effect. It may throw or hang. */
  before = () => undefined;
  /** By tid. */
  threads = new Map();
  #cgroups = new Map();
  #watches = new Set();
  /** Of `{ kind: 'irq' | 'steal', cpu, share }`, one for a CPU. */
  belowProcesses = [];
  #belowMs = new Map();
  #idleMs = new Map();
  #lastPid = 100;
  #inodes = 0;

  constructor(cpus = '0-7', mems = '0') {
    this.online = IdSet.parse(cpus);
    this.makeCgroup('/', { cpus, mems });
    this.clock.onPass = (ms) => this.#run(ms);
    this.spawn({ pid: 1, parent: 0, name: 'systemd' });
  }

  // What a test does to the machine.

  makeCgroup(path, { cpus = '', mems = '' } = {}) {
    if (this.#cgroups.has(path)) return;
    if (path !== '/') this.makeCgroup(dirname(path));
    this.#cgroups.set(path, { cpus, mems, inode: ++this.#inodes, usedMs: 0 });
    this.#notify(dirname(path), true, basename(path));
  }

  /** Ends its processes too. */
  removeCgroup(path) {
    for (const { process } of this.threads.values()) {
      if (isBelow(process.cgroup, path)) this.exit(process.pid);
    }
    for (const other of this.#cgroups.keys()) if (isBelow(other, path)) this.#cgroups.delete(other);
    this.#notify(dirname(path), true, basename(path));
  }

  freeze(path, frozen = true) {
    this.#cgroups.get(path).frozen = frozen;
  }

  /** A child inherits all that it is not given. `busy` is the share of a CPU that it wants. */
  spawn({ pid = ++this.#lastPid, parent = 1, cpus, busy = 0, env, ...given } = {}) {
    const above = this.threads.get(parent);
    const { uid = 0, name = 'sh', cgroup = '/' } = { ...above?.process, ...given };
    const variables = { ...above?.process.env, ...env };
    const process = { uid, name, cgroup, ...given, pid, parent, env: variables };
    process.startTime = Math.floor(this.clock.time / 10);
    const wanted = cpus ? IdSet.parse(cpus) : above?.wanted;
    this.threads.set(pid, { tid: pid, process, wanted, busy, ranMs: 0, waitedMs: 0 });
    if (given.cgroup) this.#notify(cgroup, false, 'cgroup.procs');
    return pid;
  }

  startThread(pid, { busy = 0 } = {}) {
    const tid = ++this.#lastPid;
    this.threads.set(tid, { ...this.threads.get(pid), tid, busy, ranMs: 0, waitedMs: 0 });
    return tid;
  }

  exit(pid) {
    for (const { tid, process } of this.threads.values()) {
      if (process.pid === pid) this.threads.delete(tid);
      if (process.parent === pid) process.parent = 1;
    }
  }

  process = (pid) => this.threads.get(pid).process;
  cpusOf = (tid) => String(this.#mask(this.threads.get(tid)));
  cpusetOf = (path, resource = 'cpus') => String(this.#effective(path, resource));
  taskset = (tid, cpus) => void (this.threads.get(tid).wanted = IdSet.parse(cpus));

  // The port.

  read(path, maxBytes) {
    this.before('read', path);
    return this.#text(path)?.slice(0, maxBytes);
  }

  async readInBackground(paths, maxBytes) {
    if (paths.length > 0) await this.before('readInBackground', paths.join());
    return paths.map((path) => this.#text(path)?.slice(0, maxBytes) ?? '');
  }

  async readVariables(pid, names) {
    const [text] = await this.readInBackground([`/proc/${pid}/environ`]);
    const isNamed = (entry) => names.includes(entry.split('=')[0]);
    return text === '' ? undefined : text.split('\0').filter(isNamed);
  }

  executable = (pid) => this.threads.get(pid)?.process.executable;

  async write(path, text) {
    await this.before('write', path, text);
    const cgroup = this.#cgroups.get(dirname(path).slice(MOUNT.length));
    if (!cgroup) throw systemError('ENOENT');
    const resource = basename(path).replace('cpuset.', '');
    if (!this.#effective('/', resource).contains(IdSet.parse(text))) throw systemError('EINVAL');
    cgroup[resource] = text.trim();
    this.#notify(dirname(path).slice(MOUNT.length), false, basename(path));
  }

  subfolders(folder, max) {
    const threads = [...this.threads.values()];
    if (folder === '/proc') return threads.filter((t) => t.tid === t.process.pid).map(tidOf);
    const pid = Number(/^\/proc\/(\d+)\/task$/.exec(folder)?.[1]);
    if (pid) {
      return threads
        .filter(({ process }) => process.pid === pid)
        .map(tidOf)
        .slice(0, max);
    }
    const below = (path) => path !== '/' && dirname(path) === cgroupAt(folder);
    return [...this.#cgroups.keys()].filter(below).map((path) => basename(path));
  }

  inode = (folder) => this.#cgroups.get(cgroupAt(folder))?.inode;

  watchFolders() {
    const watches = new Map();
    this.#watches.add(watches);
    return {
      add: (folder, onChange) => Boolean(watches.set(folder, onChange)),
      keepOnly: (folders) => [...watches.keys()].map((f) => folders.has(f) || watches.delete(f)),
    };
  }

  getAffinity(tid) {
    this.before('getAffinity', tid);
    return this.#mask(this.#thread(tid));
  }

  setAffinity(tid, cpus) {
    this.before('setAffinity', tid, cpus);
    const thread = this.#thread(tid);
    if (!cpus.overlaps(this.#effective(thread.process.cgroup, 'cpus'))) throw systemError('EINVAL');
    thread.wanted = cpus;
  }

  async groupByMask(lists) {
    const masks = lists.map((list) => {
      const threads = (list.match(/\d+/g) ?? []).flatMap((tid) => this.threads.get(+tid) ?? []);
      const groups = [...groupBy(threads, (thread) => this.#mask(thread).toMask().slice(2))];
      return groups.map(([mask, same]) => `${[mask, ...same.map(tidOf)].join(' ')}\n`).join('');
    });
    await this.before('groupByMask');
    return masks;
  }

  #thread(tid) {
    if (!this.threads.has(tid)) throw systemError('ESRCH');
    return this.threads.get(tid);
  }

  /** As from Linux 6.2: what was asked for within the cpuset, or else all of the cpuset. */
  #mask({ process, wanted }) {
    const granted = this.#effective(process.cgroup, 'cpus');
    return wanted?.overlaps(granted) ? wanted.intersect(granted) : granted;
  }

  #effective(path, resource) {
    const own = IdSet.parse(this.#cgroups.get(path)[resource]);
    if (path === '/') return own;
    const inherited = this.#effective(dirname(path), resource);
    return own.overlaps(inherited) ? own.intersect(inherited) : inherited;
  }

  #isFrozen(path) {
    return [...this.#cgroups].some(([above, { frozen }]) => frozen && isBelow(path, above));
  }

  #notify(cgroup, isEntry, name) {
    for (const watches of this.#watches) watches.get(MOUNT + cgroup)?.(isEntry, name);
  }

  /** A scheduler that gives the most confined threads the least loaded of their CPUs. */
  #run(ms) {
    const load = new Map(this.online.ids.map((cpu) => [cpu, 0]));
    const shares = new Map();
    for (const { kind, cpu, share } of this.belowProcesses) {
      shares.set(cpu, share);
      this.#belowMs.set(`${kind} ${cpu}`, (this.#belowMs.get(`${kind} ${cpu}`) ?? 0) + ms * share);
    }
    const busy = [...this.threads.values()].filter(
      ({ busy, process }) => busy > 0 && !process.stopped && !this.#isFrozen(process.cgroup),
    );
    const placed = busy
      .map((thread) => ({ thread, cpus: this.#mask(thread).ids }))
      .sort((a, b) => a.cpus.length - b.cpus.length)
      .map(({ thread, cpus }) => {
        const [cpu] = cpus.toSorted((a, b) => load.get(a) - load.get(b));
        load.set(cpu, load.get(cpu) + thread.busy);
        return { thread, cpu };
      });
    for (const { thread, cpu } of placed) {
      const ranMs = ms * thread.busy * Math.min(1, (1 - (shares.get(cpu) ?? 0)) / load.get(cpu));
      thread.cpu = cpu;
      thread.ranMs += ranMs;
      thread.process.ranMs = (thread.process.ranMs ?? 0) + ranMs;
      thread.waitedMs += ms * thread.busy - ranMs;
      for (const [path, cgroup] of this.#cgroups) {
        if (isBelow(thread.process.cgroup, path)) cgroup.usedMs += ranMs;
      }
    }
    for (const [cpu, wanted] of load) {
      this.#idleMs.set(
        cpu,
        (this.#idleMs.get(cpu) ?? 0) + ms * Math.max(0, 1 - wanted - (shares.get(cpu) ?? 0)),
      );
    }
  }

  #text(path) {
    if (path.startsWith(MOUNT)) return this.#cgroupFile(cgroupAt(dirname(path)), basename(path));
    const [, tid, file] = /^\/proc\/(\d+)\/(?:task\/\d+\/)?(\w+)$/.exec(path) ?? [];
    if (tid) {
      return this.threads.has(+tid) ? this.#processFile(this.threads.get(+tid), file) : undefined;
    }
    const ticks = (cpu) => {
      const idle = Math.round((this.#idleMs.get(cpu) ?? 0) / 10);
      const below = (kind) => Math.round((this.#belowMs.get(`${kind} ${cpu}`) ?? 0) / 10);
      return `cpu${cpu} ${Math.round(this.clock.time / 10) - idle} 0 0 ${idle} 0 ${below('irq')} 0 ${below('steal')}\n`;
    };
    return {
      '/proc/self/mountinfo': `1 0 0:1 / ${MOUNT} rw - cgroup2 cgroup2 rw\n`,
      '/proc/sys/kernel/random/boot_id': `${this.bootId}\n`,
      '/proc/uptime': `${this.clock.time / 1000} 0\n`,
      '/proc/loadavg': `0 0 0 1/1 ${this.#lastPid}\n`,
      '/proc/stat': this.online.ids.map(ticks).join(''),
    }[path];
  }

  #cgroupFile(path, file) {
    const cgroup = this.#cgroups.get(path);
    if (!cgroup) return undefined;
    const [, resource, effective] = /^cpuset\.(\w+)(\.effective)?$/.exec(file) ?? [];
    if (resource) return `${effective ? this.#effective(path, resource) : cgroup[resource]}\n`;
    const threads = [...this.threads.values()].filter(({ process }) => process.cgroup === path);
    return {
      'cgroup.threads': threads.map(tidOf).join('\n'),
      'cgroup.procs': [...new Set(threads.map(({ process }) => process.pid))].join('\n'),
      'cgroup.events': `populated 1\nfrozen ${Number(this.#isFrozen(path))}\n`,
      'cpu.stat': `usage_usec ${Math.round(cgroup.usedMs * 1000)}\n`,
    }[file];
  }

  #processFile({ tid, process, ranMs, waitedMs, busy, cpu = 0 }, file) {
    const { pid, parent, name, uid, effectiveUid = uid, anonymousMiB = 1, stopped } = process;
    const all = [...this.threads.values()];
    const state = stopped ? 'T' : busy > 0 ? 'R' : 'S';
    const ticks = Math.round((process.ranMs ?? 0) / 10);
    switch (file) {
      case 'status':
        return `Name:\t${name}\nState:\t${state}\nTgid:\t${pid}\nPPid:\t${parent}\nUid:\t${uid}\t${effectiveUid}\nNStgid:\t${pid}\nRssAnon:\t${anonymousMiB * 1024} kB\nThreads:\t${all.filter((t) => t.process === process).length}\n`;
      case 'stat':
        return `${tid} (${name}) ${state} ${parent} 0 0 ${process.tty ?? 0}${' 0'.repeat(6)} ${ticks}${' 0'.repeat(7)} ${process.startTime}${' 0'.repeat(16)} ${cpu}\n`;
      case 'children':
        return all
          .filter((t) => t.tid === t.process.pid && t.process.parent === pid)
          .map(tidOf)
          .join(' ');
      case 'environ':
        return Object.entries(process.env)
          .map(([key, value]) => `${key}=${value}\0`)
          .join('');
      default:
        return {
          comm: `${name}\n`,
          cmdline: (process.args ?? [name]).join('\0'),
          cgroup: `0::${process.cgroup}\n`,
          schedstat: `${Math.round(ranMs * 1e6)} ${Math.round(waitedMs * 1e6)} 1\n`,
          maps: process.maps ?? '',
          numa_maps: process.numaMaps ?? '',
        }[file];
    }
  }
}

const tidOf = ({ tid }) => String(tid);
const cgroupAt = (folder) => folder.slice(MOUNT.length) || '/';
const isBelow = (path, above) => `${path}/`.startsWith(above === '/' ? '/' : `${above}/`);
