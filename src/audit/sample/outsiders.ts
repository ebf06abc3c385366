import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet, MachineCpu } from '../../node/ids/ids.ts';
import { readProcessTimes, type ProcessTime } from '../../node/linux/cpu-time.ts';
import { listThreads, parseCgroups, readStatus } from '../../node/linux/procfs.ts';
import type { SlowReads } from '../../node/linux/slow-reads.ts';
import type { SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import type { NodeTimes } from './meter.ts';

/** Whatever takes less of a CPU than this is not looked at. */
const NOTABLE = 0.02;
const MAX_NAMED = 32;
const MAX_THREADS = 64;
/** A search reads a file of each process on the node. It then rests this long for each. */
const REST_SECONDS_EACH = 0.007;
const LONGEST_REST_SECONDS = 15;
/** An earlier search than this says too little of now. */
const STALE_SECONDS = 60;
const KTHREADD = 2;

/** Something that used the node's CPUs, and may be outside the job that holds them. */
export interface Outsider {
  readonly kind:
    'service' | 'login' | 'escaped' | 'job' | 'process' | 'kernel' | 'interrupts' | 'hypervisor';
  /** Where it was seen to run, and how many CPUs it kept busy: in all, and without its children. */
  readonly where: CpuSet;
  readonly cpus: number;
  readonly ownCpus: number;
  /** The cgroup of the job that it is in. */
  readonly job?: string | undefined;
  readonly process?: {
    readonly pid: number;
    readonly uid: number;
    /** Anyone's text. */
    readonly name: string;
    /** The unit of systemd that it is in. */
    readonly unit: string | undefined;
  };
}

/** Finds out what else runs on the node. It is asked only while some job's CPUs do others' work. */
export class Outsiders {
  #processes: Outsider[] | undefined;
  #search: { readonly at: number; readonly times: ReadonlyMap<number, ProcessTime> } | undefined;
  /** For how much of the time since that search it was asked. */
  #askedSeconds = 0;
  /** Those whose variables name a job, and those whose variables have been asked for. */
  #escaped = new Map<number, boolean>();

  constructor(private readonly slowReads: SlowReads) {}

  /** Undefined until it has searched twice. */
  async between(cgroups: SlurmCgroups, before: NodeTimes | undefined, now: NodeTimes) {
    this.#askedSeconds += now.at - (before?.at ?? now.at);
    const { at = -Infinity, times } = this.#search ?? {};
    const rest = Math.min(LONGEST_REST_SECONDS, REST_SECONDS_EACH * (times?.size ?? 0));
    if (now.at - at >= rest) await this.#searchProcesses(cgroups, now.at);
    return this.#processes && [...this.#processes, ...(before ? belowProcesses(before, now) : [])];
  }

  async #searchProcesses(cgroups: SlurmCgroups, at: number): Promise<void> {
    const { kernel } = cgroups;
    const pids = kernel
      .subfolders('/proc')
      .map(Number)
      .filter((pid) => pid > 1);
    const [last, seconds] = [this.#search, this.#askedSeconds];
    const times = await readProcessTimes(kernel, pids);
    [this.#search, this.#askedSeconds, this.#processes] = [{ at, times }, 0, undefined];
    if (!last || at - last.at > STALE_SECONDS || seconds <= 0) return;
    const busy = [...times].flatMap(([pid, now]) => {
      const then =
        last.times.get(pid)?.startTime === now.startTime ? last.times.get(pid) : undefined;
      const cpus = (now.cpuSeconds - (then?.cpuSeconds ?? 0)) / seconds;
      const ownCpus = (now.ownCpuSeconds - (then?.ownCpuSeconds ?? 0)) / seconds;
      return cpus >= NOTABLE ? { pid, cpus, ownCpus, time: now } : [];
    });
    this.#escaped = new Map([...this.#escaped].filter(([pid]) => times.has(pid)));
    const found: Outsider[] = [];
    let named = 0;
    for (const { pid, time, ...load } of busy.sort((a, b) => b.cpus - a.cpus)) {
      if (kernel.clock.sliceIsOver()) await kernel.clock.giveWay();
      const [status, location] = [readStatus(kernel, pid), cgroups.locate(pid)];
      if (!status || !location) continue;
      const job = location.step?.job.path;
      // Jobs' own processes are most of what runs, and seldom on others' CPUs.
      const tids = job === undefined && named++ < MAX_NAMED ? listThreads(kernel, pid) : [];
      const threads = [...(await readProcessTimes(kernel, tids.slice(1, MAX_THREADS))).values()];
      const running = threads.filter(({ isRunnable }) => isRunnable);
      const where = IdSet.of(
        [...running, ...(running.length === 0 || time.isRunnable ? [time] : [])].map(
          ({ cpu }) => cpu,
        ),
      );
      const unit = unitOf(parseCgroups(kernel.read(`/proc/${pid}/cgroup`) ?? ''));
      const process = { pid, uid: status.uid, name: status.name, unit };
      const kind = job === undefined ? this.#kindOf(process, time, location.underSlurm) : 'job';
      found.push({ kind, where, ...load, job, process });
    }
    this.#processes = found;
  }

  #kindOf(
    { pid, uid, name, unit }: NonNullable<Outsider['process']>,
    { parent }: ProcessTime,
    isUnderSlurm: boolean,
  ): Outsider['kind'] {
    if (parent === KTHREADD) return /^(ksoftirqd|irq)\//.test(name) ? 'interrupts' : 'kernel';
    if (!this.#escaped.has(pid) && !this.slowReads.isStuck(uid)) {
      this.#escaped.set(pid, false);
      // The process can make this wait for ever, so the answer is for the next search.
      void this.slowReads.variables(uid, pid).then(
        (variables) => this.#escaped.set(pid, variables?.SLURM_LOCALID !== undefined),
        () => undefined,
      );
    }
    if (this.#escaped.get(pid) === true || (isUnderSlurm && uid !== 0)) return 'escaped';
    if (unit === undefined || isUnderSlurm) return 'process';
    return unit === 'user.slice' ? 'login' : 'service';
  }
}

/** All logins count as one unit, since that is the one to confine. */
function unitOf(cgroups: ReadonlyMap<string, string>): string | undefined {
  const path = cgroups.get('name=systemd') ?? cgroups.get('') ?? '';
  if (path.startsWith('/user.slice/')) return 'user.slice';
  return path.split('/').find((name) => /\.(service|scope)$/.test(name));
}

/** The time that no process has. */
function belowProcesses(before: NodeTimes, now: NodeTimes): Outsider[] {
  const of = (kind: Outsider['kind'], cpu: MachineCpu, seconds: number): Outsider[] => {
    const cpus = seconds / (now.at - before.at);
    return cpus >= NOTABLE ? [{ kind, where: IdSet.of([cpu]), cpus, ownCpus: cpus }] : [];
  };
  return [...now.cpus].flatMap(([cpu, time]) => {
    const then = before.cpus.get(cpu) ?? time;
    return [
      ...of('interrupts', cpu, time.interrupts - then.interrupts),
      ...of('hypervisor', cpu, time.stolen - then.stolen),
    ];
  });
}
