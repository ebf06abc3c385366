import { within } from '../../base/clock.ts';
import { unlessGone } from '../../base/files.ts';
import { messageOf } from '../../base/problem.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';
import type { Turns } from '../../base/turns.ts';
import type { GpuProcess } from '../../jobs/model/gpu-use.ts';
import { allocatedCpus, gpusOfJob, type ObservedJob } from '../../jobs/model/observed.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { MachineCpu } from '../../node/ids/ids.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import { isAlive, listTree } from '../../node/linux/procfs.ts';
import type { SlowReads } from '../../node/linux/slow-reads.ts';
import type { NodeView } from '../../node/live/live-node.ts';
import type { ChosenSpec } from '../../planner/intent.ts';
import type { SitePolicy } from '../decide/site-policy.ts';
import type { Intents } from '../hold/intents.ts';
import { dividePools, mendGuesses, type Move, type NewIntent } from './moves.ts';
import { rolesOf, type Candidate, type Roles } from './roles.ts';
import { SteadyGpu } from './steady-gpu.ts';
import { descentOf, requestFor } from './worker-request.ts';

/** A process can hold up the reading of its variables. It is then placed on a later beat. */
const PATIENCE_MS = 1000;
/** The cores of a worker that has left wait this long for a successor. */
const SUCCESSOR_MS = 30_000;

export interface PlacerParts {
  readonly kernel: Kernel;
  readonly intents: Intents;
  readonly slowReads: SlowReads;
  readonly turns: Turns;
  readonly log: ThrottledLog;
  readonly policy: () => SitePolicy;
}

interface Known {
  readonly gpu: SteadyGpu;
  request?: ChosenSpec | undefined;
  /** Settles once `request` is there. */
  readonly asked: Promise<unknown>;
}

interface Binding {
  readonly intent: NewIntent;
  readonly threads: readonly number[];
}

/** Places the processes of one job by the GPUs that they use. */
export class WorkerPlacer {
  /** By pid and start time. */
  #known = new Map<string, Known>();
  #company = { pids: '', since: 0 };

  constructor(private readonly parts: PlacerParts) {}

  async place(node: NodeView, job: ObservedJob, processes: readonly GpuProcess[]): Promise<void> {
    const { kernel, intents, turns, log, policy } = this.parts;
    if (policy().dry_run || job.uid === undefined) return;
    const before = this.#known;
    this.#known = new Map(
      processes.map((one) => [keyOf(one), before.get(keyOf(one)) ?? this.#meet(node, one)]),
    );
    const news = [...this.#known].filter(([key]) => !before.has(key));
    if (news.length > 0) {
      await within(kernel.clock, PATIENCE_MS, Promise.all(news.map(([, { asked }]) => asked)));
    }

    // All intents are recorded in the turn that planned them, as a rank may call at any moment.
    await turns.take(job.uid, () =>
      Promise.all(
        this.#plan(node, job, processes).map(async ({ intent, threads }) => {
          const { pid, uid, cpus } = intent;
          const subject = { job: job.id, uid };
          try {
            await intents.bind(node.cgroups, intent, threads);
            if (threads.length > 0) log.write('info', subject, { pid, cpus }, 'placed by its GPU');
          } catch (error) {
            if (!isAlive(kernel, intent)) return;
            log.write('error', subject, { pid, cpus, detail: messageOf(error) }, 'binding failed');
          }
        }),
      ),
    );
  }

