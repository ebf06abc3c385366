import { readdirSync, readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { addon } from './addon.ts';
import { ignoreGone, unlessGone } from './files.ts';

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

function read(pid: number, file: string): string | undefined {
  return addon().readKernelFile(`/proc/${pid}/${file}`);
}

/** The status of the process to which a thread belongs. */
export function readStatus(tid: number): ProcessStatus | undefined {
  const text = read(tid, 'status');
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

export function readStartTime(pid: number): number | undefined {
  const text = read(pid, 'stat');
  // The name may hold spaces and parentheses; the fields after the last one are safe to split.
  return text === undefined ? undefined : Number(text.slice(text.lastIndexOf(')')).split(' ')[20]);
}

export function isAlive({ pid, startTime }: ProcessId): boolean {
  return readStartTime(pid) === startTime;
}

export function listThreads(pid: number): number[] {
  return (unlessGone(() => readdirSync(`/proc/${pid}/task`)) ?? []).map(Number);
}

/** Those that one thread of the process started. */
export function listChildren(pid: number, tid = pid): number[] {
  return parseIds(read(pid, `task/${tid}/children`) ?? '');
}

export function parseIds(text: string): number[] {
  return (text.match(/\d+/g) ?? []).map(Number);
}

/** A process's cgroup in each hierarchy, by controller. The unified one has the empty name. */
export function readCgroups(pid: number): Map<string, string> | undefined {
  const text = read(pid, 'cgroup');
  if (text === undefined) return undefined;
  const paths = new Map<string, string>();
  for (const line of text.split('\n')) {
    const [, controllers, path] = /^\d+:([^:]*):(.*)$/s.exec(line) ?? [];
    if (controllers === undefined || path === undefined) continue;
    for (const controller of controllers.split(',')) paths.set(controller, path);
  }
  return paths;
}

/** Asynchronous, because it waits for the other process's memory lock. */
export function readCommandLine(pid: number): Promise<string | undefined> {
  return readFile(`/proc/${pid}/cmdline`, 'utf8').catch(ignoreGone);
}

export function readBootId(): string {
  return readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
}

/** The id that the newest process or thread of the whole node got. */
export function readLastPid(): number {
  return Number(readFileSync('/proc/loadavg', 'utf8').split(' ')[4]);
}
