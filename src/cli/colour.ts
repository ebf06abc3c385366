import { styleText } from 'node:util';
import type { Severity } from '../base/finding.ts';

export type Colour = 'red' | 'yellow' | 'cyan' | 'green' | 'magenta' | 'blue';

export const SEVERITY_COLOURS: Record<Severity, Colour> = {
  info: 'cyan',
  warning: 'yellow',
  error: 'red',
};

export const JOB_COLOURS: readonly Colour[] = ['green', 'cyan', 'magenta', 'yellow', 'blue'];

/** Plain where the output is a pipe or NO_COLOR is set. */
export function paint(colour: Colour, text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? styleText(colour, text) : text;
}
