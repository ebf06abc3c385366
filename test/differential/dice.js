import { createHash } from 'node:crypto';

/** Seeded draws. */
export function dice(seed) {
  let turn = 0;
  const fraction = () =>
    createHash('sha256').update(`${seed}/${turn++}`).digest().readUInt32BE() / 2 ** 32;
  const pick = (...items) => items[Math.floor(fraction() * items.length)];
  const upTo = (limit) => 1 + Math.floor(fraction() * Math.max(limit, 1));
  const odds = (percent) => fraction() * 100 < percent;
  return {
    pick,
    upTo,
    odds,
    maybe: (percent, item) => (odds(percent) ? [item] : []),
    /** Mistakes lie at the edges, so half of the numbers do. */
    around: (limit) =>
      Math.max(
        1,
        Math.floor(pick(limit, limit, limit + 1, limit / 2, upTo(limit), upTo(limit / 2), 2)),
      ),
  };
}
