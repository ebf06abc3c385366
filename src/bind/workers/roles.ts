/** Sorts a job's processes that use GPUs into those that were placed by a guess, and workers. Pure. */
import { cyclic, groupBy } from '../../base/collections.ts';
import type { GpuProcess } from '../../jobs/model/gpu-use.ts';
import type { TaskIntent } from '../../jobs/state/task-intent.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Gpu } from '../../node/topology/devices.ts';
import type { ChosenSpec } from '../../planner/intent.ts';
import { parseSpec } from '../../planner/spec.ts';
import type { GpuWorker, Guessed } from './moves.ts';
import type { Descent } from './worker-request.ts';

/** All that is known of a process that uses a GPU. */
export interface Candidate extends Descent {
  readonly process: GpuProcess;
  /** Undefined where it uses several. */
  readonly gpu: Gpu | undefined;
  readonly request: ChosenSpec | undefined;
  /** The CPUs of its step, where those are known. */
  readonly stepCpus: CpuSet | undefined;
  /** Its cgroup in the cpuset hierarchy. */
  readonly cgroup: string;
}

export interface JobOfWorkers {
  readonly id: string;
  readonly inode: number | undefined;
  /** The node's. */
  readonly gpus: readonly Gpu[];
  readonly intents: readonly TaskIntent[];
}

export interface Roles {
  readonly guessed: readonly Guessed[];
  readonly workers: readonly GpuWorker[];
}

export function rolesOf(job: JobOfWorkers, candidates: readonly Candidate[]): Roles {
  const guessed: Guessed[] = [];
  const workers: GpuWorker[] = [];
  for (const [holder, users] of groupBy(candidates, (candidate) => candidate.holder)) {
    const { gpu } = cyclic(users, 0);
    const hasOneGpu = users.every((user) => user.gpu === gpu);
    if (!holder || !hasOneGpu || !isPlannedShare(job, holder)) {
      workers.push(...users.flatMap((user) => asWorker(job, user) ?? []));
    } else if (gpu && holder.followsGpu && !holdsOthers(job, holder)) {
      const threads = users.reduce((count, { process }) => count + process.threads, 0);
      guessed.push({
        intent: holder,
        cpus: holder.cpus,
        gpu,
        needs: Math.min(threads, holder.cpus.size),
      });
    }
  }
  // A worker that has closed its GPU keeps its place.
  for (const intent of job.intents) {
    const { worker, pid } = intent;
    if (!worker || candidates.some(({ process }) => process.pid === pid)) continue;
    workers.push({
      intent: { ...intent, worker },
      gpu: job.gpus.find(({ id }) => id === worker.gpu),
    });
  }
  return { guessed, workers: workers.sort((a, b) => a.intent.pid - b.intent.pid) };
}

/** One of several tasks or ranks that were planned together. It moves as a whole, or not at all. */
function isPlannedShare(job: JobOfWorkers, intent: TaskIntent): boolean {
  const { place, rank, step, worker } = intent;
  if (worker) return false;
  if (place) return (rank?.size ?? 1) > 1 && !hasWorkersAsSiblings(job, intent);
  return job.intents.some((other) => other !== intent && other.step === step && !other.isRank);
}

function hasWorkersAsSiblings({ intents }: JobOfWorkers, { place, rank }: TaskIntent): boolean {
  const isSibling = (other: TaskIntent) => other.place?.launcher === place?.launcher;
  return (
    place !== undefined &&
    intents.some(
      (other) => isSibling(other) && other.worker?.pool === place.cpus && (rank?.size ?? 1) > 1,
    )
  );
}

function holdsOthers({ intents }: JobOfWorkers, { pid }: TaskIntent): boolean {
  return intents.some(({ place, worker }) => (place?.within ?? worker?.within) === pid);
}

function asWorker(job: JobOfWorkers, candidate: Candidate): GpuWorker | undefined {
  const { process, holder, gpu, request, stepCpus, cgroup } = candidate;
  const { pid, startTime, uid, step } = process;
  const own = holder?.pid === pid ? holder : undefined;
  if (own?.worker) return { gpu, intent: { ...own, worker: own.worker } };
  const cpus = holder?.cpus ?? stepCpus;
  if (!request || !cpus) return undefined;

  // A worker's own share does not bind the workers that it starts, and a rank that was
  // restarted joins the others of its launcher.
  const joins = own && hasWorkersAsSiblings(job, own) ? own.place : undefined;
  const worker = {
    pool: holder?.worker?.pool ?? joins?.cpus ?? String(cpus),
    within: (holder?.worker ?? joins ?? { within: holder?.pid }).within,
  };
  // A task's fence stays as wide as it is, since the workers that it starts share its cgroup.
  const hold = (own?.hold ?? parseSpec(request.spec).hold) === 'observe' ? 'observe' : 'repair';
  const { id, inode: run } = job;
  const identity = own ?? {
    pid,
    startTime,
    uid,
    step,
    job: id,
    run,
    localId: 0,
    isRank: true,
    cgroup,
    ownsCgroup: false,
  };
  return { gpu, intent: { ...identity, cpus, hold, ranks: request, worker } };
}
