import { Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';

/** Eight times the most CPUs that Linux supports. It bounds the work any input can cause. */
export const MAX_ID = 65_535;
/** Three times what every other CPU of the largest machine takes. */
const MAX_LIST_LENGTH = 65_536;

/** An immutable set of ids of one kind, printed as the kernel prints lists: `0-3,8`. */
export class IdSet<Id extends number> implements Iterable<Id> {
  #ids: readonly Id[] | undefined;
  /** What `of` was given. On a large node, sorting a few ids is faster than finding their bits. */
  #given: Id[] | undefined;
  #text: string | undefined;

  private constructor(private readonly bits: bigint) {}

  static empty<Id extends number>(): IdSet<Id> {
    return new IdSet(0n);
  }

  static of<Id extends number>(ids: Iterable<Id>): IdSet<Id> {
    const given = [...ids];
    let bits = 0n;
    for (const id of given) bits |= 1n << BigInt(id);
    const set = new IdSet<Id>(bits);
    set.#given = given;
    return set;
  }

  static union<Id extends number>(sets: Iterable<IdSet<Id>>): IdSet<Id> {
    let bits = 0n;
    for (const set of sets) bits |= set.bits;
    return new IdSet(bits);
  }

  /** Reads `0-3,8`, and the strides that util-linux prints: `0-6:2`. */
  static parse<Id extends number>(text: string): IdSet<Id> {
    if (text.length > MAX_LIST_LENGTH) {
      throw new Problem('bad-request', `a list may have ${MAX_LIST_LENGTH} characters`);
    }
    let bits = 0n;
    for (const entry of text.split(',').map((part) => part.trim())) {
      if (entry === '') continue;
      const { first, last, stride } = parseRange(entry);
      const step = BigInt(stride);
      const members = BigInt(Math.floor((last - first) / stride) + 1);
      bits |= (((1n << (members * step)) - 1n) / ((1n << step) - 1n)) << BigInt(first);
    }
    return new IdSet(bits);
  }

  /** Reads hexadecimal whose lowest bit is id 0. Commas part 32-bit words, as in /sys and hwloc. */
  static parseMask<Id extends number>(text: string): IdSet<Id> {
    const words = text.split(',').map((word) => word.trim().replace(/^0x(?=.)/i, ''));
    const joined = words.map((word) => word.padStart(8, '0')).join('');
    const wordsFit = words.length === 1 || words.every((word) => word.length <= 8);
    if (!wordsFit || words.join('') === '' || !/^[0-9a-f]+$/i.test(joined)) {
      throw new Problem('bad-request', `${quote(text.trim())} is not a hexadecimal mask`);
    }
    const digits = joined.replace(/^0+(?=.)/, '');
    if (digits.length * 4 > MAX_ID + 1) throw tooHigh(text);
    return new IdSet(BigInt(`0x${digits}`));
  }

  /** In ascending order. */
  get ids(): readonly Id[] {
    if (this.#given) {
      this.#ids = this.#given.sort((a, b) => a - b).filter((id, at, all) => id !== all[at + 1]);
      this.#given = undefined;
    }
    if (!this.#ids) {
      const binary = this.bits.toString(2);
      const ids: Id[] = [];
      for (let id = 0; id < binary.length; id++) {
        if (binary[binary.length - 1 - id] === '1') ids.push(id as Id);
      }
      this.#ids = ids;
    }
    return this.#ids;
  }

  get size(): number {
    return this.ids.length;
  }

  get isEmpty(): boolean {
    return this.bits === 0n;
  }

  has(id: Id): boolean {
    return ((this.bits >> BigInt(id)) & 1n) === 1n;
  }

  equals(other: IdSet<Id>): boolean {
    return this.bits === other.bits;
  }

  contains(other: IdSet<Id>): boolean {
    return (other.bits & this.bits) === other.bits;
  }

  overlaps(other: IdSet<Id>): boolean {
    return (this.bits & other.bits) !== 0n;
  }

  union(other: IdSet<Id>): IdSet<Id> {
    return new IdSet(this.bits | other.bits);
  }

  intersect(other: IdSet<Id>): IdSet<Id> {
    return new IdSet(this.bits & other.bits);
  }

  without(other: IdSet<Id>): IdSet<Id> {
    return new IdSet(this.bits & ~other.bits);
  }

  filter(keep: (id: Id) => boolean): IdSet<Id> {
    return IdSet.of(this.ids.filter(keep));
  }

  toMask(): string {
    return `0x${this.bits.toString(16)}`;
  }

  toString(): string {
    return (this.#text ??= formatRuns(this.ids));
  }

  toJSON(): string {
    return this.toString();
  }

  [Symbol.iterator](): Iterator<Id> {
    return this.ids[Symbol.iterator]();
  }
}

/** Reads `5`, `0-3` or `0-6:2` without expanding it. */
export function parseRange(entry: string): { first: number; last: number; stride: number } {
  const match = /^(\d+)(?:\s*-\s*(\d+)(?::([1-9]\d?))?)?$/.exec(entry);
  if (!match) {
    throw new Problem('bad-request', `${quote(entry)} is not a number or a range such as 0-3`);
  }
  const first = Number(match[1]);
  const last = Number(match[2] ?? first);
  const stride = Number(match[3] ?? 1);
  if (Math.max(first, last) > MAX_ID) throw tooHigh(entry);
  if (last < first) throw new Problem('bad-request', `the range ${quote(entry)} runs backwards`);
  return { first, last, stride };
}

/** Joins numbers in their given order, writing ascending runs as ranges. */
export function formatRuns(numbers: readonly number[]): string {
  const runs: [first: number, last: number][] = [];
  for (const number of numbers) {
    const run = runs.at(-1);
    if (run && number === run[1] + 1) run[1] = number;
    else runs.push([number, number]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(',');
}

function tooHigh(text: string): Problem {
  return new Problem('bad-request', `${quote(text)} goes past the highest id, ${MAX_ID}`);
}
