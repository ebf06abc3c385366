/** Spells corrected lines for people to paste. No file is ever changed. */
import { range } from '../../base/collections.ts';
import { IdSet } from '../ids/id-set.ts';
import { coreCount, type Geometry, type NodeLine } from './node-line.ts';
import { reservedCores } from './node-resources.ts';

const PAIR = /([\w.]+)\s*=\s*("[^"]*"(?!\S)|\S*)/g;

export type Changes = Readonly<Record<string, string | number | undefined>>;

/** The line with these keys set, in their old places where it had them; undefined drops a key. */
export function withSettings(text: string, changes: Changes): string {
  const pairs = new Map<string, string | undefined>();
  for (const [, key = '', value = ''] of text.matchAll(PAIR)) {
    pairs.set(key.toLowerCase(), `${key}=${value}`);
  }
  for (const [key, value] of Object.entries(changes)) {
    pairs.set(key.toLowerCase(), value === undefined ? undefined : `${key}=${value}`);
  }
  return [...pairs.values()].filter((pair) => pair !== undefined).join(' ');
}

/**
 * Every count is stated, as `slurmd -C` does, so that no DEFAULT line can interfere. Where the old
 * line hands out cores as CPUs, so does the new one, and it reserves the same cores.
 */
export function withGeometry(text: string, geometry: Geometry, old?: NodeLine): string {
  const { sockets, coresPerSocket, threadsPerCore } = geometry;
  const cores = coreCount(geometry);
  const countsCores =
    old && old.cpus === coreCount(old) && (old.threadsPerCore > 1 || old.sockets === cores);
  const cpus = countsCores ? cores : geometry.cpus;
  const perCore = cpus === cores ? 1 : threadsPerCore;
  const reserved = old?.settings.has('cpuspeclist') ? reservedCores(old).ids : undefined;
  const ids = reserved?.flatMap((core) =>
    range(core < cores ? perCore : 0).map((t) => core * perCore + t),
  );
  const counts = {
    CPUs: cpus,
    Boards: 1,
    SocketsPerBoard: sockets,
    CoresPerSocket: coresPerSocket,
    ThreadsPerCore: threadsPerCore,
    ...(ids && { CpuSpecList: String(IdSet.of(ids)) || undefined }),
  };
  const dropped = [...Object.keys(counts), 'Procs', 'Sockets'].map((key) => [key, undefined]);
  return withSettings(withSettings(text, Object.fromEntries(dropped) as Changes), counts);
}

/** A finding's `file` and `line`. */
export function placeOf({ where }: { readonly where: string }): { file?: string; line?: number } {
  const [, file, line] = /^(.*):(\d+)$/s.exec(where) ?? [];
  return file === undefined ? {} : { file, line: Number(line) };
}
