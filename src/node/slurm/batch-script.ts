/** Reads the #SBATCH lines of a script, as sbatch does. */
import { blaming, Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';
import { parseSbatchArguments, type SbatchArguments } from './sbatch.ts';

const DIRECTIVE = /^#(SBATCH|SLURM)/;

export interface BatchScript extends Omit<SbatchArguments, 'operand'> {
  readonly file: string;
  /** As saved, with any byte order mark. */
  readonly text: string;
  readonly lines: readonly string[];
  /** The numbers of lines that look like directives, and that sbatch takes for comments. */
  readonly passedOver: readonly number[];
  /** Whether it has directives of PBS or LSF, which sbatch translates. */
  readonly isForeign: boolean;
}

/** A script that sbatch refuses only for how it was saved is read as if it were mended. */
export function parseBatchScript(text: string, file: string): BatchScript {
  if (text.trim() === '') throw new Problem('unreadable-input', `${file} is empty`);
  if (text.includes('\0')) {
    throw new Problem(
      'unreadable-input',
      `${file} has NUL bytes, which sbatch refuses; save it as UTF-8 text`,
    );
  }
  const lines = text.replace(/^\uFEFF/, '').split(/\r\n?|\n/);
  const firstCommand = lines.findIndex((line) => !/^[ \t]*(#|$)/.test(line));
  const counts = (line: string, index: number) =>
    DIRECTIVE.test(line) && (firstCommand < 0 || index < firstCommand);

  const words = lines.flatMap((line, index) => {
    const place = `${file}:${index + 1}`;
    if (!counts(line, index)) return [];
    const found = blaming(place, () => wordsIn(line.replace(DIRECTIVE, '')));
    return found.map((word) => ({ word, place }));
  });
  const placeOf = (index: number) => words[index]?.place ?? file;
  const { operand, ...found } = parseSbatchArguments(
    words.map(({ word }) => word),
    placeOf,
  );
  if (operand) {
    const cause = /^(hetjob|packjob)$/i.test(operand.word)
      ? 'give the parts of a heterogeneous job one by one'
      : `${quote(operand.word)} is not an option`;
    throw new Problem('unreadable-input', `${placeOf(operand.index)}: ${cause}`);
  }
  const passedOver = lines.flatMap((line, index) =>
    /^\s*#\s?SBATCH\s+-/i.test(line) && !counts(line, index) ? index + 1 : [],
  );
  const isForeign = lines.some((line) => /^#(PBS|BSUB)\s/.test(line));
  return { ...found, file, text, lines, passedOver, isForeign };
}

/** Quotes and backslashes work much as in a shell, but nothing is expanded. */
function wordsIn(text: string): string[] {
  const words = [''];
  let openQuote: string | undefined;
  for (const [piece] of text.matchAll(/\\.?|./gs)) {
    if (piece === openQuote) openQuote = undefined;
    else if (openQuote === undefined && /^["']/.test(piece)) openQuote = piece;
    else if (openQuote === undefined && piece === '#') break;
    else if (openQuote === undefined && /^[ \t]/.test(piece)) words.push('');
    else words.push((words.pop() ?? '') + piece.replace(/^\\/, ''));
  }
  if (openQuote) throw new Error(`a ${openQuote} is never closed`);
  return words.filter((word) => word !== '');
}
