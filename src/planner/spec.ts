import { formatRuns, IdSet, parseRange } from '../node/ids/id-set.ts';
import { blaming, Problem, unlessProblem } from '../base/problem.ts';
import { nearest, quote } from '../base/text.ts';

export const MAX_SPEC_LENGTH = 131_072;
/** Twice the most CPUs that Linux supports. */
export const MAX_ENTRIES = 16_384;
/** Longer maps are printed with ranges. */
const LONGEST_PLAIN_MAP = 16;

export const NUMBERINGS = ['machine', 'abstract', 'relative', 'relative_core'] as const;
export const HOLDS = ['fence', 'repair', 'observe'] as const;
export const UNITS = ['threads', 'cores', 'sockets', 'ldoms'] as const;
export const LIST_TYPES = ['map_cpu', 'mask_cpu', 'map_ldom', 'mask_ldom'] as const;
export const FLAGS = [
  'verbose',
  'quiet',
  'one_thread',
  'mem_local',
  'mem_prefer',
  'near',
  'one_gpu',
  'omp',
  'nic',
  'no_env',
  'strict',
  'ranks',
] as const;
const RULES = ['none', 'rank_ldom', 'auto', 'off'] as const;

export type SpecNumbering = (typeof NUMBERINGS)[number];
export type Hold = (typeof HOLDS)[number];
export type Unit = (typeof UNITS)[number];
export type ListType = (typeof LIST_TYPES)[number];
export type Flag = (typeof FLAGS)[number];

/** The numbers in one task's entry. What they count is up to the list type and the numbering. */
export type Entry = readonly number[];

export interface ListPlacement {
  readonly kind: ListType;
  readonly entries: readonly Entry[];
}

export type Placement = ListPlacement | { readonly kind: Unit | (typeof RULES)[number] };

export interface Spec {
  /** Absent where the spec only says how to hold the binding that the task already has. */
  readonly placement: Placement | undefined;
  readonly numbering: SpecNumbering;
  readonly hold: Hold;
  readonly flags: ReadonlySet<Flag>;
}

const KEYWORDS = [...NUMBERINGS, ...HOLDS, ...UNITS, ...RULES, ...FLAGS];
type Keyword = (typeof KEYWORDS)[number];

const SPELLINGS = new Map<string, Keyword>([
  ...KEYWORDS.map((keyword) => [keyword, keyword] as const),
  ...UNITS.map((unit) => [unit.slice(0, -1), unit] as const),
  ['v', 'verbose'],
  ['q', 'quiet'],
  ['no', 'none'],
]);

const GOES_WITH_OFF: readonly unknown[] = ['off', 'verbose', 'quiet', 'strict'];

/** A misspelt keyword. The right spelling is all the advice that it needs. */
export class Typo extends Problem {
  constructor(
    token: string,
    /** As it was typed, without any list after it. */
    readonly word: string,
    readonly meant: string,
  ) {
    super('bad-spec', bad(`${quote(token)} is not a keyword; did you mean "${meant}"?`).message);
  }
}

export function parseSpec(text: string): Spec {
  if (text.length > MAX_SPEC_LENGTH) throw bad(`it is longer than ${MAX_SPEC_LENGTH} characters`);
  const clauses = parseClauses(text);
  if (clauses.length === 0) throw bad('it is empty');
  const keywords = clauses.filter((clause) => typeof clause === 'string');
  const among = <T extends Keyword>(choices: readonly T[]) =>
    keywords.filter((keyword): keyword is T => (choices as readonly Keyword[]).includes(keyword));

  const flags = new Set(among(FLAGS));
  const loudness = among(['verbose', 'quiet']).at(-1);
  flags.delete(loudness === 'quiet' ? 'verbose' : 'quiet');

  // As in Slurm, the last list or rule wins, and any of them beats a unit.
  const chosen =
    clauses.findLast(
      (clause): clause is ListPlacement | (typeof RULES)[number] =>
        typeof clause !== 'string' || (RULES as readonly Keyword[]).includes(clause),
    ) ??
    among(UNITS).at(-1) ??
    (flags.has('ranks') ? 'auto' : undefined);
  const spec = {
    placement: typeof chosen === 'string' ? { kind: chosen } : chosen,
    numbering: onlyOne(among(NUMBERINGS)) ?? 'machine',
    hold: onlyOne(among(HOLDS)) ?? 'fence',
    flags,
  };
  if (keywords.includes('off') && !clauses.every((clause) => GOES_WITH_OFF.includes(clause))) {
    throw bad('off leaves the task to Slurm, and takes no placement or other keyword');
  }
  checkCombination(spec);
  return spec;
}

/** The usual spelling; `parseSpec` reads it back to an equal spec. */
export function formatSpec({ placement, numbering, hold, flags }: Spec): string {
  const words: string[] = FLAGS.filter((flag) => flags.has(flag));
  if (hold !== 'fence') words.push(hold);
  if (numbering !== 'machine') words.push(numbering);
  if (placement) words.push(isList(placement) ? formatList(placement) : placement.kind);
  return words.join(',') || hold;
}

/** Whether a spec leaves the task to Slurm. One that cannot be read does not. */
export function isOff(text: string): boolean {
  return unlessProblem(() => parseSpec(text))?.placement?.kind === 'off';
}

export function asksForRanks(text: string | undefined): boolean {
  return text !== undefined && unlessProblem(() => parseSpec(text))?.flags.has('ranks') === true;
}

export function isList(placement: Placement | undefined): placement is ListPlacement {
  return placement !== undefined && 'entries' in placement;
}

