import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { IdSet } from '../../src/node/ids/id-set.ts';
import { exchangeShares } from '../../src/planner/placement/exchange.ts';
import { placeWorkers } from '../../src/planner/placement/workers.ts';
import { machine } from '../support/machines.js';

/** CPUs 0-7 and 8-15 are the sockets. */
const { topology } = machine('2x8x1', { order: 'linear' });
const near = (cpus) => ({ cpus: cpus && IdSet.parse(cpus) });
const [LEFT, RIGHT] = [near('0-7'), near('8-15')];

function place(workers, { cpus = '0-15', gpus = 2, mayGrow = true, on = topology } = {}) {
  const given = workers.map(([gpu, share]) => ({ gpu, share: share && IdSet.parse(share) }));
  const room = { cpus: IdSet.parse(cpus), gpus, mayGrow };
  return placeWorkers(on, room, given).map((share) => share?.toString());
}

describe('placeWorkers', () => {
  test("divides each GPU's NUMA node among its workers", () => {
    expect(place([[RIGHT], [LEFT], [RIGHT], [RIGHT]])).toEqual(['8-10', '0-7', '11-13', '14-15']);
  });

  test("prefers the cores of a GPU's own L3 cache", () => {
    expect(place([[near('4-7')], [near('0-3')]])).toEqual(['4-7', '0-3']);
  });

  test('a newcomer takes from as few as it can', () => {
    const three = [
      [LEFT, '0-2'],
      [LEFT, '3-5'],
      [LEFT, '6-7'],
    ];
    expect(place([...three, [LEFT]])).toEqual(['0-1', '3-4', '6-7', '2,5']);
  });

  test('a successor gets the gap, and otherwise the others grow in time', () => {
    const left = [
      [LEFT, '0-1'],
      [LEFT, '4-5'],
      [LEFT, '6-7'],
    ];
    expect(place([...left, [LEFT]], { mayGrow: false })).toEqual(['0-1', '4-5', '6-7', '2-3']);
    expect(place(left, { mayGrow: false })).toEqual(['0-1', '4-5', '6-7']);
    expect(place(left)).toEqual(['0-2', '3-5', '6-7']);
  });

  test('workers beyond the cores of a NUMA node stay free to run elsewhere', () => {
    const placed = place(range(10).map(() => [LEFT]));
    expect(placed).toEqual([...range(8).map(String), undefined, undefined]);
  });

  test('workers share a core only where the job has too few', () => {
    const on = machine('2x2x2', { order: 'linear' }).topology;
    const [one, other] = on.packages.map((cpus) => ({ cpus }));
    const sizes = (gpus) =>
      place(
        gpus.map((gpu) => [gpu]),
        { cpus: '0-7', on },
      ).map((cpus) => cpus && IdSet.parse(cpus).size);
    expect(sizes([one, one, one])).toEqual([2, 2, undefined]);
    expect(sizes([one, one, one, other, other])).toEqual([2, 1, 1, 2, 2]);
  });

  test('a worker with no CPU beside its GPU shares with those that have', () => {
    expect(place([[RIGHT], [LEFT]], { cpus: '0-7' })).toEqual(['4-7', '0-3']);
  });

  test('nobody is squeezed into scraps, or placed by a GPU whose place is unknown', () => {
    expect(place([[RIGHT]], { cpus: '0-8', gpus: 1 })).toEqual([undefined]);
    expect(place([[near(undefined)], [LEFT]])).toEqual([undefined, '0-7']);
  });

  test('its own answer is never changed, and has no CPU twice', () => {
    const worker = fc.tuple(
      fc.constantFrom(LEFT, RIGHT),
      fc.constantFrom(undefined, '0-3', '2-9', '12'),
    );
    const cpus = fc.uniqueArray(fc.integer({ min: 0, max: 15 }), {
      minLength: 1,
      size: 'max',
      maxLength: 16,
    });
    fc.assert(
      fc.property(fc.array(worker, { maxLength: 20, size: 'max' }), cpus, (workers, ids) => {
        const room = { cpus: ids.join() };
        const first = place(workers, room);
        expect(
          place(
            workers.map(([gpu], index) => [gpu, first[index]]),
            room,
          ),
        ).toEqual(first);
        const taken = first.flatMap((share) => (share ? IdSet.parse(share).ids : []));
        expect(ids.filter((id) => taken.includes(id))).toHaveLength(taken.length);
      }),
      { seed: 21, numRuns: 500 },
    );
  });
});

describe('exchangeShares', () => {
  const exchange = (ranks, on = topology) =>
    exchangeShares(
      on,
      ranks.map(([cpus, gpu, needs = 1]) => ({ cpus: IdSet.parse(cpus), gpu, needs })),
    );

  test('moves only the ranks that are far', () => {
    expect(
      exchange([
        ['0-3', LEFT],
        ['8-11', LEFT],
        ['4-7', RIGHT],
        ['12-15', RIGHT],
      ]),
    ).toEqual([0, 2, 1, 3]);
  });

  test('finds a ring of three', () => {
    const on = machine('4x2x1', { order: 'linear' }).topology;
    expect(
      exchange(
        [
          ['0-1', near('2-3')],
          ['2-3', near('4-5')],
          ['4-5', near('0-1')],
        ],
        on,
      ),
    ).toEqual([1, 2, 0]);
  });

  test('moves nobody for nothing, nor onto fewer CPUs than its threads', () => {
    expect(
      exchange([
        ['8-11', LEFT],
        ['12-15', LEFT],
      ]),
    ).toEqual([0, 1]);
    expect(
      exchange([
        ['8-11', LEFT, 4],
        ['0-2', RIGHT],
      ]),
    ).toEqual([0, 1]);
    expect(exchange([])).toEqual([]);
  });
});
