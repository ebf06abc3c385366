import { printable } from '../base/text.ts';

type Cell = string | number | null;

export function csvLine(cells: readonly Cell[]): string {
  return cells.map((cell) => (typeof cell === 'string' ? textCell(cell) : (cell ?? ''))).join(',');
}

/**
 * A spreadsheet runs a cell that begins like a formula, even in quotes, unless an apostrophe leads.
 * Where a semicolon is the separator, a cell can also begin after one.
 */
function textCell(text: string): string {
  const inert = printable(text).replace(/(^|;)(?=[\s"]*[=+\-@])/g, "$1'");
  return /[",;]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}