  #meet({ cgroups }: NodeView, process: GpuProcess): Known {
    const { intents, slowReads, policy } = this.parts;
    const descent = descentOf(cgroups, intents, process);
    const own = descent.holder?.pid === process.pid ? descent.holder : undefined;
    const known: Known = {
      gpu: new SteadyGpu(own?.worker?.gpu),
      asked: requestFor(slowReads, process.uid, descent, policy()).then(
        (request) => (known.request = request),
        () => undefined,
      ),
    };
    return known;
  }

  #plan(node: NodeView, job: ObservedJob, processes: readonly GpuProcess[]): Binding[] {
    const { kernel } = this.parts;
    const intents = this.parts.intents.all().filter(({ step }) => step?.startsWith(`${job.key}/`));
    const isAsked = [...this.#known.values()].some(({ request }) => request);
    if (!isAsked && !intents.some(({ followsGpu, worker }) => followsGpu ?? worker)) return [];

    const candidates = processes.flatMap((process) => this.#candidate(node, job, process) ?? []);
    const live = intents.filter((intent) => !intent.isRank || isAlive(kernel, intent));
    const { gpus } = node.devices;
    const roles = rolesOf({ id: job.id, inode: job.inode, gpus, intents: live }, candidates);
    const mayGrow = this.#mayGrow(roles);
    const users = new Set(roles.workers.map(({ intent }) => intent.pid));
    const treeOf = ({ pid, uid }: NewIntent) =>
      listTree(kernel, pid, uid, (child) => users.has(child) || !!this.parts.intents.get(child));

    // Threads are looked at only where they are to move. Whoever has bound theirs drops out.
    for (const stays = new Set<number>(); ;) {
      const isFree = ({ intent }: { intent: NewIntent }) => !stays.has(intent.pid);
      const workers = roles.workers.filter(isFree);
      const taken = live
        .filter(({ pid }) => !users.has(pid) || stays.has(pid))
        .map(({ cpus }) => cpus);
      const mended = mendGuesses(node.topology, roles.guessed.filter(isFree));
      const moves =
        mended.length > 0
          ? mended
          : dividePools(node.topology, { gpus: gpusOfJob(job).length, taken, mayGrow }, workers);
      const bindings = moves.map((move) => ({ ...move, threads: treeOf(move.intent) }));
      const bound = bindings.filter((binding) => this.#isBoundByOwner(binding));
      if (bound.length === 0) return [...bindings, ...sheltered(roles, candidates, moves)];
      for (const { intent } of bound) stays.add(intent.pid);
    }
  }

  #candidate(
    { cgroups, devices }: NodeView,
    job: ObservedJob,
    process: GpuProcess,
  ): Candidate | undefined {
    const { kernel, intents } = this.parts;
    const known = this.#known.get(keyOf(process));
    const location = isAlive(kernel, process) ? cgroups.locate(process.pid) : undefined;
    const descent = descentOf(cgroups, intents, process);
    if (!known || !location || descent.pids.length === 0) return undefined;
    known.gpu.see(process.gpus, kernel.clock.now());
    const step = job.steps.find(({ name }) => name === location.step?.name);
    return {
      ...descent,
      process,
      gpu: devices.gpus.find(({ id }) => id === known.gpu.id),
      request: known.request,
      stepCpus: step && allocatedCpus(step),
      cgroup: location.cpusetPath,
    };
  }

  #mayGrow({ workers }: Roles): boolean {
    const [pids, now] = [
      workers.map(({ intent }) => intent.pid).join(),
      this.parts.kernel.clock.now(),
    ];
    if (pids !== this.#company.pids) this.#company = { pids, since: now };
    return now - this.#company.since >= SUCCESSOR_MS;
  }

  /** A wider mask is no binding: ROCm's runtime gives one to its helper threads. */
  #isBoundByOwner({ from, threads }: Move & Binding): boolean {
    const { kernel } = this.parts;
    return threads.some(
      (tid) => unlessGone(() => kernel.getAffinity(tid))?.contains(from) === false,
    );
  }
}

/** A worker that stays needs an intent of its own, or it would be held in its parent's share. */
function sheltered(
  { workers }: Roles,
  candidates: readonly Candidate[],
  moves: readonly Move[],
): Binding[] {
  const moved = new Set(moves.map(({ intent }) => intent.pid));
  return workers.flatMap(({ intent }) => {
    const { holder, pids = [] } =
      candidates.find(({ process }) => process.pid === intent.pid) ?? {};
    if (moved.has(intent.pid) || holder?.pid === intent.pid) return [];
    const isBelowWorker = holder?.worker !== undefined || pids.some((pid) => moved.has(pid));
    return isBelowWorker
      ? { intent: { ...intent, cpus: IdSet.parse<MachineCpu>(intent.worker.pool) }, threads: [] }
      : [];
  });
}

const keyOf = ({ pid, startTime }: GpuProcess) => `${pid} ${startTime}`;
