import { stripVTControlCharacters } from 'node:util';
import { range } from '../base/collections.ts';
import type { Picture } from '../serve/picture/picture.ts';

export interface OutputOptions {
  readonly json?: boolean;
}

export interface PictureOptions extends OutputOptions {
  readonly svg?: boolean;
}

const DEFAULT_WIDTH = 100;

/** Prints a command's result: as JSON if asked, else as the lines for a person. */
export function show(
  options: OutputOptions,
  result: unknown,
  lines: () => readonly string[],
): void {
  process.stdout.write(`${options.json ? JSON.stringify(result) : lines().join('\n')}\n`);
}

/** The same, for a command that can also draw its result as SVG. */
export async function showPicture(
  options: PictureOptions,
  result: unknown,
  picture: () => Picture,
  lines: () => readonly string[],
): Promise<void> {
  const svg = options.svg
    ? (await import('../serve/picture/svg.ts')).drawSvg(picture())
    : undefined;
  show(options, result, svg ? () => [svg.text] : lines);
}

export function visibleLength(text: string): number {
  return stripVTControlCharacters(text).length;
}

export function terminalWidth(): number {
  const measured = process.stdout.isTTY ? process.stdout.columns : 0;
  return measured || Number(process.env.COLUMNS) || DEFAULT_WIDTH;
}

/** Lines up the cells of each column. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const widths = range(rows[0]?.length ?? 0).map((column) =>
    rows.reduce((widest, row) => Math.max(widest, visibleLength(row[column] ?? '')), 0),
  );
  return rows.map((row) =>
    row
      .map((cell, column) => cell + ' '.repeat((widths[column] ?? 0) - visibleLength(cell)))
      .join('  ')
      .trimEnd(),
  );
}

/** Breaks a sentence at spaces. A word longer than the width stays whole, to be pasted. */
export function wrap(text: string, width: number, indent = ''): string[] {
  const lines: string[] = [];
  for (const word of text.split(' ')) {
    const line = lines.at(-1);
    if (line !== undefined && line.length + 1 + word.length <= width) {
      lines[lines.length - 1] = `${line} ${word}`;
    } else lines.push(indent + word);
  }
  return lines;
}
