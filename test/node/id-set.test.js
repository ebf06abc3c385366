import fc from 'fast-check';
import { expect, test } from 'vitest';
import { IdSet } from '../../src/node/ids/id-set.ts';
import { SEEDED, sysfsMask } from '../support/machines.js';

test.each([
  ['0-3,8', '0-3,8'],
  [' 3, 1 ,2\r\n', '1-3'],
  ['0-0,2-2', '0,2'],
  ['0-6:2', '0,2,4,6'],
  ['1-8:3', '1,4,7'],
  ['007', '7'],
  ['', ''],
])('reads the list %j', (text, printed) => {
  expect(String(IdSet.parse(text))).toBe(printed);
});

test.each([
  ['1-2-3', 'not a number or a range'],
  ['-1', 'not a number or a range'],
  ['1 2', 'not a number or a range'],
  ['0x3', 'not a number or a range'],
  ['3-1', 'runs backwards'],
  ['0-99999999999', 'past the highest id'],
])('refuses the list %j', (text, cause) => {
  expect(() => IdSet.parse(text)).toThrow(cause);
});

test.each([
  ['0x11', '0,4'],
  ['0XF0', '4-7'],
  ['00000001,00000000', '32'],
  ['0x1,,0x1', '0,64'],
])('reads the mask %j', (text, printed) => {
  expect(String(IdSet.parseMask(text))).toBe(printed);
});

test.each(['', '0x', 'g', '1,123456789', 'f'.repeat(20_000)])('refuses bad mask %#', (text) => {
  expect(() => IdSet.parseMask(text)).toThrow(/not a hexadecimal mask|past the highest id/);
});

test('every printed form reads back, also past 1024 CPUs', () => {
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(5000)), (numbers) => {
      const sorted = numbers.toSorted((a, b) => a - b);
      const set = IdSet.of(numbers);
      expect(IdSet.parse(String(set)).ids).toEqual(sorted);
      expect(IdSet.parseMask(set.toMask()).ids).toEqual(sorted);
      expect(IdSet.parseMask(sysfsMask(numbers)).ids).toEqual(sorted);
    }),
    SEEDED,
  );
});
