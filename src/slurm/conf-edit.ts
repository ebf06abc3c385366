/** Spells corrected lines for people to paste. No file is ever changed. */
import type { Geometry } from './node-line.ts';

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

/** Every count is stated, as `slurmd -C` does, so that no DEFAULT line can interfere. */
export function withGeometry(text: string, geometry: Geometry): string {
  const { cpus, sockets, coresPerSocket, threadsPerCore } = geometry;
  const counts = {
    CPUs: cpus,
    Boards: 1,
    SocketsPerBoard: sockets,
    CoresPerSocket: coresPerSocket,
    ThreadsPerCore: threadsPerCore,
  };
  const dropped = [...Object.keys(counts), 'Procs', 'Sockets'].map((key) => [key, undefined]);
  return withSettings(withSettings(text, Object.fromEntries(dropped) as Changes), counts);
}

/** A finding's `file` and `line`. */
export function placeOf({ where }: { readonly where: string }): { file?: string; line?: number } {
  const [, file, line] = /^(.*):(\d+)$/s.exec(where) ?? [];
  return file === undefined ? {} : { file, line: Number(line) };
}
