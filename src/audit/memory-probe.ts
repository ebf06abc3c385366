import type { Finding } from '../findings/finding.ts';
import { NOTABLE_MIB, parseNumaMaps, remoteMemoryFinding } from '../findings/memory.ts';
import { cpusOfGroups, type ObservedJob, type ObservedTask } from '../findings/observed.ts';
import { listThreads, readStatus } from '../linux/procfs.ts';
import type { SlowReads } from '../linux/slow-reads.ts';
import { numaNodesOf, type Topology } from '../topology/topology.ts';

/** Threads whose status is read in one audit, in search of a process worth reading. */
const LOOKS_PER_AUDIT = 8;
/** Reading a memory map walks the process's page tables. We rest this many times as long. */
const REST_FACTOR = 500;

interface Candidate {
  readonly job: string;
  readonly step: string;
  readonly task: ObservedTask;
  readonly tid: number;
}

/** Goes round the large processes, one memory map at a time, in the background. */
export class MemoryProbe {
  readonly #findings = new Map<number, { job: string; finding: Finding }>();
  #queue: Candidate[] = [];
  #seen = new Set<number>();
  #restUntil = 0;

  constructor(private readonly slowReads: SlowReads) {}

  /** What is known so far of a job's running tasks. */
  findingsOf(job: ObservedJob): Finding[] {
    return [...this.#findings.values()].filter((f) => f.job === job.key).map((f) => f.finding);
  }

  advance(topology: Topology, jobs: readonly ObservedJob[]): void {
    for (const pid of this.#findings.keys()) if (!readStatus(pid)) this.#findings.delete(pid);
    if (performance.now() < this.#restUntil) return;
    if (numaNodesOf(topology, topology.online).length < 2) return;
    if (this.#queue.length === 0) {
      this.#queue = candidatesIn(jobs);
      this.#seen = new Set();
    }
    for (const candidate of this.#queue.splice(0, LOOKS_PER_AUDIT)) {
      const status = readStatus(candidate.tid);
      if (!status || this.#seen.has(status.pid)) continue;
      if (status.anonymousMiB < NOTABLE_MIB) this.#findings.delete(status.pid);
      else if (!this.slowReads.isFree(status.uid)) this.#queue.unshift(candidate);
      else void this.#read(topology, candidate, status);
    }
  }

  async #read(
    topology: Topology,
    candidate: Candidate,
    { pid, uid }: { pid: number; uid: number },
  ) {
    const { job, step, task } = candidate;
    this.#seen.add(pid);
    const start = performance.now();
    const maps = parseNumaMaps(await this.slowReads.read(uid, pid, 'numa_maps'));
    this.#restUntil = performance.now() + (performance.now() - start) * REST_FACTOR;
    const threads = new Set(listThreads(pid));
    const cpus = cpusOfGroups(task.groups.filter(({ tids }) => tids.some((t) => threads.has(t))));
    const finding = remoteMemoryFinding(topology, { pid, cpus }, maps);
    if (!finding) this.#findings.delete(pid);
    else this.#findings.set(pid, { job, finding: { ...finding, step, task: task.localId } });
  }
}

/** A few threads of each mask: the first may be only the shell that started the program. */
function candidatesIn(jobs: readonly ObservedJob[]): Candidate[] {
  return jobs.flatMap((job) =>
    job.steps.flatMap((step) =>
      step.tasks.flatMap((task) =>
        task.groups.flatMap(({ tids }) =>
          [...new Set([tids[0], tids[1], tids.at(-1)])].flatMap((tid) =>
            tid === undefined ? [] : [{ job: job.key, step: step.name, task, tid }],
          ),
        ),
      ),
    ),
  );
}
