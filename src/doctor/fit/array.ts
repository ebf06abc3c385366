import type { Finding } from '../../base/finding.ts';
import { numberIn } from '../../node/slurm/node-resources.ts';
import { lineSetting } from '../../node/slurm/slurm-conf.ts';
import type { Options } from './options.ts';
import type { Site } from './site.ts';

const USUAL_MAX_ARRAY_SIZE = 1001;

/** An array's indices must lie below `MaxArraySize`, however few they are. */
export function checkArray(options: Options, { lines }: Site): Finding[] {
  const highest = options.read('array', highestIndex);
  if (!lines || highest === undefined) return [];
  const line = lineSetting(lines, 'MaxArraySize');
  const size = (line && numberIn(line, 'MaxArraySize')) ?? USUAL_MAX_ARRAY_SIZE;
  if (highest < size) return [];
  return [
    {
      code: 'request-refused',
      severity: 'error',
      message: `The array has the index ${highest}, and MaxArraySize allows only those below ${size}.`,
      fix: `# submit arrays whose indices are below ${size}, and add an offset in the script`,
    },
  ];
}

function highestIndex(text: string): number {
  const entries = text
    .replace(/%\d+$/, '')
    .replace(/^\[(.*)]$/, '$1')
    .split(',');
  return entries.reduce((highest, entry) => {
    const [, first, last = first, step = 1] = /^(\d+)(?:-(\d+)(?::(\d+))?)?$/.exec(entry) ?? [];
    const [from, to, by] = [Number(first), Number(last), Number(step)];
    if (!(from <= to && by > 0)) throw new Error('a list of indices such as 0-99:2%10');
    return Math.max(highest, to - ((to - from) % by));
  }, 0);
}
