import {
  partsOf,
  percent,
  TIMELINE_HEADINGS,
  timelineRows,
} from '../audit/report/account-parts.ts';
import type { AccountPart } from '../audit/report/account-parts.ts';
import { cpuTime } from '../audit/report/user-report.ts';
import { printable } from '../base/text.ts';
import type { Run } from '../jobs/model/run.ts';
import { paint, type Colour } from './colour.ts';
import { table } from './output.ts';

const BAR_WIDTH = 60;

const LOOKS: Record<AccountPart['name'], readonly [sign: string, Colour]> = {
  used: ['#', 'green'],
  taken: ['!', 'magenta'],
  stranded: ['~', 'red'],
  idle: ['.', 'yellow'],
  unknown: ['?', 'blue'],
};

/** The account as a bar with its key, and the timeline under it. */
export function drawAccount({ usage, timeline = [] }: Run, width: number): string[] {
  const parts = usage ? partsOf(usage) : [];
  if (parts.length === 0) return [];
  const length = Math.min(BAR_WIDTH, width - 4);
  const draw = ({ name }: AccountPart, times = 1) =>
    paint(LOOKS[name][1], LOOKS[name][0].repeat(times));
  let end = 0;
  const bar = parts.map((part) => {
    const start = Math.round(end * length);
    return draw(part, Math.round((end += part.share) * length) - start);
  });
  const key = parts.map((part) => [
    draw(part),
    percent(part.share),
    cpuTime(part.cpuSeconds),
    part.words,
  ]);
  const phases = timelineRows(timeline).map((row) => row.map(printable));
  const lines = [
    `[${bar.join('')}]`,
    ...table(key),
    ...(phases.length === 0 ? [] : ['', ...table([TIMELINE_HEADINGS, ...phases])]),
  ];
  return ['', ...lines.map((line) => line && `  ${line}`)];
}
