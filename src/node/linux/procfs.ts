import { countDropped } from '../../base/dropped.ts';
import { Problem } from '../../base/problem.ts';
import type { Kernel } from './kernel.ts';

/** Bounds one walk on the event loop. The next audit repairs the rest. */
const MAX_TREE_THREADS = 2048;
/** A user can make each of these lists as long as they like. */
const MAX_THREADS = 8192;
const MAX_CHILDREN_BYTES = 32 * 1024;
const MAX_ANCESTORS = 512;

export interface ProcessStatus {
  readonly pid: number;
  /** The user's text. */
  readonly name: string;
  readonly stopped: boolean;
  readonly parent: number;
  readonly uid: number;
  readonly effectiveUid: number;
  readonly threads: number;
  readonly anonymousMiB: number;
  /** Its pid in each pid namespace that it is in, ours first. */
  readonly namespacePids: readonly number[];
}

/** A pid alone names a process only until it exits. */
export interface ProcessId {
  readonly pid: number;
  /** Clock ticks from boot to its start. */
  readonly startTime: number;
}

/** The status of the process to which a thread belongs. */
export function readStatus(kernel: Kernel, tid: number): ProcessStatus | undefined {
  const text = kernel.read(`/proc/${tid}/status`);
  if (text === undefined) return undefined;
  // The kernel escapes line feeds in the name, so a name cannot forge a field.
  const numbers = (field: string) => {
    const start = text.indexOf(`\n${field}:\t`);
    if (start < 0) return [];
    const line = text.slice(start + field.length + 3, text.indexOf('\n', start + 1));
    return line.split('\t').map((word) => parseInt(word));
  };
  const [pid = tid] = numbers('Tgid');
  const [parent = 0] = numbers('PPid');
  const [uid = -1, effectiveUid = -1] = numbers('Uid');
  const [threads = 1] = numbers('Threads');
  const [anonymousKiB = 0] = numbers('RssAnon');
  return {
    pid,
    name: text.slice('Name:\t'.length, text.indexOf('\n')),
    stopped: text.includes('\nState:\tT'),
    parent,
    uid,
    effectiveUid,
    threads,
    anonymousMiB: anonymousKiB / 1024,
    namespacePids: numbers('NStgid'),
  };
}

export function readStartTime(kernel: Kernel, pid: number): number | undefined {
  const text = kernel.read(`/proc/${pid}/stat`);
  // The name may hold spaces and parentheses; the fields after the last one are safe to split.
  return text === undefined ? undefined : Number(text.slice(text.lastIndexOf(')')).split(' ')[20]);
}

export function isAlive(kernel: Kernel, { pid, startTime }: ProcessId): boolean {
  return readStartTime(kernel, pid) === startTime;
}

export function listThreads(kernel: Kernel, pid: number): number[] {
  const tids = kernel.subfolders(`/proc/${pid}/task`, MAX_THREADS).map(Number);
  if (tids.length === MAX_THREADS) countDropped('thread_lists');
  return tids;
}

/** Those that one thread of the process started. */
export function listChildren(kernel: Kernel, pid: number, tid = pid): number[] {
  const text = kernel.read(`/proc/${pid}/task/${tid}/children`, MAX_CHILDREN_BYTES) ?? '';
  if (text.length < MAX_CHILDREN_BYTES) return parseIds(text);
  countDropped('child_lists');
  // The last one may be cut in two.
  return parseIds(text).slice(0, -1);
}

/** A process, its parent, and so on. To stop short would let a process hide whose it is. */
export function* lineOf(kernel: Kernel, pid: number): Generator<ProcessStatus> {
  let status = readStatus(kernel, pid);
  for (let depth = 0; status; depth++) {
    if (depth > MAX_ANCESTORS) {
      throw new Problem('too-large', `a process may have ${MAX_ANCESTORS} ancestors`);
    }
    yield status;
    status = readStatus(kernel, status.parent);
  }
}

/** The threads of a process and of its descendants that run as `uid`, short of those that are `apart`. */
export function listTree(
  kernel: Kernel,
  root: number,
  uid: number,
  apart: (pid: number) => boolean,
): number[] {
  const [processes, tids] = [[root], [] as number[]];
  const belongs = (pid: number) => {
    const status = apart(pid) ? undefined : readStatus(kernel, pid);
    return status !== undefined && runsAs(status, uid);
  };
  for (const pid of processes) {
    const threads = listThreads(kernel, pid).slice(0, MAX_TREE_THREADS - tids.length);
    tids.push(...threads);
    if (tids.length >= MAX_TREE_THREADS) break;
    const children = threads.flatMap((tid) => listChildren(kernel, pid, tid));
    const room = Math.max(0, MAX_TREE_THREADS - processes.length);
    processes.push(...children.slice(0, room).filter(belongs));
  }
  return tids;
}

export function parseIds(text: string): number[] {
  return (text.match(/\d+/g) ?? []).map(Number);
}

/** A process's cgroup in each hierarchy, by controller. The unified one has the empty name. */
export function parseCgroups(text: string): Map<string, string> {
  const paths = new Map<string, string>();
  for (const line of text.split('\n')) {
    const [, controllers, path] = /^\d+:([^:]*):(.*)$/s.exec(line) ?? [];
    if (controllers === undefined || path === undefined) continue;
    for (const controller of controllers.split(',')) paths.set(controller, path);
  }
  return paths;
}

/** Whether a process runs as this user and no other, which one under `su` or `sudo` does not. */
export function runsAs({ uid, effectiveUid }: ProcessStatus, user: number | undefined): boolean {
  return uid === user && effectiveUid === user;
}

/** Root's processes only: anyone can take any title, and can make the read of it hang. */
export async function readRootsArguments(kernel: Kernel, pid: number): Promise<string[]> {
  if (readStatus(kernel, pid)?.uid !== 0) return [];
  return (await kernel.readInBackground([`/proc/${pid}/cmdline`])).join().split('\0');
}

export async function findProcesses(kernel: Kernel, name: string): Promise<number[]> {
  const pids = kernel
    .subfolders('/proc')
    .map(Number)
    .filter((pid) => pid > 0);
  const names = await kernel.readInBackground(pids.map((pid) => `/proc/${pid}/comm`));
  return pids.filter((_, index) => names[index] === `${name}\n`);
}

export function readBootId(kernel: Kernel): string {
  return kernel.read('/proc/sys/kernel/random/boot_id')?.trim() ?? '';
}

/** The id that the newest process or thread of the whole node got. */
export function readLastPid(kernel: Kernel): number {
  return Number(kernel.read('/proc/loadavg')?.split(' ')[4]);
}
