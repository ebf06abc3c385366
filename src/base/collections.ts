export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function groupBy<T, Key>(items: Iterable<T>, keyOf: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** The item at `index`, starting over at the end of the list. */
export function cyclic<T>(items: readonly T[], index: number): T {
  const item = items[index % items.length];
  if (item === undefined) throw new RangeError('cannot pick from an empty list');
  return item;
}

/** Whether two lists hold the very same items. */
export function areSame(a: readonly unknown[], b: readonly unknown[]): boolean {
  return a.length === b.length && a.every((item, index) => item === b[index]);
}

/**
 * `{ ...base, ...more }` for hot paths. In Node 20 a literal that starts with a spread and then adds
 * a key gets a new hidden class each time, which costs twenty times as much.
 */
export function extended<Base extends object, More extends object>(base: Base, more: More) {
  return Object.assign({}, base, more) as Omit<Base, keyof More> & More;
}

/** For a pure function of a value that never changes. The answer goes when the value does. */
export function rememberingEach<Key extends object, T extends object>(compute: (key: Key) => T) {
  const known = new WeakMap<Key, T>();
  return (key: Key): T => {
    const answer = known.get(key) ?? compute(key);
    known.set(key, answer);
    return answer;
  };
}
