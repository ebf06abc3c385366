import { sum } from '../../base/collections.ts';
import type { MemoryUse } from '../advice/memory.ts';
import { cpusOfGroups, type ObservedJob, type ObservedTask } from '../../jobs/model/observed.ts';
import type { CpuSet, NumaId, NumaSet } from '../../node/ids/ids.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import { listThreads, readStatus } from '../../node/linux/procfs.ts';
import type { SlowReads } from '../../node/linux/slow-reads.ts';
import { isScriptStep } from '../../node/slurm/cgroup-layout.ts';
import { localMemory, type Topology } from '../../node/topology/topology.ts';

/** Less than this mostly fits in the caches. */
export const NOTABLE_MIB = 64;
/** Threads that the node looks at each second, in search of a process worth reading. */
const LOOKS_PER_SECOND = 4;
/** Reading a memory map walks the process's page tables. We rest this many times as long. */
const REST_FACTOR = 500;
/** One sample reads no further map after this long. */
const LOOK_MS = 20;

interface Candidate {
  readonly step: string;
  readonly task: ObservedTask;
  readonly tid: number;
  readonly startedBy: 'srun' | 'launcher' | 'script';
}

/** Where a process runs, and where its memory is. */
export interface MemoryMap extends Omit<Candidate, 'tid'> {
  readonly pid: number;
  readonly cpus: CpuSet;
  readonly mebibytes: ReadonlyMap<NumaId, number>;
  /** Of the NUMA nodes of its CPUs, where the kernel tells. */
  readonly use: MemoryUse | undefined;
}

/**
 * Goes round one job's large processes in the background, a few in each sample. A job whose maps are
 * slow to read delays only its own round.
 */
export class MemoryMaps {
  readonly #maps = new Map<number, MemoryMap>();
  #queue: Candidate[] = [];
  /** Infinity while a map is being read. */
  #restUntil = 0;

  constructor(
    private readonly kernel: Kernel,
    private readonly slowReads: SlowReads,
  ) {}

  /** Gives what has been read so far. The node's `jobs` share what it may spend. */
  sample(topology: Topology, job: ObservedJob, seconds: number, jobs: number): MemoryMap[] {
    const { kernel } = this;
    for (const pid of this.#maps.keys()) if (!readStatus(kernel, pid)) this.#maps.delete(pid);
    if (kernel.clock.now() >= this.#restUntil) {
      if (this.#queue.length === 0) this.#queue = candidatesIn(topology, job);
      void this.#look(topology, Math.ceil((LOOKS_PER_SECOND * Math.max(2, seconds)) / jobs), jobs);
    }
    return [...this.#maps.values()];
  }

  async #look(topology: Topology, looks: number, jobs: number): Promise<void> {
    const { clock } = this.kernel;
    const [start, seen] = [clock.now(), new Set<number>()];
    this.#restUntil = Infinity;
    const hasTime = () => seen.size === 0 || clock.now() - start < LOOK_MS / jobs;
    for (let left = looks; left > 0 && hasTime(); left--) {
      const candidate = this.#queue.shift();
      if (!candidate) break;
      // A map that cannot be read now is tried again in the next round.
      await this.#read(topology, candidate, seen).catch(() => undefined);
    }
    this.#restUntil =
      clock.now() + (seen.size > 0 ? (clock.now() - start) * REST_FACTOR * jobs : 0);
  }

  async #read(topology: Topology, { tid, ...place }: Candidate, seen: Set<number>): Promise<void> {
    const { pid = 0, uid = 0, anonymousMiB = 0 } = readStatus(this.kernel, tid) ?? {};
    if (seen.has(pid)) return;
    const threads = new Set(anonymousMiB >= NOTABLE_MIB ? listThreads(this.kernel, pid) : []);
    const groups = place.task.groups.filter(({ tids }) => tids.some((one) => threads.has(one)));
    const cpus = cpusOfGroups(groups);
    if (cpus.isEmpty || isEverywhere(topology, cpus)) this.#maps.delete(pid);
    else if (!this.slowReads.isStuck(uid)) {
      seen.add(pid);
      const mebibytes = parseNumaMaps(await this.slowReads.read(uid, pid, 'numa_maps'));
      const use = await readMemoryUse(this.kernel, localMemory(topology, cpus));
      this.#maps.set(pid, { ...place, pid, cpus, mebibytes, use });
    }
  }
}

async function readMemoryUse(kernel: Kernel, { ids }: NumaSet): Promise<MemoryUse | undefined> {
  const texts = await kernel.readInBackground(
    ids.map((id) => `/sys/devices/system/node/node${id}/meminfo`),
  );
  const mebibytes = (field: RegExp) =>
    sum([...texts.join().matchAll(field)].map(([, kibibytes]) => Number(kibibytes))) / 1024;
  if (texts.includes('')) return undefined;
  return { free: mebibytes(/MemFree: +(\d+)/g), fileCache: mebibytes(/ctive\(file\): +(\d+)/g) };
}

/** No memory is remote from such CPUs. */
function isEverywhere(topology: Topology, cpus: CpuSet): boolean {
  return localMemory(topology, cpus).contains(localMemory(topology, topology.online));
}

/** A few threads of each mask: the first may be only the shell that started the program. */
function candidatesIn(topology: Topology, job: ObservedJob): Candidate[] {
  if (topology.numaNodes.length < 2) return [];
  return job.steps.flatMap(({ name: step, tasks, unboundRanks = [] }) =>
    tasks.flatMap((task) => {
      const isRank = task.rank !== undefined || unboundRanks.length > 0;
      const startedBy = isRank ? 'launcher' : isScriptStep(step) ? 'script' : 'srun';
      const few = task.groups.flatMap(({ tids }) => [
        ...tids.slice(0, 2),
        ...tids.slice(2).slice(-1),
      ]);
      return few.map((tid): Candidate => ({ step, task, tid, startedBy }));
    }),
  );
}

/**
 * MiB on each node, from /proc/PID/numa_maps. Files are left out, as their pages are shared and
 * stay where they were first read; so is memory that was interleaved on purpose.
 */
export function parseNumaMaps(text: string): Map<NumaId, number> {
  const mebibytes = new Map<NumaId, number>();
  for (const line of text.split('\n')) {
    if (!line.includes(' anon=') || /^\S+ (weighted )?interleave/.test(line)) continue;
    const pageKiB = Number(/ kernelpagesize_kB=(\d+)/.exec(line)?.[1] ?? 4);
    for (const [, node, pages] of line.matchAll(/ N(\d+)=(\d+)/g)) {
      const id = Number(node) as NumaId;
      mebibytes.set(id, (mebibytes.get(id) ?? 0) + (Number(pages) * pageKiB) / 1024);
    }
  }
  return mebibytes;
}
