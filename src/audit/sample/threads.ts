import { groupBy, sum } from '../../base/collections.ts';
import { tasksOf, type ObservedJob, type ObservedTask } from '../../jobs/model/observed.ts';
import { readProcessTimes, readThreadTimes, type ThreadTime } from '../../node/linux/cpu-time.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import { readStartTime, readStatus, type ProcessId } from '../../node/linux/procfs.ts';
import type { Waiting } from '../account/account.ts';
import type { Program } from '../advice/program.ts';

/** A thread that wants less of a CPU than this only sleeps. */
const AWAKE = 0.01;
/** The processes behind more threads than this are left out, the least busy first. */
const MAX_TRACED = 512;

/** What a job's threads did since they were last sampled. */
export interface ThreadSample {
  readonly seconds: number;
  /** For each thread, the part of that time that it ran or waited to run. */
  readonly demand: ReadonlyMap<number, number>;
  /** How long those ran that are still there. */
  readonly ranSeconds: number;
  /** Undefined where the kernel does not count it. */
  readonly waiting: Waiting | undefined;
}

export interface BusyProcess extends ProcessId {
  readonly uid: number;
  /** The user's text. */
  readonly name: string;
  /** Its threads that ran, and how many CPUs they wanted. */
  readonly tids: readonly number[];
  readonly demand: number;
  /** Only of the busiest few, and once it has been read. */
  readonly program?: Program | undefined;
}

/** Samples one job's threads. It costs a read for each. */
export class ThreadSampler {
  #times: ReadonlyMap<number, ThreadTime> | undefined;
  #pids = new Map<number, number | undefined>();

  /**
   * `at` is when the job started. `counted` is the waiting that is in its account already, as of
   * `countedAt`.
   */
  constructor(
    private readonly kernel: Kernel,
    public at: number,
    public counted = 0,
    private readonly countedAt = at,
  ) {}

  async sample(job: ObservedJob, at: number): Promise<ThreadSample> {
    const { kernel } = this;
    const tids = tasksOf(job).flatMap(({ groups }) => groups.flatMap((group) => group.tids));
    const [before, times] = [this.#times, await readThreadTimes(kernel, tids)];
    const seconds = Math.max(at - this.at, 0.01);
    const ended = [...(before?.keys() ?? [])].filter((tid) => !times.has(tid));
    const newcomers = ended.length > 0 ? [...times.keys()].filter((tid) => !before?.has(tid)) : [];
    const states = await readProcessTimes(kernel, newcomers);
    // A worker may live for less than an audit. It then stands for the one that it replaced.
    const successors = new Set(
      newcomers.filter((tid) => states.get(tid)?.isRunnable).slice(0, ended.length),
    );
    const [demand, waits] = [new Map<number, number>(), [0]];
    let ranSeconds = 0;
    for (const [tid, now] of times) {
      const then = before?.get(tid) ?? { ran: 0, waited: 0 };
      const waited = Math.max(0, now.waited - then.waited);
      const ran = Math.max(0, now.ran - then.ran);
      const wanted = ran + waited;
      ranSeconds += ran;
      demand.set(tid, successors.has(tid) ? 1 : Math.min(1, wanted / seconds));
      waits.push(successors.has(tid) && wanted > 0 ? (seconds * waited) / wanted : waited);
    }
    const waiting = {
      seconds: Math.max(0, sum(waits) - (before ? 0 : this.counted)),
      longestSeconds: waits.reduce((a, b) => Math.max(a, b)),
      workers: [...demand.values()].filter((share) => share >= AWAKE).length,
    };
    const isCounted = times.size > 0 || !tids.some((tid) => readStatus(kernel, tid));
    [this.#times, this.at] = [times, at];
    this.counted = sum([...times.values()].map(({ waited }) => waited));
    // The first sample has only the threads' whole lives to go by.
    const news = before ? seconds : Math.max(at - this.countedAt, 0.01);
    return { seconds: news, demand, ranSeconds, waiting: isCounted ? waiting : undefined };
  }

  /** The busiest first. */
  async processesIn({ demand }: ThreadSample): Promise<BusyProcess[]> {
    const { kernel } = this;
    const awake = [...demand].filter(([, share]) => share >= AWAKE).sort(([, a], [, b]) => b - a);
    const [known, pids] = [this.#pids, new Map<number, number | undefined>()];
    for (const [tid] of awake.slice(0, MAX_TRACED)) {
      if (kernel.clock.sliceIsOver()) await kernel.clock.giveWay();
      pids.set(tid, known.get(tid) ?? readStatus(kernel, tid)?.pid);
    }
    this.#pids = pids;
    const processes: BusyProcess[] = [];
    for (const [pid = 0, tids] of groupBy(pids.keys(), (tid) => pids.get(tid))) {
      if (kernel.clock.sliceIsOver()) await kernel.clock.giveWay();
      const [status, startTime] = [readStatus(kernel, pid), readStartTime(kernel, pid)];
      if (!status || startTime === undefined) continue;
      const wanted = sum(tids.map((tid) => demand.get(tid) ?? 0));
      processes.push({ pid, startTime, uid: status.uid, name: status.name, tids, demand: wanted });
    }
    return processes.sort((a, b) => b.demand - a.demand);
  }
}

/** Runtimes leave helper threads asleep with any mask. A task's first thread always counts. */
export function withoutSleepers(task: ObservedTask, { demand }: ThreadSample): ObservedTask {
  const counts = (tid: number) => tid === task.pid || (demand.get(tid) ?? 1) >= AWAKE;
  const groups = task.groups.filter(({ tids }) => tids.some(counts));
  return groups.length > 0 ? { ...task, groups } : task;
}