export function countsNumaNodes(kind: Placement['kind']): boolean {
  return kind.endsWith('_ldom');
}

export function formatEntry(kind: ListType, entry: Entry): string {
  return kind.startsWith('mask') ? IdSet.of(entry).toMask() : entry.join();
}

function formatList({ kind, entries }: ListPlacement): string {
  const isLongMap = kind.startsWith('map') && entries.length > LONGEST_PLAIN_MAP;
  const list = isLongMap
    ? formatRuns(entries.flat())
    : entries.map((entry) => formatEntry(kind, entry)).join();
  return `${kind}:${list}`;
}

function parseClauses(text: string): (Keyword | ListPlacement)[] {
  const clauses: (Keyword | { kind: ListType; entries: Entry[] })[] = [];
  let room = MAX_ENTRIES;
  for (const token of text.split(/[,+;]/).map((part) => part.trim())) {
    const keyword = SPELLINGS.get(token.toLowerCase());
    if (keyword) {
      clauses.push(keyword);
      continue;
    }
    const [, form, unit, rest] = /^(map|mask)_?(cpu|ldom)\s*(?:[:=]\s*(.*))?$/is.exec(token) ?? [];
    if (form && unit) {
      clauses.push({ kind: `${form}_${unit}`.toLowerCase() as ListType, entries: [] });
    }

    const entryText = form ? (rest ?? '') : token;
    if (entryText === '') continue;
    const list = clauses.at(-1);
    if (typeof list !== 'object' || (!form && isWord(token))) throw unknownWord(token);
    const read = () => parseEntries(list.kind, entryText, room);
    const entries = blaming(`bad ${list.kind} entry ${quote(entryText)}`, read, 'bad-spec');
    room -= entries.length;
    list.entries.push(...entries);
  }
  for (const clause of clauses) {
    if (typeof clause === 'object' && clause.entries.length === 0) {
      throw bad(`${clause.kind} needs a list, as in ${clause.kind}:1,2`);
    }
  }
  return clauses;
}

/** Expands `3`, `0-3`, `0xf` or `3*2`, counting first so that a huge entry costs nothing. */
function parseEntries(kind: ListType, text: string, room: number): Entry[] {
  const [value = '', times, ...more] = text.split('*').map((part) => part.trim());
  if (more.length > 0 || (times !== undefined && !/^0*[1-9]\d*$/.test(times))) {
    throw new Error('a repeat is one * and a count of 1 or more');
  }
  const generate = (length: number, entryAt: (index: number) => Entry) => {
    if (length > room) throw new Error(`a list may have at most ${MAX_ENTRIES} entries`);
    return Array.from({ length }, (_, index) => entryAt(index));
  };
  const repeated = (entry: Entry) => generate(Number(times ?? 1), () => entry);

  if (kind.startsWith('mask')) {
    const mask = IdSet.parseMask(value);
    if (mask.isEmpty) throw new Error('the mask is empty');
    return repeated(mask.ids);
  }
  const { first, last, stride } = parseRange(value);
  if (first === last) return repeated([first]);
  if (times !== undefined) throw new Error('repeat single numbers, not a range');
  return generate(Math.floor((last - first) / stride) + 1, (index) => [first + index * stride]);
}

/** As opposed to a mask, which may be all letters too. */
function isWord(token: string): boolean {
  return /^[a-z_]+$/i.test(token) && /[g-z_]/i.test(token);
}

function unknownWord(token: string): Problem {
  const word = token.toLowerCase();
  if (/^\d/.test(word)) return bad(`${quote(token)} needs a list type before it, such as map_cpu:`);
  if (word === 'rank') return bad('Slurm has retired "rank"; "threads" is the nearest');
  const known = [...KEYWORDS, ...LIST_TYPES.map((type) => `${type}:LIST`)];
  const typed = token.replace(/[:=].*/s, '');
  const meant = nearest(typed.toLowerCase(), [...KEYWORDS, ...LIST_TYPES]);
  if (meant) return new Typo(token, typed, meant);
  return bad(`${quote(token)} is not a keyword. The keywords are ${known.join(', ')}`);
}

function onlyOne<T extends string>(keywords: readonly T[]): T | undefined {
  const distinct = [...new Set(keywords)];
  if (distinct.length > 1) throw bad(`${distinct.join(' and ')} exclude each other`);
  return distinct[0];
}

function checkCombination({ placement, numbering, flags }: Spec): void {
  const extra = (['one_gpu', 'omp'] as const).find((flag) => flags.has(flag));
  if (extra && placement?.kind !== 'auto') throw bad(`${extra} goes only with auto`);
  if (extra && flags.has('no_env')) throw bad(`${extra} and no_env exclude each other`);
  if (flags.has('nic') && flags.has('no_env')) throw bad('nic and no_env exclude each other');
  if (flags.has('near') && placement?.kind !== 'auto') throw bad('near goes only with auto');
  if (flags.has('mem_local') && flags.has('mem_prefer')) {
    throw bad('mem_local and mem_prefer exclude each other');
  }
  if (numbering === 'machine') return;
  if (!placement) throw bad(`${numbering} needs a list to number, such as map_cpu:0,1`);
  if (numbering !== 'relative' && countsNumaNodes(placement.kind)) {
    throw bad(`${placement.kind} counts NUMA nodes, which have no ${numbering} numbers`);
  }
}

function bad(reason: string): Problem {
  return new Problem('bad-spec', `bad binding spec: ${reason}`);
}
