import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { openArchive, packArchive } from '../../src/node/linux/archive.ts';
import { SEEDED } from '../support/machines.js';
import { scratch } from '../support/scratch.js';

const anyPath = fc
  .array(fc.stringMatching(/^[a-z0-9:é]{1,30}$/, { size: 'max' }), { minLength: 1, maxLength: 4 })
  .map((names) => `sys/${names.join('/')}`);
const anyFiles = fc
  .array(fc.tuple(anyPath, fc.string({ unit: 'grapheme', maxLength: 600, size: 'max' })), {
    minLength: 1,
  })
  .map((entries) => new Map(entries));

function open(packed) {
  const file = join(scratch(), 'n1.tar.gz');
  writeFileSync(file, packed);
  return openArchive(file);
}

test('what was packed is read back', async () => {
  await fc.assert(
    fc.asyncProperty(anyFiles, async (files) => {
      const sys = await open(packArchive(files));
      const read = [...files.keys()].map((path) => sys.read(path, String));
      expect(read).toEqual([...files.values()].map((text) => text.replaceAll('\0', '').trim()));
    }),
    { ...SEEDED, numRuns: 50 },
  );
});

test('an archive that is cut short or damaged is refused, or gives the same file', async () => {
  const text = 'x'.repeat(600);
  const packed = packArchive(new Map([['sys/a', text]]));
  for (const at of packed.keys()) {
    for (const damaged of [
      packed.subarray(0, at),
      packed.map((byte, i) => byte ^ (i === at ? 16 : 0)),
    ]) {
      const result = await open(damaged)
        .then((sys) => sys.read('sys/a', String))
        .catch(({ code }) => code);
      expect([text, 'unreadable-input']).toContain(result);
    }
  }
});

test('an archive may have a folder at the top', async () => {
  const sys = await open(packArchive(new Map([['n1/sys/a/b', 'text']])));
  expect(sys.read('sys/a/b', String)).toBe('text');
});
