import { cyclic, groupBy, sum } from '../../base/collections.ts';
import { quote } from '../../base/text.ts';

/** Well above any real cluster. */
const MAX_HOSTS = 1_000_000;
/** A longer number would lose digits as a double. */
const MAX_DIGITS = 15;

interface NumberRange {
  readonly first: number;
  readonly size: number;
  /** Numbers are padded with zeros to this many digits. */
  readonly width: number;
}

/** Literal text, or the ranges of one pair of brackets. */
type Part = string | readonly NumberRange[];

/** Slurm's compact list of names, such as `n[01-03,07],gpu[1-2]x[0-3]`. Searched unexpanded. */
export class Hostlist {
  readonly size: number;
  readonly #patterns: readonly (readonly Part[])[];

  constructor(text: string) {
    if (/[[\]]/.test(text.replace(/\[[^[\]]*\]/g, ''))) {
      throw new Error(`the brackets in ${quote(text)} do not pair up`);
    }
    this.#patterns = (text.match(/(?:\[[^\]]*\]|[^,\s[])+/g) ?? []).map(parsePattern);
    this.size = sum(this.#patterns.map(sizeOf));
    if (this.size > MAX_HOSTS) throw new Error(`${quote(text)} lists more than ${MAX_HOSTS} names`);
  }

  includes(name: string): boolean {
    return this.indexOf(name) !== undefined;
  }

  indexOf(name: string): number | undefined {
    let before = 0;
    for (const pattern of this.#patterns) {
      const index = indexIn(pattern, name);
      if (index !== undefined) return before + index;
      before += sizeOf(pattern);
    }
    return undefined;
  }

  names(): string[] {
    return this.#patterns.flatMap((pattern) =>
      pattern.reduce<string[]>(
        (prefixes, part) => prefixes.flatMap((prefix) => expand(part).map((end) => prefix + end)),
        [''],
      ),
    );
  }
}

function parsePattern(pattern: string): Part[] {
  const parts = pattern.match(/\[[^\]]*\]|[^[]+/g) ?? [];
  return parts.map((part) =>
    part.startsWith('[') ? part.slice(1, -1).split(',').map(parseRange) : part,
  );
}

function parseRange(text: string): NumberRange {
  const [, first, last = first] = /^\s*(\d+)(?:-(\d+))?\s*$/.exec(text) ?? [];
  if (first === undefined || Number(last) < Number(first)) {
    throw new Error(`${quote(text)} is not a range such as 01-16`);
  }
  return { first: Number(first), size: Number(last) - Number(first) + 1, width: first.length };
}

function sizeOf(parts: readonly Part[]): number {
  const sizes = parts.map((part) => (typeof part === 'string' ? 1 : sum(part.map((r) => r.size))));
  return sizes.reduce((product, size) => product * size, 1);
}

function expand(part: Part): string[] {
  if (typeof part === 'string') return [part];
  return part.flatMap(({ first, size, width }) =>
    Array.from({ length: size }, (_, offset) => String(first + offset).padStart(width, '0')),
  );
}

function indexIn([part, ...rest]: readonly Part[], name: string): number | undefined {
  if (part === undefined) return name === '' ? 0 : undefined;
  if (typeof part === 'string') {
    return name.startsWith(part) ? indexIn(rest, name.slice(part.length)) : undefined;
  }
  // Digits may follow the brackets, so every length of number is a candidate.
  for (let length = 1; /\d/.test(name.charAt(length - 1)); length++) {
    const here = positionIn(part, name.slice(0, length));
    const after = here === undefined ? undefined : indexIn(rest, name.slice(length));
    if (here !== undefined && after !== undefined) return here * sizeOf(rest) + after;
  }
  return undefined;
}

function positionIn(ranges: readonly NumberRange[], digits: string): number | undefined {
  let before = 0;
  for (const { first, size, width } of ranges) {
    const offset = Number(digits) - first;
    const spelledSo = String(Number(digits)).padStart(width, '0') === digits;
    if (offset >= 0 && offset < size && spelledSo) return before + offset;
    before += size;
  }
  return undefined;
}

/**
 * The host list of these names, each once and in order: `n01`, `n02` and `n07` are `n[01-02,07]`.
 * Only a number that ends a name goes in brackets, since slurm.conf takes no text after them.
 */
export function compressHosts(names: readonly string[]): string {
  const hosts = [...new Set(names)].map((name) => {
    const digits = /\d*$/.exec(name.slice(-MAX_DIGITS))?.[0] ?? '';
    return { name, prefix: name.slice(0, name.length - digits.length), digits };
  });
  const families = groupBy(hosts, ({ name, prefix, digits }) => (digits ? `${prefix}[` : name));
  return [...families.values()]
    .map((family) => {
      const { name, prefix } = cyclic(family, 0);
      if (family.length === 1) return name;
      return `${prefix}[${formatRanges(family.map(({ digits }) => digits))}]`;
    })
    .sort(new Intl.Collator('en', { numeric: true }).compare)
    .join();
}

function formatRanges(numbers: readonly string[]): string {
  const runs: { first: string; last: string }[] = [];
  for (const digits of numbers.toSorted((a, b) => a.length - b.length || Number(a) - Number(b))) {
    const run = runs.at(-1);
    if (run && String(Number(run.last) + 1).padStart(run.first.length, '0') === digits) {
      run.last = digits;
    } else runs.push({ first: digits, last: digits });
  }
  return runs.map(({ first, last }) => (first === last ? first : `${first}-${last}`)).join();
}
