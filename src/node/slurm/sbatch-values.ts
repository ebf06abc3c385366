/** The forms that the values of sbatch's options take. Each parser throws what it expected. */
import { range } from '../../base/collections.ts';
import { parseCount } from './gres-conf.ts';

const MIB_PER_UNIT: Partial<Record<string, number>> = { k: 1 / 1024, m: 1, g: 1024, t: 1024 ** 2 };
/** Slurm's own limit on the counts in a list. */
const MAX_LISTED_NODES = 16_384;

export function parseWhole(text: string): number {
  if (/^\s*\+?\d{1,9}$/.test(text)) return Number(text);
  throw new Error('a whole number');
}

export function parsePositive(text: string): number {
  if (/^\s*\+?\d{1,9}$/.test(text) && Number(text) > 0) return Number(text);
  throw new Error('a whole number above 0');
}

/** Of sockets, cores or threads. `*` means any, and a range means its lower end. */
export function parseAtLeast(text: string): number | undefined {
  return /^\*?$/.test(text) ? undefined : parseWhole(text.replace(/-\d+$/, '')) || undefined;
}

export function parseMebibytes(text: string): number {
  const [, digits, unit = 'm'] = /^\s*\+?(\d{1,12})(?:([kmgt])b?)?$/i.exec(text) ?? [];
  if (digits === undefined) throw new Error('a whole number with K, M, G or T');
  return Math.ceil(Number(digits) * (MIB_PER_UNIT[unit.toLowerCase()] ?? 1));
}

export function parseMinutes(text: string): number {
  if (/^(-1|infinite|unlimited)$/i.test(text)) return Infinity;
  const [, days, clock] = /^(?:(\d+)-)?(\d+(?::\d+){0,2})$/.exec(text) ?? [];
  if (clock === undefined) throw new Error('a time such as 30, 12:00:00 or 2-00:00');
  const parts = clock.split(':').map(Number);
  const [hours = 0, minutes = 0, seconds = 0] = days || parts.length === 3 ? parts : [0, ...parts];
  return (Number(days ?? 0) * 24 + hours) * 60 + minutes + Math.ceil(seconds / 60);
}

export interface NodeCounts {
  readonly min: number;
  readonly max: number;
  /** In rising order, where not every count between the two will do. */
  readonly listed?: readonly number[] | undefined;
}

export function parseNodeCounts(text: string): NodeCounts {
  const expected = new Error('a count such as 4, 2-4 or 2,4');
  if (/[,:]/.test(text)) {
    const counts = text.split(',', MAX_LISTED_NODES).flatMap((entry) => {
      const [, first, last = first, step = 1] = /^(\d+)(?:-(\d+)(?::(\d+))?)?$/.exec(entry) ?? [];
      const [from, to, by] = [Number(first), Number(last), Number(step)];
      if (!(from > 0 && from <= to && to < MAX_LISTED_NODES && by > 0)) throw expected;
      return range(Math.floor((to - from) / by) + 1).map((turn) => from + turn * by);
    });
    const listed = [...new Set(counts)].sort((a, b) => a - b);
    return { min: listed[0] ?? 1, max: listed.at(-1) ?? 1, listed };
  }
  const [, first, last] = /^(\d{1,6}k?)?(?:-(\d{1,6}k?))?\s*$/i.exec(text) ?? [];
  const [min, max] = [parseCount(first ?? '1'), parseCount(last ?? first ?? '0')];
  if (min === 0 || max < min) throw expected;
  return { min, max };
}

export interface TresCount {
  /** Such as `gpu` or `cpu`. */
  readonly name: string;
  /** '' for any. */
  readonly type: string;
  readonly count: number;
}

/** Entries such as `gpu`, `gpu:a100`, `gpu:a100:2` and `gpu=2`. */
export function parseTresCounts(text: string): TresCount[] {
  const entries = text.split(',').filter((entry) => entry !== '');
  return entries.map((entry) => {
    const [, name, type = '', count = '1'] =
      /^([^:=]+)(?::([^:=]+))??(?:[:=](\d{1,12}[kmgtp]?))?$/i.exec(entry) ?? [];
    if (name === undefined) throw new Error('a list of name[:type][:count]');
    return { name, type, count: parseCount(count) };
  });
}
