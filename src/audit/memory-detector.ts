import type { Finding } from '../findings/finding.ts';
import { NOTABLE_MIB, parseNumaMaps, remoteMemoryFinding } from '../findings/memory.ts';
import { cpusOfGroups, type ObservedJob, type ObservedTask } from '../findings/observed.ts';
import type { Kernel } from '../linux/kernel.ts';
import { listThreads, readStatus, type ProcessStatus } from '../linux/procfs.ts';
import type { SlowReads } from '../linux/slow-reads.ts';
import { isScriptStep } from '../slurm/cgroup-layout.ts';
import { numaNodesOf, type Topology } from '../topology/topology.ts';
import type { Detector, Round } from './detector.ts';

/** Threads whose status is read in one audit, in search of a process worth reading. */
const LOOKS_PER_AUDIT = 8;
/** Reading a memory map walks the process's page tables. We rest this many times as long. */
const REST_FACTOR = 500;

interface Candidate {
  readonly step: string;
  readonly task: ObservedTask;
  readonly tid: number;
  readonly hasRanks: boolean;
}

/** One job's round of its processes. */
interface Tour {
  queue: Candidate[];
  readonly seen: Set<number>;
  readonly findings: Map<number, Finding>;
  restUntil: number;
}

/**
 * Goes round each job's large processes, one memory map at a time, in the background. A job whose
 * maps are slow to read delays only its own round.
 */
export class MemoryDetector implements Detector {
  readonly #tours = new Map<string, Tour>();

  constructor(
    private readonly kernel: Kernel,
    private readonly slowReads: SlowReads,
  ) {}

  begin({ jobs }: Round): void {
    const keys = new Set(jobs.map((job) => job.key));
    for (const key of this.#tours.keys()) if (!keys.has(key)) this.#tours.delete(key);
  }

  detect({ node: { topology }, jobs }: Round, job: ObservedJob): Finding[] {
    const { kernel } = this;
    if (numaNodesOf(topology, topology.online).length < 2) return [];
    const tour: Tour = this.#tours.get(job.key) ?? {
      queue: [],
      seen: new Set(),
      findings: new Map(),
      restUntil: 0,
    };
    this.#tours.set(job.key, tour);
    for (const pid of tour.findings.keys()) if (!readStatus(kernel, pid)) tour.findings.delete(pid);
    if (kernel.clock.now() >= tour.restUntil) this.#advance(topology, job, tour, jobs.length);
    return [...tour.findings.values()];
  }

  /** The jobs share what the node may spend. */
  #advance(topology: Topology, job: ObservedJob, tour: Tour, jobs: number): void {
    if (tour.queue.length === 0) {
      tour.queue = candidatesIn(job);
      tour.seen.clear();
    }
    for (const candidate of tour.queue.splice(0, Math.ceil(LOOKS_PER_AUDIT / jobs))) {
      const status = readStatus(this.kernel, candidate.tid);
      if (!status || tour.seen.has(status.pid)) continue;
      if (status.anonymousMiB < NOTABLE_MIB) tour.findings.delete(status.pid);
      else if (!this.slowReads.isFree(status.uid)) tour.queue.unshift(candidate);
      // A map that cannot be read now is tried again in the next round.
      else this.#read(topology, tour, candidate, status, jobs).catch(() => undefined);
    }
  }

  async #read(
    topology: Topology,
    tour: Tour,
    { step, task, hasRanks }: Candidate,
    { pid, uid }: ProcessStatus,
    jobs: number,
  ): Promise<void> {
    const { clock } = this.kernel;
    tour.seen.add(pid);
    const start = clock.now();
    const maps = parseNumaMaps(await this.slowReads.read(uid, pid, 'numa_maps'));
    tour.restUntil = clock.now() + (clock.now() - start) * REST_FACTOR * jobs;
    const threads = new Set(listThreads(this.kernel, pid));
    const cpus = cpusOfGroups(task.groups.filter(({ tids }) => tids.some((t) => threads.has(t))));
    const startedBy = task.rank || hasRanks ? 'launcher' : isScriptStep(step) ? 'script' : 'srun';
    const finding = remoteMemoryFinding(topology, { pid, cpus, startedBy }, maps);
    if (finding) {
      tour.findings.set(pid, { ...finding, step, task: task.localId, rank: task.rank?.id });
    } else tour.findings.delete(pid);
  }
}

/** A few threads of each mask: the first may be only the shell that started the program. */
function candidatesIn(job: ObservedJob): Candidate[] {
  return job.steps.flatMap((step) =>
    step.tasks.flatMap((task) =>
      task.groups.flatMap(({ tids }) =>
        [...new Set([tids[0], tids[1], tids.at(-1)])].flatMap((tid) =>
          tid === undefined
            ? []
            : [{ step: step.name, task, tid, hasRanks: !!step.unboundRanks?.length }],
        ),
      ),
    ),
  );
}
