/** The options and variables by which a program is told how many threads or workers to start. */
import type { Program } from './program.ts';

const UNLIMITED = ['0', 'auto'] as const;

/** An option, a variable, or an option that a variable holds, as `XZ_OPT` does. */
export interface Knob {
  /** Its spellings, the usual one first. One that ends in `=` takes its value in the same word. */
  readonly option?: readonly [string, ...string[]];
  readonly variable?: string;
  /** The user gave the option to a parent, which put it in the variable. */
  readonly handedDown?: boolean;
  /** The threads that run besides those that it counts. */
  readonly besides?: number;
}

/** A knob with its number, spelt as the user spelt it. It holds none of the user's own text. */
export interface Setting {
  readonly knob: Knob;
  /** The threads or workers that it makes: Infinity for an option that sets no limit. */
  readonly size: number;
  /** What stands before the number. */
  readonly prefix: string;
  /** How it says so, as in `xz -T0`. `make -j` has no word for it. */
  readonly unlimited?: (typeof UNLIMITED)[number] | undefined;
}

export type Source = Pick<Program, 'arguments' | 'variables'>;

/** Undefined where it is not set, and for a variable that holds no number above 0. */
export function settingOf(knob: Knob, source: Source): Setting | undefined {
  const { option, variable, besides = 0 } = knob;
  const held = variable === undefined ? undefined : (source.variables[variable] ?? '');
  const found = option
    ? findOption(option, held?.trim().split(/\s+/) ?? source.arguments.slice(1))
    : { prefix: `${variable}=`, value: held };
  if (!found) return undefined;
  // OpenMP takes a list, whose first number is for the outermost level.
  const digits = /^\s*(\d{1,5})\s*(,|$)/.exec(found.value ?? '')?.[1];
  const size = Number(digits) + besides;
  if (size > 0) return { knob, size, prefix: found.prefix };
  const unlimited = UNLIMITED.find((word) => word === found.value);
  const hasNoLimit = option && (unlimited !== undefined || /^(-|$)/.test(found.value ?? ''));
  return hasNoLimit ? { knob, size: Infinity, prefix: found.prefix, unlimited } : undefined;
}

/** A knob that the user has not set, in its usual spelling. */
export function newSetting(knob: Knob, size: number): Setting {
  const [spelling = `${knob.variable}=`] = knob.option ?? [];
  return { knob, size, prefix: spelling.endsWith('=') ? spelling : `${spelling} ` };
}

export function written({ knob, size, prefix, unlimited }: Setting): string {
  return `${prefix}${size === Infinity ? (unlimited ?? '') : size - (knob.besides ?? 0)}`.trim();
}

/** The last use of an option wins. */
export function findOption(spellings: readonly string[], words: readonly string[]) {
  const uses = words.flatMap((word, index) =>
    spellings.flatMap((spelling) => {
      if (word === spelling) return { prefix: `${spelling} `, value: words[index + 1] };
      const isGlued = spelling.endsWith('=') || (spelling.length === 2 && /^..\d+$/.test(word));
      const prefix = isGlued ? spelling : `${spelling}=`;
      return word.startsWith(prefix) ? { prefix, value: word.slice(prefix.length) } : [];
    }),
  );
  return uses.at(-1);
}
