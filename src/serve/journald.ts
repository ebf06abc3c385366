import { fstatSync } from 'node:fs';
import pino, { type Logger } from 'pino';
import { clip } from '../base/text.ts';

/** Lines are dropped past this, so that a stalled journal can never stall a launch. */
const BUFFER_BYTES = 4 * 1024 * 1024;
/** journald cuts a line at 48 KB, and what is left is no longer JSON. */
const MAX_LINE_BYTES = 16 * 1024;

const PRIORITIES: Partial<Record<string, number>> = { error: 3, warn: 4, info: 6, debug: 7 };

/** A line of JSON for each event on stdout, with its priority where that is the journal. */
export function openLog(level: string): Logger {
  const output = pino.destination({ sync: false, maxLength: BUFFER_BYTES });
  const { dev, ino } = fstatSync(process.stdout.fd);
  const isJournal = process.env.JOURNAL_STREAM === `${dev}:${ino}`;
  const write = (line: string) => {
    const priority = PRIORITIES[/^{"level":"(\w+)/.exec(line)?.[1] ?? ''] ?? 3;
    output.write((isJournal ? `<${priority}>` : '') + fit(line));
  };
  return pino({ level, base: null, formatters: { level: (name) => ({ level: name }) } }, { write });
}

/** Shortens a line's lists and texts until it fits, and marks it as `clipped`. */
export function fit(line: string, items = 32): string {
  if (Buffer.byteLength(line) <= MAX_LINE_BYTES) return line;
  const shorten = (_key: string, value: unknown) => {
    if (Array.isArray(value)) return value.slice(0, items) as unknown[];
    return typeof value === 'string' ? clip(value, 64 * items + 64) : value;
  };
  const shorter = `${JSON.stringify({ ...(JSON.parse(line) as object), clipped: true }, shorten)}\n`;
  return items === 0 ? shorter : fit(shorter, Math.floor(items / 4));
}
