import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatSpec, HOLDS, NUMBERINGS, parseSpec, UNITS } from '../../src/planner/spec.ts';
import { SEEDED } from '../support/machines.js';

test.each([
  ['map_cpu:0-3', 'map_cpu:0,1,2,3'],
  ['MAPCPU=0*2,,010', 'map_cpu:0,0,10'],
  ['abstract+map_cpu:4+0', 'abstract,map_cpu:4,0'],
  [' relative, map_cpu: 1, 0 ;v\r\n', 'verbose,relative,map_cpu:1,0'],
  ['mask_cpu:f,f0*2,0XA', 'mask_cpu:0xf,0xf0,0xf0,0xa'],
  ['mask_cpu:face,fence', 'mask_cpu:0xface'],
  ['map_cpu:1,cores', 'map_cpu:1'],
  ['map_cpu:1,no', 'none'],
  ['verbose,q,core,observe', 'quiet,observe,cores'],
  ['fence', 'fence'],
  ['OFF', 'off'],
  ['ranks', 'ranks,auto'],
  ['cores,ranks', 'ranks,cores'],
  ['ranks,map_cpu:1,0', 'ranks,map_cpu:1,0'],
])('%j is %s', (text, printed) => {
  expect(formatSpec(parseSpec(text))).toBe(printed);
});

test.each([
  ['', 'it is empty'],
  ['map_cpu:', 'needs a list'],
  ['map_cpu:0,verbsoe', '"verbsoe" is not a keyword'],
  ['0,1', 'needs a list type before it'],
  ['map_cpu:0x1', 'bad map_cpu entry "0x1"'],
  ['map_cpu:1,3-2', 'bad map_cpu entry "3-2"'],
  ['mask_cpu:1,0x0', 'bad mask_cpu entry "0x0": the mask is empty'],
  ['map_cpu:1*0', 'a count of 1 or more'],
  ['map_cpu:0-1*2', 'not a range'],
  ['map_cpu:0-99999999999', 'past the highest id'],
  ['map_cpu:1*999999999', 'at most 16384 entries'],
  ['map_cpu:0-9999,0-9999', 'at most 16384 entries'],
  ['abstract,relative,map_cpu:0', 'exclude each other'],
  ['fence,observe', 'exclude each other'],
  ['abstract', 'needs a list to number'],
  ['abstract,map_ldom:0', 'no abstract numbers'],
  ['rank', 'retired'],
  ['cores,near', 'near goes only with auto'],
  ['mem_local,mem_prefer', 'exclude each other'],
  ['off,auto', 'off leaves the task to Slurm'],
  ['mem_local,off', 'off leaves the task to Slurm'],
  ['x\u001b[2J\nexport A=1', String.raw`"x\x1b[2J\x0aexport A=1"`],
])('%j is refused', (text, cause) => {
  expect(() => parseSpec(text)).toThrow(cause);
});

const numbers = (maxLength) =>
  fc
    .uniqueArray(fc.nat(1500), { minLength: 1, maxLength })
    .map((some) => some.sort((a, b) => a - b));
const anyList = fc.constantFrom('map_cpu', 'mask_cpu').chain((kind) =>
  fc.record({
    kind: fc.constant(kind),
    entries: fc.array(numbers(kind === 'map_cpu' ? 1 : 5), {
      minLength: 1,
      maxLength: 30,
      size: 'max',
    }),
  }),
);

test('parse and print agree', () => {
  const anySpec = fc.record({
    placement: fc.oneof(anyList, fc.record({ kind: fc.constantFrom(...UNITS, 'none') })),
    numbering: fc.constantFrom(...NUMBERINGS),
    hold: fc.constantFrom(...HOLDS),
    flags: fc.subarray(['verbose', 'mem_local', 'strict']).map((flags) => new Set(flags)),
  });
  fc.assert(
    fc.property(anySpec, (spec) => {
      expect(parseSpec(formatSpec(spec))).toEqual(spec);
    }),
    SEEDED,
  );
});
