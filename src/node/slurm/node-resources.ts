/** What a node line says besides its counts: memory, reserved cores and GPUs. */
import { range } from '../../base/collections.ts';
import { IdSet } from '../ids/id-set.ts';
import type { AbstractCore } from '../ids/ids.ts';
import { blaming } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';
import { parseCount } from './gres-conf.ts';
import { coreCount, type NodeLine } from './node-line.ts';

/** A plain number. Slurm's only suffix here is k, for 1024. */
export function numberIn(
  { settings, where }: Pick<NodeLine, 'settings' | 'where'>,
  key: string,
): number | undefined {
  const text = settings.get(key.toLowerCase());
  if (text === undefined) return undefined;
  return blaming(where, () => {
    if (/^\d{1,15}k?$/i.test(text)) return parseCount(text);
    throw new Error(`Slurm takes ${key} as a plain number (memory in MiB), not ${quote(text)}`);
  });
}

/** The list wins over the count, which takes each socket's last core in turn. */
export function reservedCores(line: NodeLine, fromTheStart = false): IdSet<AbstractCore> {
  const { sockets, coresPerSocket, threadsPerCore, cpus, settings, where } = line;
  const list = settings.get('cpuspeclist');
  if (list) {
    const ids = blaming(`${where}: CpuSpecList`, () => IdSet.parse(list));
    const perCore = cpus <= coreCount(line) ? 1 : threadsPerCore;
    return IdSet.of(ids.ids.map((id) => Math.floor(id / perCore) as AbstractCore));
  }
  const count = Math.min(numberIn(line, 'CoreSpecCount') ?? 0, coreCount(line));
  return IdSet.of(
    range(count).map((turn) => {
      const core = (turn % sockets) * coresPerSocket + Math.floor(turn / sockets);
      return (fromTheStart ? core : coreCount(line) - 1 - core) as AbstractCore;
    }),
  );
}

export interface GresCount {
  readonly name: string;
  /** '' where none is given. */
  readonly type: string;
  readonly count: number;
}

/** The entries of `Gres=gpu:a100:4,shard:16`. */
export function gresCounts(gres = ''): GresCount[] {
  const entries = gres.replace(/\(.*?\)/g, '').split(',');
  return entries.flatMap((entry) => {
    const [name = '', ...rest] = entry
      .trim()
      .split(':')
      .filter((part) => part !== 'no_consume');
    const count = /^\d+[kmgtp]?$/i.test(rest.at(-1) ?? '') ? parseCount(rest.pop() ?? '') : 1;
    return name === '' ? [] : { name, type: rest.join(':'), count };
  });
}

/** Its GPUs, by their type in lower case. */
export function gpuCounts(gres = ''): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { name, type, count } of gresCounts(gres)) {
    if (!/^(gres\/)?gpu$/i.test(name)) continue;
    counts.set(type.toLowerCase(), (counts.get(type.toLowerCase()) ?? 0) + count);
  }
  return counts;
}

export function formatGpuCounts(counts: ReadonlyMap<string, number>): string {
  return [...counts].map(([type, count]) => ['gpu', type || [], count].flat().join(':')).join();
}
