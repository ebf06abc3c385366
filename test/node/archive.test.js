import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { openArchive, packArchive } from '../../src/node/linux/archive.ts';
import { unpackUstar } from '../../src/node/linux/ustar.ts';
import { SEEDED } from '../support/machines.js';
import { scratch } from '../support/scratch.js';

const anyPath = fc
  .array(fc.stringMatching(/^[a-z0-9:é]{1,30}$/, { size: 'max' }), { minLength: 1, maxLength: 4 })
  .map((names) => `sys/${names.join('/')}`);
const anyFiles = fc
  .array(fc.tuple(anyPath, fc.string({ unit: 'grapheme', maxLength: 600, size: 'max' })))
  .map((entries) => new Map(entries));

test('the quick reader gives back what was packed', () => {
  fc.assert(
    fc.property(anyFiles, (files) => {
      expect(unpackUstar(packArchive(files))).toEqual(files);
    }),
    { ...SEEDED, numRuns: 50 },
  );
});

test('no damage to an archive makes the quick reader give other files', () => {
  const files = new Map([['sys/a', 'x'.repeat(600)]]);
  const packed = packArchive(files);
  for (const at of packed.keys()) {
    const flipped = Buffer.from(packed);
    flipped[at] ^= 0x10;
    expect(unpackUstar(flipped) ?? files).toEqual(files);
    expect(unpackUstar(packed.subarray(0, at))).toBeUndefined();
  }
  expect(unpackUstar(gzipSync(gunzipSync(packed).subarray(0, 1024)))).toBeUndefined();
});

test('an archive with a folder at the top is left to the library, which reads it', async () => {
  const packed = packArchive(new Map([['n1/sys/a/b', 'text']]));
  expect(unpackUstar(packed)).toBeUndefined();
  const file = join(scratch(), 'n1.tar.gz');
  writeFileSync(file, packed);
  expect((await openArchive(file)).read('sys/a/b', String)).toBe('text');
});
