import type { Finding } from '../base/finding.ts';
import { NOTABLE_MIB, parseNumaMaps, remoteMemoryFinding } from './findings/memory.ts';
import { cpusOfGroups, type ObservedJob, type ObservedTask } from '../jobs/model/observed.ts';
import type { Kernel } from '../node/linux/kernel.ts';
import { listThreads, readStatus } from '../node/linux/procfs.ts';
import type { SlowReads } from '../node/linux/slow-reads.ts';
import { isScriptStep } from '../node/slurm/cgroup-layout.ts';
import { numaNodesOf, type Topology } from '../node/topology/topology.ts';
import type { Detector, Round } from './detector.ts';
import { PerRun } from './per-run.ts';

/** Threads whose status is read for each audit interval, in search of a process worth reading. */
const LOOKS_PER_AUDIT = 8;
/** Reading a memory map walks the process's page tables. We rest this many times as long. */
const REST_FACTOR = 500;
/** One look reads no further map after this long. */
const LOOK_MS = 20;

interface Candidate {
  readonly step: string;
  readonly task: ObservedTask;
  readonly tid: number;
  readonly hasRanks: boolean;
}

/** A process whose map is worth reading. */
interface Large extends Candidate {
  readonly pid: number;
  readonly uid: number;
}

/** One job's round of its processes. */
interface Tour {
  queue: Candidate[];
  readonly seen: Set<number>;
  readonly findings: Map<number, Finding>;
  lookedAt: number;
  /** Infinity during a look. */
  restUntil: number;
}

/**
 * Goes round each job's large processes, one memory map at a time, in the background. A job whose
 * maps are slow to read delays only its own round.
 */
export class MemoryDetector implements Detector {
  readonly #tours = new PerRun<Tour>();

  constructor(
    private readonly kernel: Kernel,
    private readonly slowReads: SlowReads,
  ) {}

  begin({ jobs }: Round): void {
    this.#tours.keepOnly(jobs);
  }

  detect({ node: { topology }, jobs, settings }: Round, job: ObservedJob): Finding[] {
    const { kernel } = this;
    if (numaNodesOf(topology, topology.online).length < 2) return [];
    const now = kernel.clock.now();
    const tour: Tour = this.#tours.get(job.key) ?? {
      queue: [],
      seen: new Set(),
      findings: new Map(),
      lookedAt: now,
      restUntil: 0,
    };
    this.#tours.set(job, tour);
    for (const pid of tour.findings.keys()) if (!readStatus(kernel, pid)) tour.findings.delete(pid);
    // A settled job's one look stands for all the audits through which it rested.
    const audits = Math.max(1, Math.round((now - tour.lookedAt) / (settings.interval * 1000)));
    tour.lookedAt = now;
    if (now >= tour.restUntil) {
      // The jobs share what the node may spend.
      const large = this.#nextLarge(job, tour, Math.ceil(LOOKS_PER_AUDIT / jobs.length) * audits);
      tour.queue.unshift(...large.splice(audits));
      if (large.length > 0) void this.#readMaps(topology, tour, large, jobs.length);
    }
    return [...tour.findings.values()];
  }

  #nextLarge(job: ObservedJob, tour: Tour, looks: number): Large[] {
    if (tour.queue.length === 0) {
      tour.queue = candidatesIn(job);
      tour.seen.clear();
    }
    const large = new Map<number, Large>();
    for (const candidate of tour.queue.splice(0, looks)) {
      const status = readStatus(this.kernel, candidate.tid);
      if (!status || tour.seen.has(status.pid)) continue;
      const { pid, uid, anonymousMiB } = status;
      if (anonymousMiB < NOTABLE_MIB) tour.findings.delete(pid);
      else if (!large.has(pid)) large.set(pid, { ...candidate, pid, uid });
    }
    return [...large.values()];
  }

  async #readMaps(topology: Topology, tour: Tour, large: readonly Large[], jobs: number) {
    const { clock } = this.kernel;
    const start = clock.now();
    tour.restUntil = Infinity;
    for (const [index, one] of large.entries()) {
      if ((index > 0 && clock.now() - start >= LOOK_MS / jobs) || !this.slowReads.isFree(one.uid)) {
        tour.queue.unshift(...large.slice(index));
        break;
      }
      // A map that cannot be read now is tried again in the next round.
      await this.#readMap(topology, tour, one).catch(() => undefined);
    }
    tour.restUntil = clock.now() + (clock.now() - start) * REST_FACTOR * jobs;
  }

  async #readMap(topology: Topology, tour: Tour, { step, task, hasRanks, pid, uid }: Large) {
    tour.seen.add(pid);
    const maps = parseNumaMaps(await this.slowReads.read(uid, pid, 'numa_maps'));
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
