import { expect } from 'vitest';

/** Sentences may be reworded, and these numbers differ from run to run. */
const FREE = new Set(
  'message fix nextTime detail title reason arithmetic notes version endedAt pid inventory'.split(
    ' ',
  ),
);

function typeOf(value) {
  if (Array.isArray(value)) return expect.any(Array);
  if (value?.constructor !== Object) return value === null ? null : expect.any(value.constructor);
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, typeOf(field)]));
}

/**
 * What `toMatchObject` takes to see that an answer still has all that `earlier` had. New fields and
 * new findings may come. Of the fields named in `free`, only the type must stay.
 */
export function kept(earlier, free = []) {
  if (Array.isArray(earlier)) return earlier.map((item) => kept(item, free));
  if (earlier?.constructor !== Object) return earlier;
  const field = (key, value) => {
    if (FREE.has(key) || free.includes(key)) return typeOf(value);
    return key in GROWING && Array.isArray(value)
      ? including(value, GROWING[key])
      : kept(value, free);
  };
  return Object.fromEntries(
    Object.entries(earlier).map(([key, value]) => [key, field(key, value)]),
  );
}

/** Lists that may gain entries, with the fields of an entry that are free. */
const GROWING = { findings: ['details'], sources: [] };

function including(entries, free) {
  const partial = (value) =>
    value?.constructor === Object
      ? expect.objectContaining(
          Object.fromEntries(Object.entries(value).map(([key, field]) => [key, partial(field)])),
        )
      : value;
  return expect.arrayContaining(entries.map((entry) => partial(kept(entry, free))));
}
