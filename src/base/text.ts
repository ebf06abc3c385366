const QUOTE_LIMIT = 60;

/** Makes users' text safe on one line of a terminal or log: control characters become escapes. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => {
    const code = (character.codePointAt(0) ?? 0).toString(16);
    return code.length <= 2 ? `\\x${code.padStart(2, '0')}` : `\\u{${code}}`;
  });
}

/** Users' text as it appears inside a message: quoted, printable and short. */
export function quote(text: string): string {
  return `"${printable(clip(text, QUOTE_LIMIT))}"`;
}

export function clip(text: string, limit: number): string {
  return text.length > limit ? `${text.slice(0, limit)}...` : text;
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

/** Such as "CPU 3" and "CPUs 1-3". */
export function named(noun: string, ids: { readonly size: number; toString(): string }): string {
  return `${noun}${ids.size === 1 ? '' : 's'} ${ids.toString()}`;
}

/** One word for a shell, quoted only where it must be. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** The word that a typo was likely meant to be: one slip away, or two in a long word. */
export function nearest(typo: string, words: readonly string[]): string | undefined {
  const slips = typo.length > 5 ? 2 : 1;
  for (let allowed = 1; allowed <= slips; allowed++) {
    const found = words.find((word) => isWithin(typo, word, allowed));
    if (found !== undefined) return found;
  }
  return undefined;
}

/** A slip is a letter added, dropped or changed, or two that are swapped. */
function isWithin(a: string, b: string, slips: number): boolean {
  if (a === b) return true;
  if (slips === 0 || Math.abs(a.length - b.length) > slips) return false;
  if (a.startsWith(b.charAt(0)) && b !== '') return isWithin(a.slice(1), b.slice(1), slips);
  const swapped = a.charAt(1) + a.charAt(0) + a.slice(2);
  const rests = [
    [a.slice(1), b],
    [a, b.slice(1)],
    [a.slice(1), b.slice(1)],
    [swapped, b],
  ] as const;
  return rests.some(([x, y]) => isWithin(x, y, slips - 1));
}
