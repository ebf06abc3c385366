import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compressHosts, Hostlist } from '../../src/node/slurm/hostlist.ts';
import { SEEDED } from '../support/machines.js';

test.each([
  ['', ''],
  ['n1', 'n1'],
  ['n07 n02 n01 n02', 'n[01-02,07]'],
  ['n10 n9 n8 login n', 'login,n,n[8-10]'],
  ['n099 n100 n1 n01', 'n[1,01,099-100]'],
  ['r10n1 r2n1 r2n2', 'r2n[1-2],r10n1'],
  ['n1-ib n2-ib n3', 'n1-ib,n2-ib,n3'],
])('%j is written as %j', (names, list) => {
  expect(compressHosts(names.split(' ').filter(Boolean))).toBe(list);
});

test('a compressed list holds its names, and no other', () => {
  const name = fc.stringMatching(/^[ab]{1,2}[019]{0,3}(x[01]{0,18})?$/);
  fc.assert(
    fc.property(fc.uniqueArray(name, { maxLength: 40, size: 'max' }), (names) => {
      expect(new Hostlist(compressHosts(names)).names().sort()).toEqual(names.toSorted());
    }),
    SEEDED,
  );
});
